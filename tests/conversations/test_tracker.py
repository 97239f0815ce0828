import pytest

from tests.support.agents import APIS, Agent, Item, diagnosis, prose, tool

SESSION = {"x-claude-code-session-id": "s1"}
SUMMARY = "The user wants the parser fixed, and two of the five failing tests now pass. " + prose("summary", 8)


def conversations(agent):
    return {audit.conversation for audit in agent.audits}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("clock", [False, True])
def test_interleaved_conversations_of_one_agent_stay_apart(api, clock):
    first = Agent(api)
    agents = [first.fork(history=[Item("user", f"Task: {prose(n, 1)}")]) for n in range(6)]
    for step in range(4):
        for number, agent in enumerate(agents):
            agent.system = [f"Time: 10:{step}{number}\n" * clock + first.system[0]]
            agent.send(read=0 if clock else "all")
            agent.work(output="ok", seed=f"the same for all {step}")
    assert [len(conversations(agent)) for agent in agents] == [1] * 6
    assert len(set().union(*map(conversations, agents))) == 6


def test_titles_and_subagents_in_a_session_are_children_and_leave_the_parent_alone():
    main = Agent(headers=SESSION).warmed()
    title = main.fork(tools=[], system=["Name this chat."], marks=()).send(read=0)
    helper = main.fork(tools=[tool("grep")], system=[prose("helper", 200)], history=[Item("user", "Find it.")]).warmed()
    assert (title.cache.verdict, diagnosis(helper.audits[0])) == ("cold", "cold")
    assert {title.parent, helper.audits[-1].parent} == conversations(main)
    assert (diagnosis(main.work().send()), main.audits[-1].round, len(conversations(main))) == ("hit", 5, 1)


def test_a_routing_request_that_quotes_the_history_is_its_own_conversation():
    main = Agent("gemini").warmed()
    router = main.fork(tools=[], system=[prose("route", 200)], model="gemini-2.5-flash-lite").send(read=0)
    assert (router.round, router.cache.verdict) == (1, "cold")
    assert main.work().send().round == 5


def test_a_subagent_that_forks_the_whole_history_is_told_by_its_thread():
    main = Agent("openai-responses", headers={"session-id": "s", "thread-id": "s"}).warmed()
    child = main.fork(headers={"session-id": "s", "thread-id": "t", "x-codex-parent-thread-id": "s"}).work(seed="child")
    assert (diagnosis(child.send()), child.audits[0].parent) == ("hit", main.audits[0].conversation)
    assert main.work().send().round == 5


def test_a_fork_without_headers_is_a_child():
    main = Agent().warmed(1)
    branch = main.fork()
    main.work().send()
    audit = branch.work(seed="another way").send()
    assert (diagnosis(audit), audit.round, audit.parent) == ("hit", 1, main.audits[0].conversation)


def test_a_retry_continues_and_an_error_is_no_round():
    agent = Agent().warmed(1)
    assert agent.auditor.audit(agent.fork().exchange(status=529)).result == "ignored"
    assert (agent.send().round, diagnosis(agent.audits[-1])) == (3, "hit")


def test_questions_after_the_same_examples_are_separate_and_unrelated():
    agent = Agent("openai-chat").work().work()
    examples = [*agent.history, Item("assistant", "Fine.")]
    for question in ("Is it raining?", "Name a colour."):
        agent.history = [*examples, Item("user", question)]
        audit = agent.send(read=max(0, agent.sent - 10))
    assert (audit.round, audit.parent, diagnosis(audit)) == (1, None, "hit")


def test_sources_and_apps_share_nothing():
    agent = Agent().warmed()
    assert [diagnosis(agent.work().send(read=0, **other)) for other in ({"source": "b"}, {"app": "b"})] == ["cold"] * 2


@pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
def test_a_compaction_is_known_by_its_summary_coming_back(api):
    agent = Agent(api).warmed(5)
    agent.history.append(Item("user", "Summarize the work so far."))
    agent.send(reply={"content": [{"type": "text", "text": SUMMARY}]})
    agent.history = [Item("user", f"Notes:\n{SUMMARY}")]
    audit = agent.send(read="head")
    assert (len(conversations(agent)), diagnosis(audit), audit.window.event.kind) == (1, "hit", "compacted")
    assert audit.window.event.tokens_freed == agent.audits[-2].usage.input_total - audit.usage.input_total


def test_a_compaction_that_keeps_the_last_rounds_is_deliberate_and_has_a_cost():
    agent = Agent(headers=SESSION).warmed(5)
    agent.history = [Item("user", SUMMARY), *agent.history[-6:]]
    agent.headers = SESSION | {"x-claude-code-context-compacted": "manual"}
    audit = agent.work().send(read="head")
    [culprit] = audit.cache.causes
    assert (culprit.kind, culprit.deliberate, audit.cache.zero_read) == ("compacted", True, False)
    assert (audit.window.event.trigger, audit.window.event.cache_cost_usd > 0) == ("manual", True)


def test_a_summary_request_under_a_head_of_its_own_is_an_avoidable_miss():
    main = Agent().warmed(5)
    summariser = main.fork(tools=[], system=["You write summaries."])
    summariser.history.append(Item("user", "Summarize the conversation above."))
    audit = summariser.send(read=0)
    assert {culprit.cause for culprit in audit.cache.causes} == {"tools_changed", "system_changed"}
    assert audit.parent == main.audits[0].conversation
    assert "own tools and system prompt" in audit.cache.causes[0].fix


