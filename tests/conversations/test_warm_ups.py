"""A warm-up on a WebSocket changes nothing about the requests around it: they are judged as over HTTP."""

from itertools import count

import pytest

from tests.support.agents import Agent, Item, calls, diagnosis, prose
from tests.support.restarts import Restarts

DAY_S = 100_000
REPLY_IDS = (f"resp_{number}" for number in count())
BOTH_KINDS = pytest.mark.parametrize("has_head", [False, True], ids=["empty", "with the head"])


def codex(**changes):
    return Agent("openai-responses", "gpt-5.5", headers={"session-id": "main", "thread-id": "main"}, **changes)


def connect(agent, has_head, after_s=10, is_cached=True):
    """Sends a warm-up, and then the whole history after it."""
    warm_up = agent.fork(history=[], fields={"generate": False}, audits=agent.audits)
    if not has_head:
        warm_up.tools, warm_up.system = [], []
    reply_id = next(REPLY_IDS)
    warm_up.send(read="head" if is_cached else 0, after_s=after_s, reply={"id": reply_id})
    agent.time, agent.fields = warm_up.time, {"previous_response_id": reply_id}
    audit = agent.send(read="all" if is_cached else warm_up.head_tokens)
    agent.fields = {}
    return audit


def at_work(has_head, **changes):
    agent = codex(**changes)
    connect(agent, has_head, is_cached=False)
    for _ in range(3):
        agent.work().send()
    return agent.work()


def lost(agent):
    return sum(audit.cache.lost_tokens for audit in agent.audits)


@BOTH_KINDS
def test_the_first_warm_up_opens_its_threads_conversation(has_head):
    agent = at_work(has_head)
    assert [audit.round for audit in agent.audits] == [1, 2, 3, 4, 5]
    assert lost(agent) == 0


@BOTH_KINDS
def test_a_resume_goes_on_from_the_last_real_round(has_head):
    agent = at_work(has_head)
    first, sent = agent.audits[0], agent.sent
    resumed = connect(agent, has_head)
    assert (resumed.conversation, resumed.round, resumed.cache.expected_tokens) == (first.conversation, 6, sent)
    assert (agent.audits[-2].parent, agent.audits[-2].run) == (first.conversation, first.run)
    assert (calls(agent), lost(agent)) == (4, 0)


@BOTH_KINDS
@pytest.mark.parametrize("restarts", [False, True])
def test_a_resume_after_a_pause_loses_the_whole_prompt(has_head, restarts, tmp_path):
    processes = Restarts(tmp_path)
    agent = at_work(has_head, auditor=processes.start())
    sent = agent.sent
    if restarts:
        agent.auditor = processes.start()
    resumed = connect(agent, has_head, after_s=DAY_S, is_cached=False)
    processes.stop()
    assert diagnosis(resumed) == [("expired", None)]
    assert lost(agent) == pytest.approx(sent, abs=256)


@BOTH_KINDS
def test_a_subagent_counts_none_of_the_calls_that_it_inherits(has_head):
    parent = at_work(has_head)
    parent.send()
    child = parent.fork(headers={"session-id": "main", "thread-id": "child", "x-codex-parent-thread-id": "main"})
    child.history.append(Item("user", prose("order", 3)))
    connect(child, has_head)
    child.work().send()
    assert [(audit.round, audit.parent) for audit in child.audits] == [
        (number, parent.audits[0].conversation) for number in (1, 2, 3)
    ]
    assert (calls(child), lost(child)) == (1, 0)


@BOTH_KINDS
def test_a_resume_with_no_model_turn_does_not_move_to_the_warm_up(has_head):
    agent = at_work(has_head)
    agent.history = [Item("user", f"A summary of the conversation so far:\n{prose('summary', 20)}")]
    assert connect(agent, has_head, is_cached=False).conversation == agent.audits[0].conversation
