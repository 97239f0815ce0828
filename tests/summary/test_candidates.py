import re

import pytest

from cachewatch.records import ToolUse
from cachewatch.vocabulary import BALLAST_KINDS
from tests.support.agents import Agent, Item, prose, tool
from tests.support.audits import audit, summary_of, with_ballast
from tests.support.reports import report_of, savings


def test_ballast_is_projected_per_run_that_has_it_and_is_no_loss():
    rounds = [with_ballast(("unused_tools", "a", None, 20_000, 0.06, n + 1)) for n in range(30)]
    summary = summary_of(*rounds)
    [candidate] = summary.billed.candidates
    assert (candidate.cost.tokens, candidate.cost.usd, candidate.monthly_usd) == (600_000, 1.8, 1800)
    assert (summary.billed.lost.usd, summary.findings) == (0, [])
    assert summary_of(*rounds, audit(conversation="lean")).billed.candidates[0].monthly_usd == 1800
    subagent = with_ballast(("unused_tools", "a", None, 20_000, 0.2, 1), conversation="sub", run="c1")
    assert summary_of(*rounds, subagent).billed.candidates[0].monthly_usd == 2000
    other_run = with_ballast(("unused_tools", "a", None, 20_000, 0.2, 1), conversation="c2")
    assert summary_of(*rounds, other_run).billed.candidates[0].monthly_usd == 1000


def test_a_server_stands_for_its_tools_unless_one_of_them_was_called():
    rows = [
        ("unused_tools", "mcp__git__log", "git", 100, 0.25, 3),
        ("unused_tools", "mcp__git__diff", "git", 200, 0.25, 7),
        ("unused_tools", "search", None, 300, 0.3, 2),
    ]
    billed = summary_of(with_ballast(*rows)).billed
    [server] = billed.ballast_by_server
    assert (server.server, server.cost.requests, server.cost.tokens, server.rounds_carried) == ("git", 1, 300, 7)
    assert billed.candidates[0].detail == "Never called: MCP server git ($0.50), search ($0.30)."

    later = audit(tools=(ToolUse("mcp__git__log", "git", new_calls=1),))
    billed = summary_of(with_ballast(*rows), later).billed
    assert billed.candidates[0].detail == "Never called: search ($0.30), mcp__git__diff ($0.25)."
    assert billed.candidates[0].cost.usd == billed.ballast.usd == 0.55


def test_polling_is_a_candidate_but_is_not_added_to_ballast():
    billed = summary_of(audit(polling=True), audit(polling=True), audit()).billed
    assert [(it.kind, it.cost.requests, it.cost.usd) for it in billed.candidates] == [("polling", 2, 0.08)]
    assert billed.ballast.usd == 0


def test_every_kind_has_its_own_fix():
    candidates = summary_of(with_ballast(*((kind, "", None, 1, 0.1, 1) for kind in BALLAST_KINDS))).billed.candidates
    assert len({it.fix for it in candidates}) == len(BALLAST_KINDS)


def test_a_run_that_calls_every_tool_in_the_end_gets_no_advice():
    agent = Agent().warmed(1)
    for name in ("write", "search"):
        agent.work(name).send()
    assert agent.audits[0].ballast["unused_tools"].tokens
    billed = summary_of(*agent.audits).billed
    assert (billed.candidates, billed.ballast_by_tool, billed.ballast.tokens) == ([], [], 0)


def test_an_agent_that_needs_all_its_tools_does_not_dilute_the_monthly_figure():
    wasteful = Agent().warmed(2)
    lean = Agent(auditor=wasteful.auditor, tools=[tool("ask")], system=[prose("other", 250)])
    lean.history = [Item("user", prose("other task", 3))]
    lean.send(read=0)
    lean.work("ask").send()
    alone, mixed = summary_of(*wasteful.audits), summary_of(*wasteful.audits, *lean.audits)
    assert (alone.runs, mixed.runs) == (1, 2)
    assert mixed.billed.candidates[0].monthly_usd == alone.billed.candidates[0].monthly_usd


