"""A history that the first release wrote, with the figures that the release itself printed for it.

Each app in it is one short loop of `tests.support.crowds`. Users have such files, so it must never be regenerated.
"""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cachewatch.history import database
from cachewatch.history.reader import read_history
from tests.support.agents import Agent
from tests.support.audits import culprit, miss, stored
from tests.support.reports import report_from, savings

DUMP = Path(__file__).with_name("release-0.1.0.sql.xz")
TOTALS = {
    # Requests, input tokens, dollars spent, dollars lost
    "clock": (4, 27_526, 0.103222, 0.066085),
    "no-marker": (5, 46_685, 0.140055, 0.092723),
    "pause": (4, 31_067, 0.069533, 0.023795),
    "rolling": (8, 62_144, 0.10539, 0.03982),
    "healthy": (4, 26_680, 0.038157, 0),
    "one-shots": (4, 24_300, 0.02855, 0),
    "implicit": (6, 52_359, 0.089742, 0.047808),
}
WHAT_IF = {
    # The baseline, and what remedies saved
    "clock": (0.10322, {"stable_prefix": 0.06608, "drop_unused_tools": 0.00721, "longer_lifetime": -0.06193}),
    "no-marker": (0.14005, {"breakpoints": 0.08347, "drop_unused_tools": 0.02479, "stable_prefix": 0}),
    "pause": (0.06953, {"longer_lifetime": 0.00004, "drop_unused_tools": 0.00389, "breakpoints": 0}),
    "rolling": (0.10521, {"drop_unused_tools": 0.0028, "cap_outputs": 0.00049, "longer_lifetime": -0.05646}),
    "healthy": (0.03816, {"drop_unused_tools": 0.00545, "stable_prefix": 0, "longer_lifetime": -0.01967}),
    # The release's figure for dropping all tools is left out: it kept the provider's own prompt about them.
    "one-shots": (0.02856, {"breakpoints": 0.00002, "longer_lifetime": -0.01358}),
    "implicit": (0.08974, {"stable_prefix": 0.04781, "drop_unused_tools": -0.00045}),
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / database.FILE_NAME
    with closing(sqlite3.connect(path)) as db:
        db.executescript(lzma.decompress(DUMP.read_bytes()).decode())
    return path


def version(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def test_opening_it_migrates_it(path):
    assert version(path) == 1
    with read_history(path):
        assert version(path) == len(database.MIGRATIONS) >= 2


@pytest.mark.parametrize("app", TOTALS)
def test_it_keeps_its_totals(path, app):
    summary = report_from(path, app).summary
    totals = (summary.audited, summary.billed.spend.tokens, summary.billed.spend.usd, summary.billed.lost.usd)
    assert totals == pytest.approx(TOTALS[app], abs=1e-6)


@pytest.mark.parametrize("app", WHAT_IF)
def test_it_keeps_its_what_if(path, app):
    report, (baseline_usd, saved) = report_from(path, app), WHAT_IF[app]
    assert report.what_if.report.baseline_usd == pytest.approx(baseline_usd, rel=0.005)
    assert {name: savings(report)[name] for name in saved} == pytest.approx(saved, rel=0.01, abs=0.0001)


@pytest.mark.parametrize(("app", "remedy"), [("pause", "keep_warm"), ("rolling", "keep_history")])
def test_remedies_that_the_release_lacked_are_priced_for_it(path, app, remedy):
    lost_usd = TOTALS[app][-1]
    assert 0.7 * lost_usd < savings(report_from(path, app))[remedy] < lost_usd


def test_new_requests_are_added_to_it(path):
    stored(path.parent, Agent().warmed(rounds=2).audits)
    report = report_from(path)
    assert report.summary.audited == report.what_if.report.rounds == 3 + sum(row[0] for row in TOTALS.values())


def test_its_findings_can_be_fixed_and_its_conversations_are_runs(path):
    def state():
        return report_from(path, "clock").summary.findings[0].state

    one_shots = report_from(path, "one-shots").summary
    assert state() == "open"
    assert one_shots.runs == one_shots.conversations > 1
    agent = Agent()
    agent.send(read=0, app="clock")
    for _ in range(30):
        agent.work().send(app="clock")
    stored(path.parent, agent.audits)
    assert (state(), report_from(path, "clock").summary.runs) == ("fixed", 2)


def test_a_fault_that_goes_on_after_the_upgrade_stays_one_finding(path):
    [old] = report_from(path, "clock").summary.findings
    stored(path.parent, [miss(culprit(path=old.path, finding="today"), app="clock", time=old.last_seen.timestamp())])
    [both] = report_from(path, "clock").summary.findings
    assert (both.id, both.cost.requests) == ("today", old.cost.requests + 1)
