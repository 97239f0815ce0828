import pytest

from tests.support.agents import APIS, Agent, Item, prose

SYSTEM = prose("system", 250)


def run_with_clock(agent, rounds, one_shots=False):
    for _ in range(rounds):
        agent.system = [f"now={agent.time:.0f}\n{SYSTEM}"]
        agent.history = [Item("user", prose(agent.time, 2))] if one_shots else agent.work().history
        agent.send(read=0)
    return [number for number, audit in enumerate(agent.audits, 1) if audit.warning]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("one_shots", [False, True])
def test_the_third_zero_read_warns_once_with_the_cost_so_far(api, one_shots):
    agent = Agent(api)
    assert run_with_clock(agent, 8, one_shots) == [3]
    assert agent.audits[2].warning.lost_usd == pytest.approx(sum(audit.cache.lost_usd for audit in agent.audits[:3]))


def test_the_threshold_is_configurable():
    assert run_with_clock(Agent.configured(warnings={"zero_reads": 5}), 8) == [5]


def test_the_same_culprit_in_another_conversation_does_not_warn_again():
    agent = Agent()
    run_with_clock(agent, 4)
    assert run_with_clock(agent.fork(history=[Item("user", "Other task.")]), 4) == []


def test_a_relapse_after_a_recovery_warns_again():
    agent = Agent()
    run_with_clock(agent, 3)
    agent.work().send()
    assert run_with_clock(agent, 3) == [3, 7]


def test_short_prompts_unrelated_agents_and_occasional_misses_stay_silent():
    short = Agent(tools=[], system=["Be brief."])
    audits = [short.work(output="ok").send(read=0, write=0) for _ in range(5)]
    audits += [short.fork(system=[prose(n, 200)], history=[Item("user", str(n))]).send(read=0) for n in range(5)]
    flaky = Agent("openai-chat")
    audits += [flaky.work().send(read=read) for read in (0, 0, "all", 0, 0, "all")]
    assert not any(audit.warning for audit in audits)


def test_a_few_template_tokens_read_count_as_zero_on_a_server_with_no_minimum():
    agent = Agent("openai-chat", "smol", host="localhost", tools=[], history=[Item("user", "Hi.")])
    for minute in range(7):
        agent.system = [f"Time: 09:4{minute}\n{prose('short', 28)}"]
        agent.work(output="ok").send(read=3 * bool(minute))
    assert [audit.cache.causes[0].line for audit in agent.audits if audit.warning] == [1]
