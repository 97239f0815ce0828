from datetime import UTC, datetime

import pytest

from tests.support.agents import Agent, Item, diagnosis, prose

POLICY = prose("policy", 250)


def next_request(agent, system, is_new_task):
    if is_new_task:
        agent.history = [Item("user", prose(f"task {agent.time}", 3))]
    else:
        agent.work()
    agent.system = [system]
    return agent.send(read=0)


@pytest.mark.parametrize("is_new_task", [True, False])
def test_taking_out_a_value_that_kept_changing_is_no_miss(is_new_task):
    agent = Agent(system=[f"Request 7d1f0a9c3b2e\n{POLICY}"]).warmed(0)
    assert diagnosis(next_request(agent, f"Request 91be44c07aa5\n{POLICY}", is_new_task)) == [("system_changed", "id")]
    assert diagnosis(next_request(agent, POLICY, is_new_task)) == "cold"


def test_nor_is_taking_out_a_clock_that_was_only_noted():
    agent = Agent()
    agent.system = [f"Current time: {datetime.fromtimestamp(agent.time, UTC):%Y-%m-%d %H:%M}\n{POLICY}"]
    assert agent.send(read=0).cache.causes[0].kind == "timestamp"
    assert diagnosis(next_request(agent, POLICY, is_new_task=True)) == "cold"


def test_taking_out_a_value_that_stood_still_is_a_miss():
    agent = Agent(system=[f"Request 7d1f0a9c3b2e\n{POLICY}"]).warmed(1)
    assert next_request(agent, POLICY, is_new_task=False).cache.verdict == "miss"


@pytest.mark.parametrize("is_new_task", [True, False])
def test_adding_a_clock_is_the_same_finding_as_its_ticks(is_new_task):
    agent = Agent(system=[POLICY]).warmed(1)
    findings = []
    for _ in range(2):
        clock = f"Current time: {datetime.fromtimestamp(agent.time, UTC):%Y-%m-%d %H:%M:%S}"
        findings += [culprit.finding for culprit in next_request(agent, f"{clock}\n{POLICY}", is_new_task).cache.causes]
    assert len(findings) == 2
    assert findings[0] == findings[1]
