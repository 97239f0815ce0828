import pytest

from tests.support.agents import Agent, Item, prose, tool
from tests.support.audits import summary_of

TASK, ERRAND = prose("the task", 3), prose("the errand", 3)


def other_agent(main, task, tools=(), **changes):
    system = [prose(f"another agent with {tools}", 30)]
    return main.fork(system=system, tools=list(map(tool, tools)), history=[Item("user", task)], sent=0, **changes)


def delegates(main, errand):
    call = {"type": "tool_use", "name": "search", "input": {"question": errand}}
    return main.send(read=0, reply={"content": [call]})


def test_a_session_is_one_run_whichever_request_comes_first():
    main = Agent(headers={"x-claude-code-session-id": "s1"})
    title = other_agent(main, "Name this.").send(read=0)
    main.warmed(1)
    helper = other_agent(main, ERRAND, ["grep"], headers=main.headers | {"x-claude-code-agent-id": "a1"}).warmed(1)
    stranger = main.fork(headers={"x-claude-code-session-id": "s2"}).send(read=0)
    summary = summary_of(title, *main.audits, *helper.audits)
    assert (summary.conversations, summary.runs) == (3, 1)
    assert stranger.run != title.run


def test_a_subagent_with_a_session_of_its_own_joins_its_parents_run():
    main = Agent(headers={"x-opencode-session-id": "s1"}).warmed(1)
    headers = {"x-opencode-session-id": "s2", "x-opencode-parent-session-id": "s1"}
    assert other_agent(main, ERRAND, ["grep"], headers=headers).send(read=0).run == main.audits[0].run


@pytest.mark.parametrize("wrapping", ["{}", "Research this: {}", "Your task:\n{}\n" + prose("advice", 40)])
def test_without_headers_a_subagent_is_known_by_its_task(wrapping):
    main = Agent(history=[Item("user", TASK)])
    parent = delegates(main, ERRAND)
    child = other_agent(main, wrapping.format(ERRAND), ["grep"]).send(read=0)
    assert (child.run, child.parent) == (parent.run, parent.conversation)
    assert other_agent(main, prose("unrelated", 3), ["find"]).send(read=0).run != parent.run


def test_a_later_run_of_the_same_task_is_no_subagent():
    main = Agent(history=[Item("user", TASK)])
    first = delegates(main, TASK)
    main.work().send()
    late = other_agent(main, TASK, ["grep"]).send(read=0, after_s=3600)
    assert late.run != first.run


@pytest.mark.parametrize("title_first", [True, False])
def test_each_run_of_one_task_gets_its_own_title(title_first):
    main, runs = Agent(history=[Item("user", TASK)]), []
    for number in range(3):
        main = main.fork(history=[Item("user", f"{TASK} Case {'abc'[number]}.")], time=main.time + 20)
        title = other_agent(main, f"Write a title for this:\n{main.history[0].text}")
        audits = [agent.send(read=0) for agent in ((title, main) if title_first else (main, title))]
        runs.append({audit.run for audit in (*audits, main.work().send())})
    assert [len(run) for run in runs] == [1, 1, 1]
    assert len(set.union(*runs)) == 3


def test_one_question_under_several_prompts_is_several_runs():
    first = Agent(tools=[], history=[Item("user", TASK)])
    assert first.send(read=0).run != other_agent(first, TASK).send(read=0).run


def test_a_second_run_of_a_task_with_the_same_answers_stays_one_conversation():
    first = Agent()
    for agent in (first, first.fork(time=first.time + 1000)):
        for number in range(4):
            agent.system = [f"Built at 10:{int(agent.time) % 60:02}:{number:02}\n{prose('system', 250)}"]
            agent.send(read=0)
            agent.work(seed=f"step {number}")
        assert [audit.round for audit in agent.audits] == [1, 2, 3, 4]


def test_a_title_that_comes_first_is_no_parent_but_a_chat_without_tools_is():
    chat = Agent(tools=[], headers={"x-claude-code-session-id": "s1"})
    other_agent(chat, "Name this.").send(read=0)
    chat.warmed(1)
    helper = other_agent(chat, ERRAND, ["grep"]).send(read=0)
    assert (chat.audits[0].parent, helper.parent) == (None, chat.audits[0].conversation)


def test_a_handoff_on_the_first_reply_is_the_same_run():
    triage = Agent(history=[Item("user", TASK)], tools=[tool("transfer")])
    first = triage.send(read=0, reply={"content": [{"type": "tool_use", "name": "transfer", "input": {}}]})
    specialist = other_agent(triage, TASK, ["refund"]).work("transfer", output="Transferred.")
    assert specialist.send(read=0).run == first.run


def test_messages_that_only_start_alike_are_runs_of_their_own():
    stock = "Please summarise this document for me."
    agent = Agent(history=[Item("user", stock)])
    assert agent.send(read=0).run != other_agent(agent, f"{stock}\n{TASK}").send(read=0).run
