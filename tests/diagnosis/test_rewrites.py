"""A rewrite of the history is deliberate if it is rare and frees a real share of the prompt. Words play no part."""

import pytest

from tests.support.agents import Agent, Item, prose

each_api = pytest.mark.parametrize("api", ["anthropic", "openai-chat"])
SUMMARY = "This session is being continued from a previous conversation. Summary:"


def trimmed(agent, rounds):
    """Drops the oldest rounds and goes on."""
    del agent.history[1 : 1 + 3 * rounds]
    return agent.work().send(read="head")


def is_deliberate(audit):
    [culprit] = audit.cache.causes
    assert (audit.cache.verdict, culprit.cause) == ("miss", "history_changed")
    assert (culprit.remedy is None) == culprit.deliberate
    return culprit.deliberate


@each_api
@pytest.mark.parametrize(("rounds", "deliberate"), [(8, True), (1, False)])
def test_one_trim_is_deliberate_only_if_it_is_large(api, rounds, deliberate):
    assert is_deliberate(trimmed(Agent(api).warmed(12), rounds)) == deliberate


@each_api
@pytest.mark.parametrize(("quiet_rounds", "deliberate"), [(6, True), (2, False)])
def test_a_second_large_trim_is_deliberate_only_if_it_is_rare(api, quiet_rounds, deliberate):
    agent = Agent(api).warmed(16)
    assert is_deliberate(trimmed(agent, 7))
    for _ in range(quiet_rounds):
        agent.work().send()
    assert is_deliberate(trimmed(agent, 7)) == deliberate


@each_api
def test_calling_it_a_summary_excuses_nothing(api):
    agent = Agent(api).warmed(12)
    agent.history[1:4] = [Item("user", f"{SUMMARY}\n{prose('summary', 80)}")]
    assert not is_deliberate(agent.work().send(read="head"))


@each_api
def test_asking_to_resume_excuses_nothing(api):
    agent = Agent(api).warmed(12)
    agent.history[3].text = prose("rewritten", 100)
    agent.history += [Item("assistant", "Done."), Item("user", "Please resume.")]
    assert not is_deliberate(agent.send(read="head"))


@each_api
def test_clearing_most_old_results_at_once_is_deliberate(api):
    agent = Agent(api).warmed(12)
    for item in agent.history[:-9]:
        if item.kind == "result":
            item.text = "[gone]"
    assert is_deliberate(agent.work().send(read="head"))


def test_a_deliberate_trim_does_not_excuse_a_changed_system_prompt():
    agent = Agent().warmed(12)
    agent.system = [f"Be quick.\n{agent.system[0]}"]
    del agent.history[1:25]
    causes = agent.work().send(read=0).cache.causes
    assert [(it.cause, it.deliberate) for it in causes] == [("system_changed", False), ("history_changed", True)]
