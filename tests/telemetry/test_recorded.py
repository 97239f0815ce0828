"""Against what real emitters sent, which is not part of this repository."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cachewatch.config import Config
from cachewatch.reports.recordings import audit_files
from tests.support.requirements import require_shared

PROGRAM = Path(sys.executable).with_name("cachewatch")
SHARES = 3
"""The script starts a server for each sample, so its samples are shared among tests that can run side by side."""


def expected():
    return json.loads(require_shared("telemetry/expected.json").read_text())


@pytest.mark.parametrize("share", range(SHARES))
def test_the_checker_finds_every_sample_right(share, tmp_path):
    samples = dict(list(expected().items())[share::SHARES])
    for name in samples:
        (tmp_path / name).symlink_to(require_shared(f"telemetry/{name}"))
    (tmp_path / "expected.json").write_text(json.dumps(samples))
    command = [sys.executable, require_shared("telemetry/check.py"), tmp_path]
    environ = os.environ | {"CW": str(PROGRAM), "no_proxy": "127.0.0.1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environ)
    assert samples
    assert done.stdout == f"{len(samples)}/{len(samples)} samples right\n", done.stderr


def test_audit_gives_the_counts_and_the_misses_of_the_wire():
    for name, wire in expected().items():
        audits = list(audit_files([str(require_shared(f"telemetry/{name}"))], Config(), show_progress=False))
        found = {
            "calls": len(audits),
            "input": sum(audit.input_tokens for audit in audits),
            "cache_read": sum(audit.usage.cache_read for audit in audits),
            "cache_write": sum(audit.usage.cache_write for audit in audits),
            "output": sum(audit.usage.output for audit in audits),
            "misses": sum(audit.cache.verdict == "miss" for audit in audits),
            "lost_usd": sum(audit.cache.lost_usd for audit in audits),
        }
        assert found == wire | {"lost_usd": pytest.approx(wire["lost_usd"], rel=0.01)}, name
        assert not any(audit.omitted for audit in audits), name
