import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest
from msgspec.structs import replace

from cachewatch.config import Config
from cachewatch.outputs.metrics import Metrics
from cachewatch.records import (
    Amount,
    Audit,
    CacheReport,
    Culprit,
    FindingNews,
    Insert,
    SectionTokens,
    TokenUsage,
    ToolBallast,
    ToolUse,
    WindowEvent,
    WindowReport,
    ZeroReadWarning,
)
from tests.support.requirements import require_program
from tests.support.scrape import Scrape

CLOCK = Culprit("system_changed", "timestamp", lost_tokens=600, lost_usd=0.006, before="canary", after="canary")
EXPIRY = Culprit("expired", lost_tokens=200, lost_usd=0.002)
COMPACTION = Culprit("history_changed", "compacted", lost_tokens=100, lost_usd=0.001, deliberate=True)
EVERYTHING = Audit(
    app="shop",
    model="claude",
    first_byte_s=0.5,
    duration_s=3,
    usage=TokenUsage(1000, cache_write=990, output=40),
    sections={"system": SectionTokens(written=990), "user": SectionTokens(uncached=10)},
    cache=CacheReport("miss", 900, 0.009, (CLOCK, EXPIRY, COMPACTION), zero_read=True),
    ballast={"unused_tools": Amount(80, 0.0008)},
    ballast_by_tool=(ToolBallast("unused_tools", "book", "calendar", 80, 0.0008, 4),),
    tools=(ToolUse("book", "calendar", 80), ToolUse("read", None, 60, 300, new_calls=1, new_outputs=(300,))),
    window=WindowReport(1000, 1250, state="near", event=WindowEvent("compacted", 5000, 0.001)),
    input_usd=0.01,
    cost_usd=0.012,
    warning=ZeroReadWarning(3, 2700, 0.027),
    inserts=(Insert("instruction_file", "AGENTS.md", 200, 0.002),),
    assumed_from="claude-before",
)
ACCEPTED = replace(EVERYTHING, cache=CacheReport("miss", 800, 0.008, (replace(CLOCK, accepted=True), EXPIRY)))


def rendered(*audits, **settings):
    metrics = Metrics(Config(**settings))
    metrics.count_request("anthropic", "complete")
    metrics.observe_finding(FindingNews("0123456789ab", "news", "fixed", "title", "detail"))
    for audit in audits:
        metrics.observe(audit)
    return metrics.render()[0].decode()


def scrape(*audits, **settings):
    return Scrape(rendered(*audits, **settings))


def with_names(app, model, tool):
    return replace(
        EVERYTHING,
        app=app,
        model=model,
        tools=(ToolUse(tool, tool, 80, 300, new_calls=1),),
        ballast_by_tool=(ToolBallast("markup", tool, tool, 80, 0.0008, 4),),
    )


def test_names_and_labels_are_those_of_the_golden_list():
    """Users' queries depend on these. Add to the list freely; change or remove a line only in a major release."""
    lines = [
        " ".join([family.name, family.type, *sorted({label for s in family.samples for label in s.labels})])
        for family in scrape(EVERYTHING, ACCEPTED, replace(EVERYTHING, estimated=True)).families
    ]
    assert sorted(lines) == Path(__file__).with_name("metrics.golden").read_text().splitlines()


@pytest.mark.parametrize("keys", [[], ["a.b", "a-b", "1", "_"]])
def test_promtool_finds_no_fault(keys):
    body = rendered(EVERYTHING, replace(ACCEPTED, tags=dict.fromkeys(keys, 'x"} 1\\')), metrics={"tags": keys})
    check = subprocess.run(
        [require_program("promtool"), "check", "metrics"], input=body, capture_output=True, text=True
    )
    assert (check.returncode, check.stdout, check.stderr) == (0, "", "")


def test_a_miss_counts_once_and_its_loss_is_shared_among_the_culprits():
    seen = scrape(EVERYTHING)
    assert seen.by("cause", "cache_misses_total") == {"system_changed": 1}
    assert seen.by("kind", "cache_lost_tokens_total") == {"timestamp": 600, "none": 200}
    assert seen.by("cause", "cache_lost_usd_total") == {"system_changed": 0.006, "expired": 0.002}
    assert seen.total("cache_deliberate_usd_total") == 0.001
    assert seen.total("cache_zero_reads_total") == seen.total("cache_warnings_total") == 1