def test_a_chain_of_previous_response_ids_is_one_conversation_with_unseen_history():
    agent = Agent("openai-responses")
    for number in range(4):
        agent.fields = {"input": [{"role": "user", "content": prose(number, 100)}]}
        agent.fields |= {"previous_response_id": f"resp_{number - 1}"} if number else {}
        agent.history = [Item("user", prose(n, 100)) for n in range(number + 1)]
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes."}]}]
        audit = agent.send(read=0 if number == 3 else "all", reply={"id": f"resp_{number}", "output": output})
    assert [diagnosis(audit) for audit in agent.audits] == ["cold", "hit", "hit", [("unexplained", None)]]
    assert (audit.round, audit.sections["unseen"].total) == (
        4,
        pytest.approx(3 * audit.sections["user"].total, rel=0.05),
    )


def test_identical_runs_are_one_conversation_each():
    first = Agent()
    runs = [first.fork() for _ in range(3)]
    for run in runs:
        run.warmed()
    assert [[audit.round for audit in run.audits] for run in runs] == [[1, 2, 3, 4]] * 3


def test_one_task_put_to_two_models_is_no_model_switch():
    one = Agent()
    other = one.fork(model="claude-sonnet-4-6")
    verdicts = [diagnosis(agent.send(read=0)) for agent in (one, other)]
    verdicts += [diagnosis(agent.work().send()) for agent in (one, other)]
    assert verdicts == ["cold", "cold", "hit", "hit"]
    assert [len(conversations(agent)) for agent in (one, other)] == [1, 1]


def test_a_summary_in_the_models_own_voice_is_a_compaction():
    agent = Agent().warmed(5)
    agent.history[1:-6] = [Item("assistant", SUMMARY), Item("user", "Go on.")]
    assert diagnosis(agent.work().send(read="head")) == [("history_changed", "compacted")]


@pytest.mark.parametrize("one_more_step", [False, True])
def test_an_unknown_run_that_took_the_same_steps_on_another_task_is_its_own_conversation(one_more_step):
    def run(task):
        agent = first.fork(history=[Item("user", f"Close ticket {task}, please.")])
        for step in range(3):
            agent.work(seed=step + 1)
            agent.history[-1].id = agent.history[-2].id = f"call_{task}_{step}"
        return agent

    first = Agent()
    run(17).send(read=0)
    audit = (run(18).work() if one_more_step else run(18)).send(read="head")
    assert (audit.round, diagnosis(audit)) == (1, "hit")


def test_agents_that_take_turns_on_one_history_each_pay_again_for_the_others_turn():
    agent, stored = Agent(), [0, 0]
    for turn in range(6):
        agent.system = [prose(f"role {turn % 2}", 250)]
        agent.work().send(read=stored[turn % 2])
        stored[turn % 2] = agent.sent
    assert [diagnosis(audit) for audit in agent.audits[2:]] == [[("system_changed", "edited")]] * 4
    turn_tokens = agent.audits[-1].usage.input_total - agent.audits[-2].usage.input_total
    assert agent.audits[-1].cache.lost_tokens == pytest.approx(turn_tokens, rel=0.1)


@pytest.mark.parametrize("words", ["Summarize the work so far.", "Please resume.", "Go on."])
def test_no_wording_excuses_a_marker_that_slips(words):
    agent = Agent().warmed()
    agent.marks = ("system",)
    agent.history.append(Item("user", words))
    [culprit] = agent.send(read="head").cache.causes
    assert (culprit.cause, culprit.deliberate, culprit.lost_usd > 0) == ("breakpoint_misplaced", False, True)


def test_a_next_task_whose_template_holds_the_last_reply_is_no_compaction():
    closing = "When you are done, say exactly these words to hand the finished task in for its review."
    agent = Agent("openai-chat", history=[Item("user", f"{prose('task', 20)}\n{closing}")]).warmed()
    agent.history.append(Item("user", "Write a summary and finish."))
    agent.send(reply={"choices": [{"message": {"content": closing}}]})
    agent.history = [Item("user", f"{prose('next task', 20)}\n{closing}")]
    audit = agent.send(read="head")
    assert (audit.round, audit.window.event) == (1, None)


def test_a_question_that_is_asked_anew_does_not_join_an_older_run_of_the_task():
    ended = Agent().warmed(rounds=6)
    agent = ended.fork(history=ended.history[:1], time=ended.time + 60).warmed(rounds=6)
    agent.history[1:] = [Item("user", f"Summary of the conversation so far: {SUMMARY}")]
    agent.send(read="head")
    agent.work().send()
    agent.history += [Item("assistant", "Done."), Item("user", "Now the lexer.")]
    agent.send()
    agent.history[-1] = Item("user", "No, leave that, and write the release notes.")
    last = agent.send()
    assert last.conversation not in conversations(ended)
    assert last.window.event is None


def test_a_request_for_a_summary_of_the_oldest_rounds_counts_no_tool_call_again():
    main = Agent().warmed(rounds=10)
    summariser = main.fork(tools=[], system=["You condense histories."], history=main.history[:13])
    summariser.history.append(Item("user", "Now write the <state_snapshot>."))
    assert sum(use.new_calls for use in summariser.send(read=0).tools) == 0


def test_a_run_that_is_met_midway_does_not_join_one_that_gave_the_same_answer():
    def run(order, **known):
        agent = Agent(history=[Item("user", f"Check order {order}.")], **known)
        for step in range(3):
            agent.work(output=prose(step, 50), arguments={"step": step})
            agent.history[-3].text = "Let me look."
        agent.history += [Item("assistant", "Done."), Item("user", "Go on.")]
        return agent

    first = run("bf8a51c2")
    first.send(read=0)
    other = run("34c9f4d7", auditor=first.auditor, time=first.time).work().send(read="head")
    assert (other.round, other.cache.verdict) == (1, "hit")