def fix_of_unused(user_agent, *names, called="read"):
    agent = Agent(tools=[tool(called), *map(tool, names)], headers={"user-agent": user_agent})
    agent.send(read=0)
    agent.work(called).send()
    return summary_of(*agent.audits).billed.candidates[0].fix


@pytest.mark.parametrize(
    ("user_agent", "names", "called", "settings"),
    [
        (
            "claude-cli/2.1.358",
            ["WebFetch", "Bash", "mcp__crm__find", "mcp__crm__drop"],
            "Read",
            ["--disallowedTools WebFetch,mcp__crm"],
        ),
        ("claude-cli/2.1.358", ["mcp__git__log"], "mcp__git__diff", ["--disallowedTools mcp__git__log"]),
        (
            "codex_exec/0.177.3",
            ["shell", "mcp__crm__find", "mcp__git__log"],
            "mcp__git__diff",
            ["mcp_servers.crm.enabled = false", 'mcp_servers.git.disabled_tools = ["log"]'],
        ),
        (
            "GeminiCLI-tui/0.72.0",
            ["web_fetch", "mcp_crm_find"],
            "read_file",
            ['"tools": {"exclude": ["web_fetch"]}', '"mcp": {"excluded": ["crm"]}'],
        ),
        ("opencode/1.19.5", ["webfetch", "bash"], "read", ['"permission": {"webfetch": "deny"}']),
        ("pydantic-ai/2.82.0", ["roll"], "read", ['toolset.filtered(lambda ctx, tool: tool.name not in ["roll"])']),
        ("curl/8", ["roll"], "read", ["tools"]),
    ],
)
def test_unused_tools_are_removed_by_the_clients_own_setting(user_agent, names, called, settings):
    assert re.findall("`(.+?)`", fix_of_unused(user_agent, *names, called=called)) == settings


def test_a_name_that_would_need_quoting_is_in_no_setting():
    assert "`--disallowedTools Monitor`" in fix_of_unused("claude-cli/2", "Monitor", "x;touch y", "$(id)", "--help")


def test_there_is_no_fix_where_the_client_has_no_setting():
    assert fix_of_unused("codex_exec/0.177.3", "apply_patch") == ""


def test_a_program_is_known_by_its_prompt_when_a_gateway_hides_its_headers():
    agent = Agent(headers={"user-agent": "litellm/1.108"})
    agent.system.insert(0, "You are Claude Code, Anthropic's official CLI for Claude.")
    assert {audit.client for audit in agent.warmed(2).audits} == {"claude-code"}


@pytest.mark.parametrize(("model", "is_bound"), [("claude-opus-5-5", True), ("claude-sonnet-4-5", False)])
def test_clearing_comes_with_the_way_that_the_model_accepts(model, is_bound):
    stale = with_ballast(("stale_results", "read", None, 9000, 0.1, 12), model=model)
    fix = summary_of(stale).billed.candidates[0].fix
    assert ("context_management" in fix and "prefix_mismatch_behavior" in fix) == is_bound


def test_the_user_of_a_program_is_not_told_to_change_its_tools():
    stale = with_ballast(("stale_results", "Bash", None, 9000, 0.1, 12), client="claude-code")
    assert "CLAUDE.md" in summary_of(stale).billed.candidates[0].fix


@pytest.mark.parametrize("called", [[], ["read"]])
def test_unused_tools_stay_where_the_prompt_would_be_too_short_to_cache_without_them(called):
    agent = Agent(tools=[tool(name, 20) for name in ("read", "b", "c", "d", "e")], system=[prose("short", 45)])
    agent.marks, reply = ("system",), {"content": [{"type": "tool_use", "name": name} for name in called]}
    for number in range(30):
        agent.history = [Item("user", prose(f"question {number}", 1))]
        agent.send(read="head" if number else 0, reply=reply)
    report = report_of(agent.audits)
    [unused] = report.summary.billed.candidates
    assert savings(report)["drop_unused_tools"] < 0
    assert (unused.fix.startswith("Keep them"), unused.monthly_usd) == (True, None)
