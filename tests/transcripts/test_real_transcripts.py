"""Transcripts of the real clients, with totals and losses that were worked out without cachewatch."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from cachewatch.config import Config
from cachewatch.reports.recordings import audit_files
from cachewatch.transcripts.discovery import files_in
from cachewatch.transcripts.formats import recognise
from tests.support.requirements import require_shared

ARCHIVES = ("public", "current")
LARGE_LOSS_TOKENS = 4096


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("transcripts")
    for name in ARCHIVES:
        shutil.unpack_archive(require_shared(f"transcripts/{name}.tar.xz"), root / name)
    return root


@pytest.fixture(scope="module")
def audits_of(folder):
    return {name: audited(path for path in files_in([folder / name], []) if recognise(path)) for name in ARCHIVES}


def expected_in(folder):
    return json.loads((folder / "expected.json").read_text())


def audited(files):
    return [audit for audit in audit_files(list(map(str, files)), Config(), False) if audit.usage]


def test_the_totals_of_each_client_are_exact_after_two_scans():
    archives = [require_shared(f"transcripts/{name}.tar.xz") for name in ARCHIVES]
    program = str(Path(sys.executable).with_name("cachewatch"))
    command = [sys.executable, require_shared("transcripts/check.py"), *archives]
    done = subprocess.run(command, env=os.environ | {"CW": program}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "8/8 clients right\n")


@pytest.mark.parametrize("archive", ARCHIVES)
def test_each_large_loss_is_a_miss_or_a_compaction(folder, audits_of, archive):
    audits = audits_of[archive]
    assert {audit.result for audit in audits} == {"ok"}
    files = expected_in(folder / archive)["files"]
    losses = [
        (name, it) for name, file in files.items() for it in file["lost"] if it["lost_tokens"] > LARGE_LOSS_TOKENS
    ]
    assert losses
    neither = []
    for name, loss in losses:
        counts = loss["input"], loss["cache_read"]
        alike = [
            it for it in audits if it.source.endswith(name) and (it.usage.input_total, it.usage.cache_read) == counts
        ]
        audit = next((it for it in alike if it.seq == loss["at"]), alike[-1])
        if audit.cache.verdict != "miss" and not (audit.window.event and audit.window.event.kind == "compacted"):
            neither.append((audit.app, audit.cache.verdict, loss["seen"]))
        if "model changed" in loss["seen"]:
            assert audit.cache.causes[0].cause == "model_changed"
    # This fork has other tools than its parent had by then. That makes it another agent, on the wire as well.
    assert neither == ([("claude-code", "cold", ["fork"])] if archive == "current" else [])


def test_no_miss_is_claimed_where_a_call_read_what_the_one_before_had_stored(folder, audits_of):
    """The expected losses begin at 1,024 tokens."""
    files = expected_in(folder / "public")["files"]
    for audit in audits_of["public"]:
        if audit.cache.lost_tokens >= 1024:
            lost = next(file["lost"] for name, file in files.items() if audit.source.endswith(name))
            assert audit.usage.input_total in [loss["input"] for loss in lost], (audit.source, audit.seq)


def judgement(audit):
    causes = [(it.cause, it.kind, it.deliberate) for it in audit.cache.causes]
    return audit.usage, audit.cache.verdict, causes, audit.window.event and audit.window.event.kind


@pytest.mark.parametrize("wire", ["claude-code-drift", "claude-code-interactive-compact"])
def test_rebuilt_requests_are_judged_as_on_the_wire(folder, wire):
    current, name = folder / "current", f"wire/{wire}.jsonl.xz"
    pair = expected_in(current)["pairs"][name]
    unrecorded = {(it["input"], it["output"]) for it in pair["not_in_transcripts"]}
    on_wire = [it for it in audited([current / name]) if (it.usage.input_total, it.usage.output) not in unrecorded]
    scanned = audited(current / file for file in pair["files"])
    assert any(audit.cache.verdict == "miss" for audit in on_wire)
    assert sorted(map(repr, map(judgement, scanned))) == sorted(map(repr, map(judgement, on_wire)))


def test_each_tool_call_of_a_current_client_counts_once(audits_of):
    counted = Counter()
    for audit in audits_of["current"]:
        counted[audit.app] += sum(tool.new_calls for tool in audit.tools)
    # The counts are those of the calls in the replies.
    assert counted == {"claude-code": 18, "codex": 20, "gemini-cli": 20, "opencode": 14}
