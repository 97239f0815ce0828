"""A fork sends its parent's tool calls and results again. They count once, whatever else it changes."""

from itertools import product

import pytest

from tests.support.agents import CALLING, Agent, Item, calls, prose, tool


def named(thread):
    return {"x-claude-code-session-id": "session", "x-claude-code-agent-id": thread}


def parent_after(rounds):
    """Its history ends with the call of its last reply, and a result that it has not sent yet."""
    parent = Agent(headers={"x-claude-code-session-id": "session"})
    for _ in range(rounds):
        parent.send(reply=CALLING)
        parent.work()
    return parent


def fork_of(parent, name):
    fork = parent.fork(headers=named(name))
    fork.history[-1].text = "The fork has started."
    fork.history.append(Item("user", prose(name, 5)))
    return fork


def other_tools(fork):
    fork.tools.append(tool("report"))


def other_head(fork):
    fork.tools, fork.system = [tool("read")], [prose("helper", 100)]


def other_model(fork):
    fork.model = "claude-haiku-4-5"


def hours_later(fork):
    fork.time += 20_000


def other_opening(fork):
    fork.history[0].text = f"Today is Friday.\n{fork.history[0].text}"


def outputs(*agents):
    return sum(len(use.new_outputs) for agent in agents for audit in agent.audits for use in audit.tools)


CHANGES = [lambda _: None, other_tools, other_head, other_model, hours_later]


@pytest.mark.parametrize(("rounds", "change"), [*product([1, 4], CHANGES), (2, other_opening)])
@pytest.mark.parametrize("parent_goes_first", [False, True])
def test_what_forks_inherit_counts_once(rounds, parent_goes_first, change):
    parent = parent_after(rounds)
    forks = [fork_of(parent, name) for name in ("first", "second")]
    for fork in forks:
        change(fork)
    for agent in [parent, *forks] if parent_goes_first else [*forks, parent]:
        agent.send(read=0)
    assert [fork.audits[0].round for fork in forks] == [1, 1]
    assert calls(parent, *forks) == rounds
    # The forks have one result of their own between them.
    assert outputs(parent, *forks) == rounds + 1


def test_a_named_parent_may_be_far_ahead():
    parent = parent_after(3)
    fork = fork_of(parent, "late")
    other_head(fork)
    for _ in range(10):
        parent.send(reply=CALLING)
        parent.work()
    fork.send(read=0)
    assert (calls(fork), outputs(fork)) == (0, 1)


def test_without_names_a_parent_that_returns_long_after_its_fork_counts_nothing_again():
    parent = Agent()
    for _ in range(4):
        parent.send(reply=CALLING)
        parent.work()
    fork = parent.fork()
    other_head(fork)
    for _ in range(5):
        fork.send(read=0, reply=CALLING)
        fork.work()
    parent.history.append(Item("user", "The helper is done."))
    assert parent.send(read=0).round == 1
    assert (calls(parent, fork), outputs(parent, fork)) == (9, 8)


def test_a_look_alike_that_is_met_midway_counts_its_own_calls():
    parent = parent_after(3)
    other = Agent(auditor=parent.auditor, time=parent.time).work().work()
    other.headers = {"x-claude-code-session-id": "another"}
    other.send(read="head")
    assert (calls(other), outputs(other)) == (2, 2)


def test_a_request_without_tools_only_quotes_calls_even_under_other_ids():
    parent = parent_after(3)
    router = parent.fork(tools=[], system=["Choose a model."], history=parent.fork().history[-6:])
    for item in router.history:
        item.id = item.id and f"quoted_{item.id}"
    router.history.append(Item("user", "Is this hard?"))
    router.send(read=0)
    assert (router.audits[0].round, calls(router), outputs(router)) == (1, 0, 0)


def test_requests_that_quote_a_growing_history_count_none_of_it_and_join_its_run():
    parent = Agent().warmed(4)
    router = parent.fork(tools=[], system=["Choose a model."], time=parent.time + 9000)
    for _ in range(2):
        router.history = [*parent.history[7:], Item("user", "Is this hard?")]
        router.send(read=0)
        parent.work().send()
    assert [(audit.round, audit.run) for audit in router.audits] == [(n, parent.audits[0].run) for n in (1, 2)]
    assert (calls(router), outputs(router)) == (0, 0)


def test_a_call_that_is_sent_back_only_after_a_compaction_counts_once():
    agent = parent_after(4)
    last_turn = agent.history[-3:]
    agent.history[-3:] = [Item("user", "Summarise the conversation.")]
    agent.send()
    agent.history = [Item("user", f"Summary of the conversation: {prose('summary', 20)}"), *last_turn]
    assert agent.send(read="head").round == 6
    assert (calls(agent), outputs(agent)) == (4, 4)


def test_a_last_round_without_tools_still_has_a_new_result():
    agent = parent_after(2)
    last = agent.fork(tools=[], system=["Answer now."], headers={})
    last.send(read=0)
    assert (last.audits[0].round, calls(agent, last), outputs(agent, last)) == (1, 2, 2)


def with_order(parent, order):
    """Without a name, a fork that goes first looks like the parent's next round, and takes over its conversation."""
    fork = parent.fork()
    fork.history.append(Item("user", order))
    return fork


def unnamed_after(rounds):
    parent = Agent()
    for _ in range(rounds):
        parent.send(reply=CALLING)
        parent.work()
    return parent


def test_a_fork_that_joins_its_parents_new_conversation_counts_no_call_of_another_fork():
    parent = unnamed_after(3)
    first = with_order(parent, "Check the tests.")
    first.send(reply=CALLING)
    first.work()
    parent.send()
    second, third = with_order(first, "Check the docs."), with_order(first, "Check the build.")
    second.send()
    parent.send(reply={"content": [{"type": "tool_use", "id": "other", "name": "search", "input": {}}]})
    assert third.send().conversation == parent.audits[-1].conversation
    assert (calls(parent, first, second, third), outputs(third)) == (5, 0)


def test_a_call_counts_once_though_a_fork_has_taken_the_place_of_the_round_that_made_it():
    parent = unnamed_after(3)
    fork = with_order(parent, "Check the tests.")
    parent.send(reply=CALLING)
    parent.work()
    fork.send(reply=CALLING)
    fork.work().send(reply=CALLING)
    assert parent.send().round == 1
    assert (calls(parent, fork), outputs(parent, fork)) == (6, 5)
