import pytest

from tests.support.agents import Agent
from tests.support.audits import summary_of


def chained(sends_history):
    agent = Agent("openai-responses")
    agent.send(read=0, reply={"id": "resp_0"})
    held_tokens = agent.sent - agent.head_tokens
    for n in range(4):
        whole = agent.work().history
        agent.history = whole if sends_history else whole[-1:]
        agent.fields = {"previous_response_id": f"resp_{n}"}
        held_tokens += agent._count(item.text for item in agent.history)
        usage = {"input_tokens": agent.head_tokens + held_tokens}
        agent.send(usage=usage, reply={"id": f"resp_{n + 1}"})
        agent.history = whole
    return agent


def test_a_history_beside_its_id_is_ballast_in_every_copy_but_one():
    agent = chained(sends_history=True)
    last = agent.audits[-1]
    needed = agent.head_tokens + agent._count(item.text for item in agent.history)
    assert set(last.ballast) == {"unused_tools", "resent_history"}
    assert last.ballast["resent_history"].tokens == pytest.approx(last.usage.input_total - needed, rel=0.05)
    summary = summary_of(*agent.audits).billed
    assert "`previous_response_id`" in summary.candidates[0].fix
    assert sum(tool.calls for tool in summary.tools.by_tool) == 4


def test_a_chain_that_sends_only_what_is_new_has_none():
    assert not any("resent_history" in audit.ballast for audit in chained(sends_history=False).audits)