def test_an_accepted_loss_stays_in_the_totals_and_is_also_counted_apart():
    seen = scrape(ACCEPTED)
    assert seen.by("kind", "cache_lost_usd_total") == {"timestamp": 0.006, "none": 0.002}
    assert seen.by("kind", "cache_accepted_usd_total") == {"timestamp": 0.006}
    assert seen.by("kind", "cache_accepted_tokens_total") == {"timestamp": 600}
    assert seen.by("cause", "cache_misses_total") == {"system_changed": 1}
    assert seen.by("cause", "cache_unaccepted_misses_total") == {"system_changed": 0, "expired": 1}


def test_findings_count_when_fixed_or_reopened_under_bounded_apps():
    metrics = Metrics(Config(limits={"label_values": 1}))
    for app, state in (("a", "fixed"), ("a", "open"), ("b", "fixed"), ("c", "fixed")):
        metrics.observe_finding(FindingNews("0123456789ab", app, state, "title", "detail"))
    seen = Scrape(metrics.render()[0].decode())
    assert seen.by("change", "finding_changes_total", app="a") == {"fixed": 1, "reopened": 1}
    assert seen.by("change", "finding_changes_total", app="other") == {"fixed": 2}


def test_assumed_spend_is_a_part_of_the_spend_also_where_only_usage_is_known():
    usage_only = replace(EVERYTHING, result="skipped", cache=None)
    seen = scrape(EVERYTHING, usage_only, replace(EVERYTHING, assumed_from=None))
    assert seen.by("assumed_from", "assumed_cost_usd_total") == {"claude-before": 0.024}
    assert seen.total("cost_usd_total") == pytest.approx(0.036)


def test_inserts_add_up_under_bounded_names():
    inserts = tuple(Insert("instruction_file", name, 100, 0.25) for name in "abc")
    seen = scrape(*[replace(EVERYTHING, inserts=inserts)] * 2, limits={"label_values": 1})
    assert seen.by("name", "insert_tokens_total", kind="instruction_file") == {"a": 200, "other": 400}
    assert seen.by("name", "insert_usd_total") == {"a": 0.5, "other": 1}


def test_tags_that_are_not_chosen_leave_no_trace():
    def lines(audit):
        return [line for line in rendered(audit).splitlines() if "start_time" not in line]

    assert lines(replace(EVERYTHING, tags={"release": "v1"})) == lines(EVERYTHING)


def test_a_chosen_tag_labels_every_series_about_a_model():
    tagged = replace(ACCEPTED, tags={"git.ref": "main", "user": "ann"})
    seen = scrape(tagged, tagged, ACCEPTED, metrics={"tags": ["git.ref"]})
    assert seen.by("tag_git_ref", "rounds_total") == {"main": 2, "none": 1}
    assert seen.by("tag_git_ref", "tool_calls_total", tool="read") == {"main": 2, "none": 1}
    assert all(("model" in s.labels) == ("tag_git_ref" in s.labels) for s in seen.samples)
    assert not any("tag_user" in s.labels for s in seen.samples)


