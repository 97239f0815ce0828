"""Against recorded and labelled traffic that is not part of this repository."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

from cachewatch.audit.auditor import Auditor
from cachewatch.config import WhatIf
from cachewatch.recordings.reader import read
from cachewatch.whatif.remedies import compare
from tests.benchmarks.accuracy import LIMIT, errors, median_and_p90
from tests.support.requirements import require_shared

PROGRAM = Path(sys.executable).with_name("cachewatch")


def files(folder, pattern):
    paths = sorted(require_shared(folder).glob(pattern))
    assert paths
    return paths


def audits_of(*paths):
    auditor = Auditor()
    return [auditor.audit(exchange) for path in paths for exchange in read(str(path), LIMIT)]


def grouped(audits, key):
    groups = defaultdict(list)
    for audit in audits:
        groups[getattr(audit, key)].append(audit)
    return groups


def worked(name):
    return audits_of(require_shared(f"cases/worked-{name}.jsonl.gz"))


def judged_by(script, *arguments):
    """What a script of the shared data prints about the program, which must pass it."""
    command = [sys.executable, require_shared(script), "--program", PROGRAM, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("folder", "pattern"), [("corpus", "*.jsonl.gz"), ("cases", "*.jsonl.xz"), ("long-runs", "*.xz")]
)
def test_the_scorer_finds_every_row_right(folder, pattern):
    assert "sections add up" in judged_by("cases/score.py", *files(folder, pattern))


def test_the_planted_faults_are_predicted_without_their_replies():
    judged_by("cases/score.py", "--predict", require_shared("cases/planted.jsonl.xz"))


@pytest.mark.parametrize(("group", "least"), [("cache", 34), ("money", 17), ("sources", 1)])
def test_every_field_case_gets_the_right_report(group, least):
    right, cases = map(int, re.findall(r"(\d+)/(\d+) cases right", judged_by("field/check.py", group))[0])
    assert right == cases >= least


def test_no_real_exchange_fails_and_none_that_read_all_that_was_stored_is_a_miss():
    audits = audits_of(*files("corpus", "*.jsonl.gz"))
    assert {audit.result for audit in audits} == {"ok", "ignored"}
    full_reads = [
        audit
        for source in grouped([audit for audit in audits if audit.usage], "source").values()
        for before, audit in pairwise(source)
        if before.usage.cache_write and audit.usage.cache_read >= before.usage.cache_read + before.usage.cache_write
    ]
    assert len(full_reads) > 50
    assert [(audit.source, audit.seq) for audit in full_reads if audit.cache.verdict == "miss"] == []


def test_the_estimate_is_close_before_scaling():
    pairs = errors(files("corpus", "*.jsonl.gz"))["all"]
    median, p90 = median_and_p90(ours for ours, _ in pairs)
    assert (len(pairs) > 400, median <= 0.05, p90 <= 0.15) == (True, True, True), (median, p90)


@pytest.mark.parametrize(("name", "usd"), [("uncached", 1.80), ("cached", 0.25), ("timestamp", 2.25)])
def test_the_system_prompt_of_the_worked_examples(name, usd):
    assert sum(audit.sections["system"].usd for audit in worked(name)) == pytest.approx(usd, rel=0.02)


def test_the_timestamp_is_one_finding_and_a_stable_prefix_gives_the_cached_cost():
    audits = worked("timestamp")
    culprits = [culprit for audit in audits for culprit in audit.cache.causes]
    assert len({culprit.finding for culprit in culprits}) == 1
    assert sum(culprit.lost_usd for culprit in culprits) == pytest.approx(2.00, rel=0.02)
    [stable] = [remedy for remedy in compare(audits, WhatIf()).remedies if remedy.name == "stable_prefix"]
    assert stable.cost_usd == pytest.approx(sum(audit.input_usd for audit in worked("cached")), rel=0.02)


def test_unused_tools_of_the_worked_example():
    audits = worked("unused-tools")
    ballast = [audit.ballast["unused_tools"] for audit in audits]
    assert (sum(b.tokens for b in ballast), sum(b.usd for b in ballast)) == pytest.approx((600_000, 1.80), rel=0.05)
    [dropped] = [remedy for remedy in compare(audits, WhatIf()).remedies if remedy.name == "drop_unused_tools"]
    assert dropped.monthly_usd == pytest.approx(1800, rel=0.05)


def test_the_same_tools_read_from_cache_cost_about_a_seventh(tmp_path):
    with (tmp_path / "cached.jsonl").open("w") as file:
        for number, exchange in enumerate(read(str(require_shared("cases/worked-unused-tools.jsonl.gz")), LIMIT)):
            request, reply = json.loads(exchange.request_body), json.loads(exchange.response_body)
            request["system"][0]["cache_control"] = {"type": "ephemeral"}
            state = "cache_read_input_tokens" if number else "cache_creation_input_tokens"
            reply["usage"] = {"input_tokens": reply["usage"]["input_tokens"] - 20_480, state: 20_480}
            print(json.dumps({"url": exchange.url, "request_body": request, "response_body": reply}), file=file)
    usd = sum(audit.ballast["unused_tools"].usd for audit in audits_of(tmp_path / "cached.jsonl"))
    assert usd == pytest.approx(1.80 / 7, rel=0.08)


def test_the_replay_gives_the_billed_cost_of_each_planted_anthropic_loop():
    loops = grouped(
        [audit for audit in audits_of(require_shared("cases/planted.jsonl.xz")) if audit.api == "anthropic"], "source"
    )
    ratios = {}
    for source, audits in loops.items():
        if not any(culprit.cause == "unexplained" for audit in audits for culprit in audit.cache.causes):
            reports = [compare(conversation, WhatIf()) for conversation in grouped(audits, "conversation").values()]
            ratios[source] = sum(report.baseline_usd for report in reports) / sum(audit.input_usd for audit in audits)
    assert len(ratios) > 40
    assert {source: ratio for source, ratio in ratios.items() if abs(ratio - 1) > 0.03} == {}


def test_each_tool_call_of_a_real_client_counts_once():
    sources = grouped(audits_of(require_shared("cases/clients.jsonl.xz")), "source")
    # The counts are those of the calls in the replies.
    true_calls = {"claude-code-compact/anthropic": 9, "gemini-cli/gemini": 10, "codex/openai-responses": 10}
    counted = {name: sum(use.new_calls for audit in sources[name] for use in audit.tools) for name in true_calls}
    assert counted == true_calls
