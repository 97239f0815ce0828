from tests.support.agents import Agent, Item, prose
from tests.support.audits import summary_of


def rounds_of(*exchanges, after_s=240):
    agent = Agent().warmed(1)
    for said, asked in exchanges:
        agent.history += [Item("assistant", said), Item("user", asked)]
        agent.send(after_s=after_s)
    return agent.audits[2:]


def test_the_same_message_and_answer_are_heartbeats_whatever_their_clock():
    audits = rounds_of(*(("HEARTBEAT_OK", f"Anything to do? It is 2026-03-01 10:{n}0.") for n in range(5)))
    assert [audit.heartbeat for audit in audits] == [False, False, True, True, True]
    assert not any(audit.polling for audit in audits)
    [idle] = (it for it in summary_of(*audits).billed.candidates if it.kind == "heartbeats")
    assert idle.cost.tokens == sum(audit.usage.input_total for audit in audits[2:])


def test_a_heartbeat_may_check_a_file_before_it_answers():
    agent = Agent().warmed(1)
    for _ in range(3):
        agent.history += [Item("assistant", "Nothing to do."), Item("user", "Check the list.")]
        agent.send()
        agent.work(output="empty", arguments={"path": "list.md"}).send()
    assert agent.audits[-1].heartbeat and agent.audits[-2].heartbeat


def test_a_user_who_keeps_saying_go_on_is_no_heartbeat():
    assert not any(audit.heartbeat for audit in rounds_of(*((prose(n, 2), "Go on.") for n in range(5))))


def test_a_repeated_action_in_text_is_polling():
    last = rounds_of(*(("```bash\nstatus\n```", f"<output>{prose(n, 1)}</output>") for n in range(4)))[-1]
    assert (last.polling, last.heartbeat) == (True, False)


def test_a_batch_of_numbered_questions_is_no_heartbeat():
    audits = rounds_of(*(("No.", f"Is ticket {n} spam?") for n in range(5)), after_s=2)
    assert not any(audit.heartbeat for audit in audits)