def test_endless_tags_level_off_and_change_no_sum():
    def traffic(requests):
        for number in range(requests):
            tags = {key: str(number // step % 9) for key, step in (("a", 1), ("b", 2), ("c", 5), ("d", 13))}
            yield replace(with_names(f"app{number % 4}", "model", f"tool{number % 5}"), tags=tags)

    def sums(seen):
        totals = Counter()
        for s in seen.samples:
            totals[s.name, *(it for it in s.labels.items() if not it[0].startswith("tag_"))] += s.value
        return {key: value for key, value in totals.items() if "start_time" not in key[0]}

    limits, chosen = {"label_values": 3}, {"tags": list("abcd")}
    few, many = (scrape(*traffic(requests), limits=limits, metrics=chosen) for requests in (200, 600))
    assert len(few.samples) == len(many.samples)
    assert set(many.by("tag_a", "rounds_total")) == {"0", "1", "2", "other"}
    assert sums(many) == pytest.approx(sums(scrape(*traffic(600), limits=limits)))


def test_amounts_add_up_over_requests():
    seen = scrape(EVERYTHING, EVERYTHING)
    assert seen.by("state", "input_tokens_total") == {"read": 0, "written": 1980, "uncached": 20}
    assert seen.by("verdict", "cost_usd_total") == {"miss": 0.024}
    assert seen.by("server", "tool_ballast_tokens_total") == {"calendar": 160}
    assert seen.by("tool", "tool_definition_tokens_total") == {"book": 160, "read": 120}
    assert seen.by("tool", "tool_result_tokens_total") == {"read": 600}
    assert seen.total("tool_definitions_total") == 4
    assert seen.total("window_fill_ratio_sum") == pytest.approx(1.6)


def test_a_bucket_includes_its_bound():
    buckets = scrape(EVERYTHING, replace(EVERYTHING, first_byte_s=999)).by("le", "first_byte_seconds_bucket")
    assert (buckets["0.25"], buckets["0.5"], buckets["60.0"], buckets["+Inf"]) == (0, 1, 1, 2)


def test_a_reply_without_usage_is_not_billed():
    seen = scrape(replace(EVERYTHING, usage=None, estimated=True))
    assert seen.total("estimated_input_tokens_total") == 1000
    assert [s.name for s in seen.samples if "usd" in s.name or s.name == "cachewatch_input_tokens_total"] == []


def test_an_unpriced_model_has_tokens_and_no_dollars():
    cache = CacheReport("miss", 600, None, (replace(CLOCK, lost_usd=None),))
    seen = scrape(Audit(sections=EVERYTHING.sections, cache=cache, ballast={"markup": Amount(80)}))
    assert (seen.total("cache_lost_tokens_total"), seen.total("unpriced_rounds_total")) == (600, 1)
    assert [s.name for s in seen.samples if "usd" in s.name] == []


def test_an_unfinished_audit_counts_only_as_its_result():
    seen = scrape(replace(EVERYTHING, result="dropped"))
    assert (seen.total("audits_total", result="dropped"), seen.total("audits_total")) == (1, 1)
    assert [s.name for s in seen.samples if "model" in s.labels] == []


def test_names_stay_text_and_excerpts_stay_out():
    hostile = 'a"} 1\nfake{b="\\\ud800'
    body = rendered(with_names(hostile, hostile, hostile))
    spelled_out = 'a"} 1\\nfake{b="\\\\ud800'
    assert Scrape(body).total("tool_calls_total", app=spelled_out, model=spelled_out, tool=spelled_out) == 1
    assert "canary" not in body


def test_past_the_limit_a_known_app_keeps_its_name():
    audits = [with_names(*names) for names in ("amt", "bmu", "anv", "cmt")]
    seen = scrape(*audits, limits={"label_values": 2})
    rows = {(s.labels["app"], s.labels["model"], s.labels["tool"]) for s in seen.select("tool_calls_total")}
    assert rows == {("a", "m", "t"), ("b", "m", "u"), ("a", "other", "other"), ("other", "other", "t")}


def test_endless_names_level_off_and_lose_no_count():
    def series_after(names):
        combinations = product(map(str, range(names)), range(names), map(str, range(names)))
        seen = scrape(*(with_names(app, f"{app}-{n}", tool) for app, n, tool in combinations), limits=limits)
        assert seen.total("tool_calls_total") == names**3
        return len(seen.samples)

    limits = {"label_values": 12}
    assert series_after(13) == series_after(26) < 2500


def test_upstream_names_are_bounded():
    metrics = Metrics(Config(limits={"label_values": 1}))
    for upstream in "abc":
        metrics.count_request(upstream, "unknown_route")
    assert Scrape(metrics.render()[0].decode()).by("upstream", "requests_total") == {"a": 1, "other": 2}


def test_another_thread_can_render_while_series_are_added():
    metrics = Metrics(Config(limits={"label_values": 200}))
    with ThreadPoolExecutor(1) as thread:
        scrapes = [thread.submit(metrics.render) for _ in range(3)]
        added = 0
        while not scrapes[-1].done():
            metrics.observe(with_names(str(added), "model", "tool"))
            added += 1
    assert all(finished.result() for finished in scrapes)
    assert Scrape(metrics.render()[0].decode()).total("rounds_total") == added
