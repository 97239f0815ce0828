from cachewatch.records import ToolUse
from cachewatch.vocabulary import BALLAST_KINDS
from tests.support.audits import audit, summary_of, with_ballast


def test_ballast_is_projected_per_conversation_and_is_no_loss():
    rounds = [with_ballast(("unused_tools", "a", None, 20_000, 0.06, n + 1)) for n in range(30)]
    summary = summary_of(*rounds)
    [candidate] = summary.billed.candidates
    assert (candidate.cost.tokens, candidate.cost.usd, candidate.monthly_usd) == (600_000, 1.8, 1800)
    assert (summary.billed.lost.usd, summary.findings) == (0, [])
    assert summary_of(*rounds, audit(conversation="lean")).billed.candidates[0].monthly_usd == 900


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
    assert summary_of(with_ballast(*rows), later).billed.candidates[0].detail == (
        "Never called: search ($0.30), mcp__git__diff ($0.25). "
        "$0.25 is for tools that were called later or in other runs."
    )


def test_polling_is_a_candidate_but_is_not_added_to_ballast():
    billed = summary_of(audit(polling=True), audit(polling=True), audit()).billed
    assert [(it.kind, it.cost.requests, it.cost.usd) for it in billed.candidates] == [("polling", 2, 0.08)]
    assert billed.ballast.usd == 0


def test_every_kind_has_its_own_fix():
    candidates = summary_of(with_ballast(*((kind, "", None, 1, 0.1, 1) for kind in BALLAST_KINDS))).billed.candidates
    assert len({it.fix for it in candidates}) == len(BALLAST_KINDS)
