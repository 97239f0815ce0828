from cachewatch.records import SectionTokens
from tests.support.audits import audit, culprit, miss, summary_of, too_short, with_ballast


def test_short_prompts_and_findings_worth_nothing_share_one_line():
    worthless = [miss(culprit(lost_usd=0.0, finding=f"f{n}")) for n in range(5)]
    short = [too_short(app=f"app{n}") for n in range(65)]
    summary = summary_of(miss(), *worthless, *short)
    listed, line = summary.shown_findings
    assert [finding.cost.usd for finding in listed] == [0.03]
    assert line == "Also: 65 requests too short to cache (claude-sonnet-4-5); 5 findings worth less than $0.0001."
    assert len(summary.findings) == 71


def test_a_miss_on_a_free_model_keeps_its_card():
    free = miss(culprit(lost_usd=0.0), cost_usd=0.0, sections={"system": SectionTokens(0, 10_000, 0, 0.0)})
    assert len(summary_of(free).shown_findings.listed) == 1


def test_small_candidates_share_one_line():
    rows = ("stale_results", "read", None, 9000, 0.02, 12), ("duplicates", "read", None, 90, 0.0002, 2)
    listed, line = summary_of(with_ballast(*rows)).shown_candidates
    assert [candidate.kind for candidate in listed] == ["stale_results"]
    assert line == "Also, each under 1% of the spend: duplicates ($0.0002)."


def test_billed_figures_stay_the_headline_whatever_else_arrived():
    summary = summary_of(*(miss() for _ in range(8)), *(audit(usage=None, estimated=True) for _ in range(9)))
    assert (summary.main_basis, summary.main.lost.usd) == ("billed", 0.24)


def test_an_assumed_price_and_a_fallback_are_said():
    assumed = audit(model="claude-opus-9", assumed_from="claude-opus-5-6")
    summary = summary_of(assumed, audit(model="claude-opus-5-5", fell_back_from="claude-fable-5-1"))
    assert (summary.spend_label, summary_of(assumed).spend_label) == ("Spend (partly assumed)", "Spend (assumed)")
    assert "(claude-opus-9 as claude-opus-5-6)" in summary.notes[0]
    assert summary.notes[1].startswith("1 request to claude-fable-5-1 ($0.0500) fell back to claude-opus-5-5")


def test_what_telemetry_leaves_out_is_said_with_its_requests_and_dollars():
    summary = summary_of(audit(), audit(omitted=("cache_reads",)), audit(omitted=("cache_reads",)))
    assert summary.notes == [
        "The telemetry of 2 requests ($0.10) leaves out cache reads, so the spend may be too high."
    ]
    assert {name: (it.requests, it.usd) for name, it in summary.main.omitted.items()} == {"cache_reads": (2, 0.1)}


def test_an_omission_is_not_said_of_requests_with_no_price():
    assert not any("telemetry" in note for note in summary_of(audit(omitted=("cache_reads",), cost_usd=None)).notes)
