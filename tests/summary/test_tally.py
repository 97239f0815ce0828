import copy

import msgspec
import pytest
from pytest import approx

from cachewatch.records import Audit, CacheReport, ToolUse, WindowEvent, WindowReport
from cachewatch.summary import ledger
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import summarise
from tests.support.audits import (
    audit,
    compaction,
    culprit,
    loop,
    miss,
    summary_of,
    tally_of,
    too_short,
    unpriced_miss,
)


def test_the_share_from_cache_is_weighted_by_tokens():
    assert summary_of(audit(tokens=1000, read=0), audit(tokens=9000, read=9000)).billed.cache_share == 0.9


def test_a_server_that_does_not_report_caching_is_left_out_of_the_share():
    summary = summary_of(audit(), audit(read=0, cache=CacheReport("unknown")))
    assert summary.billed.cache_share == 0.9
    assert summary.billed.spend.usd == 0.1
    assert "unknown for 1 request" in summary.notes[0]


def test_a_miss_with_two_culprits_is_one_miss_and_its_dollars_count_once():
    billed = summary_of(miss(culprit(lost_usd=0.02), culprit("tools_changed", "reordered", lost_usd=0.01))).billed
    assert (billed.lost.requests, billed.lost.usd) == (1, 0.03)
    assert [(it.cause, it.lost.usd) for it in billed.causes] == [("system_changed", 0.02), ("tools_changed", 0.01)]


def test_compactions_and_short_prompts_lose_nothing():
    billed = summary_of(miss(compaction(lost_usd=0.5), culprit(lost_usd=0.25)), too_short()).billed
    assert (billed.lost.usd, billed.deliberate.usd) == (0.25, 0.5)
    assert [it.cause for it in billed.causes] == ["system_changed"]


def test_an_unpriced_total_is_null_and_not_zero():
    summary = summary_of(unpriced_miss())
    billed = summary.billed
    assert billed.spend.usd is billed.lost.usd is billed.sections["system"].cost.usd is summary.findings[0].cost.usd
    assert billed.spend.usd is None


def test_a_partly_unpriced_total_says_so_and_names_the_model():
    summary = summary_of(miss(), unpriced_miss())
    assert summary.billed.lost.dollars == "$0.0300 + unpriced"
    assert "1 request with no known price (homemade)" in summary.notes[0]


def test_estimated_and_predicted_dollars_never_join_billed_ones():
    summary = summary_of(
        audit(),
        audit(usage=None, estimated=True, cost_usd=7.0),
        miss(usage=None, estimated=True, cost_usd=9.0, cache={"predicted": True}),
    )
    assert (summary.billed.spend.usd, summary.estimated.spend.usd, summary.predicted.spend.usd) == (0.05, 7, 9)
    assert (summary.main.basis, summary.billed.lost.usd, summary.findings[0].basis) == ("billed", 0, "predicted")
    assert sum(note.startswith("Not in the totals") for note in summary.notes) == 2


def test_requests_that_were_not_audited_are_only_counted():
    summary = summary_of(audit(), Audit(result="dropped", reason="queue full"), Audit(result="ignored"))
    assert summary.results == {"ok": 1, "dropped": 1, "ignored": 1}
    assert (summary.conversations, summary.billed.spend.requests) == (1, 1)
    assert summary.notes == ["Not audited: 1 request dropped (for example: queue full)."]


def test_window_events_add_up_by_kind_and_trigger():
    window = WindowReport(1000, event=WindowEvent("compacted", 50_000, 0.25, "auto"))
    [event] = summary_of(audit(window=window), audit(window=window)).billed.window_events
    assert event.sentence == "Compacted (auto) 2 times: 100,000 tokens freed. Cache cost: $0.50."


@pytest.mark.parametrize("cut", [0, 1, 10, 24])
def test_stored_and_merged_parts_give_the_summary_of_the_whole(cut):
    audits = [*loop(21), unpriced_miss(conversation="c2"), too_short(), Audit(result="failed"), audit(polling=True)]
    merged = Tally()
    for part in (audits[:cut], audits[cut:]):
        merged.merge(msgspec.msgpack.decode(msgspec.msgpack.encode(tally_of(*part)), type=Tally))
    assert summarise(merged, 1000) == summary_of(*audits)


def test_merging_leaves_the_other_tally_alone():
    part = tally_of(*loop(10))
    before, total = copy.deepcopy(part), Tally()
    total.merge(part)
    total.merge(part)
    assert part == before


def test_endless_names_overflow_into_one_row_that_keeps_the_totals_and_the_costly_names(monkeypatch):
    monkeypatch.setattr(ledger, "MAX_FINDINGS", 200)
    audits = [
        miss(culprit(finding=f"f{n}", lost_usd=usd), model=f"m{n}", tools=(ToolUse(f"t{n}", None, 200, 0, usd),))
        for n, usd in enumerate([5.0] + [0.01] * 1000)
    ]
    summary = summary_of(*audits)
    tools = summary.billed.tools.by_tool
    assert len(summary.findings) <= ledger.MAX_FINDINGS and len(tools) <= ledger.MAX_TOOLS
    assert len(summary.billed.models) <= ledger.MAX_MODELS
    assert [sum(it.cost.usd for it in rows) for rows in (summary.findings, tools)] == approx([15, 15])
    assert (summary.findings[0].cost.usd, summary.findings[-1].cause) == (5, None)
    assert (tools[0].name, tools[-1].name) == ("t0", ledger.OTHER)
    assert "too many tools" in summary.notes[0]


def test_a_tally_holds_no_prompt_text():
    assert b"It is 10" not in msgspec.msgpack.encode(tally_of(*loop(10)))
