"""Changes that one event brings are one finding, and changes that need fixes of their own are not."""

import pytest

from tests.support.agents import Agent, Item, diagnosis, prose, tool, with_line
from tests.support.reports import report_of


def findings(agent):
    return report_of(agent.audits).summary.findings


def reword(agent, line="You are in plan mode."):
    agent.system = [with_line(agent.system[0], 3, line)]


def resumed_on_another_model(after_s):
    agent = Agent().warmed(5)
    agent.model, agent.tools = "claude-opus-4-5", [*agent.tools[1:], tool("fetch")]
    agent.fields = {"thinking": {"type": "enabled", "budget_tokens": 2000}, "output_config": {"effort": "low"}}
    agent.history[1].text = "Resumed."
    reword(agent)
    return agent, agent.work().send(read=0, after_s=after_s)


def test_a_model_switch_on_resume_is_one_finding_with_the_whole_loss():
    agent, audit = resumed_on_another_model(after_s=10)
    [finding] = findings(agent)
    assert {"tools_changed", "system_changed", "parameter_changed"} < {it.cause for it in audit.cache.causes}
    assert (finding.cause, finding.cost.requests) == ("model_changed", 1)
    assert "Changed with it: a parameter, the tools, the system prompt, earlier messages." in finding.detail
    assert finding.cost.usd == pytest.approx(audit.cache.lost_usd)
    assert finding.remedy_saved_usd == pytest.approx(finding.cost.usd, rel=0.05)


def test_a_switch_after_the_cache_expired_promises_nothing():
    [finding] = findings(resumed_on_another_model(after_s=900)[0])
    assert (finding.cause, finding.remedy) == ("model_changed", None)
    assert finding.fix.startswith("Nothing to fix")


def test_a_resume_that_changes_nothing_is_no_finding():
    agent = Agent().warmed(5)
    agent.work().send(after_s=200)
    assert findings(agent) == []


def test_a_handoff_and_the_way_back_are_one_finding():
    agent = Agent().warmed()
    tools_of = {"billing": [*agent.tools, tool("refund")], "triage": agent.tools}
    for role, tools in tools_of.items():
        agent.tools = tools
        reword(agent, f"You are the {role} agent.")
        agent.work().send(read=0)
        agent.work().send()
    [finding] = findings(agent)
    assert finding.cost.requests == 2
    assert "same tools and system prompt" in finding.fix


def test_an_update_of_a_tool_and_the_system_prompt_gets_a_fix_for_both():
    agent = Agent().warmed()
    agent.tools[0] = agent.tools[0] | {"description": prose("new", 10)}
    reword(agent)
    agent.work().send(read=0)
    [finding] = findings(agent)
    assert "tool definitions and the system prompt" in finding.fix


def test_a_late_mcp_server_with_its_instructions_is_no_handoff():
    agent = Agent().warmed()
    agent.tools = [*agent.tools, tool("mcp__docs__search"), tool("mcp__docs__fetch")]
    reword(agent, "Use the docs server for questions about the API.")
    agent.work().send(read=0)
    [finding] = findings(agent)
    assert finding.fix.startswith("Wait for MCP servers")
    assert "handoff" not in finding.detail


def test_settings_that_change_together_are_one_finding():
    agent = Agent().warmed()
    agent.fields = {"thinking": {"type": "enabled", "budget_tokens": 2000}, "output_config": {"effort": "low"}}
    agent.work().send(read="head")
    [finding] = findings(agent)
    assert finding.detail == "These changed together: thinking, output_config.effort."


def test_a_clock_beside_a_new_tool_keeps_its_own_fix():
    agent = Agent()
    reword(agent, "Time: 2020-01-02 10:00:00")
    agent.warmed()
    agent.tools = [*agent.tools, tool("fetch")]
    reword(agent, "Time: 2020-01-02 10:05:00")
    audit = agent.work().send(read=0)
    assert diagnosis(audit) == [("tools_changed", "added"), ("system_changed", "timestamp")]
    assert len({culprit.finding for culprit in audit.cache.causes}) == 2


def test_text_that_varies_by_user_in_a_tool_and_in_the_system_prompt_needs_both_fixes():
    first = Agent(tools=[tool("read", 60), tool("write", 60)])
    second = first.fork(history=[Item("user", prose("another task", 3))], time=first.time + 10)
    for agent, user in ((first, "Ada Lovelace"), (second, "Bob the builder")):
        description = with_line(agent.tools[0]["description"], 1, f"Reads the files of {user}.")
        agent.tools[0] = agent.tools[0] | {"description": description}
        reword(agent, f"You are talking to {user}.")
        audit = agent.send(read=0)
    assert [culprit.cause for culprit in audit.cache.causes] == ["tools_changed", "system_changed"]
    assert len({culprit.fix for culprit in audit.cache.causes}) == 2
