"""The dashboard's totals add up across restarts, under `promtool test rules`."""

import json
import subprocess

import pytest

from tests.support.dashboard import filled_in, query_of
from tests.support.requirements import require_program, require_shared

LABELS = 'app="a",model="m",cause="expired",kind="none"'
LOST = "cachewatch_cache_lost_usd_total"
RESTART = "0x99 6000x30"


def proxy(started, lost, instance="p"):
    target = f'job="cachewatch",instance="{instance}"'
    return [
        {"series": f"cachewatch_start_time_seconds{{{target}}}", "values": started},
        {"series": f"{LOST}{{{target},{LABELS}}}", "values": lost},
    ]


def check(tests, folder):
    (folder / "tests.json").write_text(json.dumps({"tests": tests}))
    command = [require_program("promtool"), "test", "rules", folder / "tests.json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("series", "usd"),
    [
        (proxy("0x130", "1x69 3x60"), 2),
        (proxy(RESTART, "_x80 3x19 stale"), 3),
        (proxy(RESTART, "_x80 3x19 stale _x9 4x20"), 7),
        (proxy(RESTART, "_x80 3x19 4x30"), 7),
        (proxy(RESTART, "_x80 3x19 3x30"), 6),
        (proxy(RESTART, "5x79 8x19 stale _x9 1x20"), 4),
        (proxy("0x79 4800x9 5400x9 6000x30", "1x69 2x9 5x9 5x9 0.5x30"), 11.5),
        (proxy("0x99 stale", "_x80 3x19 stale") + proxy("_x100 6000x30", "_x110 4x20", "new pod"), 7),
        (proxy("0x89 stale _x9 0x30", "1x69 3x19 stale _x9 6x30"), 5),
        (proxy("_x100 0x30", "_x100 90x9 92x20"), 2),
        (proxy("0x54 stale _x9 0x33 6000x30", "100x54 stale _x9 100x9 103x23 4x30"), 7),
        (proxy("0x54 stale _x9 0x33 stale", "100x54 stale _x9 100x9 103x23 stale"), 3),
        (proxy("0x59 3600x70", "9x59 1x70"), 0),
    ],
)
def test_dollars_lost_in_the_last_hour(series, usd, tmp_path):
    expected = {"expr": filled_in(query_of("Dollars lost")), "eval_time": "120m"}
    expected["exp_samples"] = [{"labels": "{}", "value": usd}]
    check([{"interval": "1m", "input_series": series, "promql_expr_test": [expected]}], tmp_path)


def test_the_restarts_seen_in_the_field(tmp_path):
    tests = json.loads(require_shared("stress/dashboard-restart.promtool.json").read_text())["tests"]
    *totals, chart = (test["promql_expr_test"][0] for test in tests)
    for total in totals:
        total["expr"] = filled_in(query_of("Dollars lost"))
    chart["expr"] = f"max_over_time(({filled_in(query_of('Misses per minute by cause and kind'))})[30m:1m]) > bool 0"
    check(tests, tmp_path)
