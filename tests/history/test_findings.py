"""The life of a finding, from traffic that a scripted agent sends to what a report says."""

import itertools
from contextlib import closing
from datetime import UTC, datetime

import pytest

from cachewatch.history import database, store
from tests.support.agents import START, Agent, Item, prose, tool, with_line
from tests.support.audits import culprit, miss, place_in, stored
from tests.support.reports import report_from


class Team:
    """Runs agents one after another through one auditor and one history."""

    def __init__(self, home, **settings):
        self.template = Agent.configured(**settings)
        self.path = place_in(home)
        self.numbers = itertools.count()
        self.news, self.warnings = [], []

    def start(self, **changes):
        number = next(self.numbers)
        history = [Item("user", prose(f"task {number}", 3))]
        return self.template.fork(history=history, time=START + number * 100_000, **changes)

    def store(self, agent):
        self.warnings += [audit.warning for audit in agent.audits if audit.warning]
        with closing(database.open_for_writing(self.path)) as db:
            self.news += store.append(db, self.path, agent.audits)

    def run(self, rounds, has_clock=False, pause_at=None, pause_misses=True, **changes):
        agent = self.start(**changes)
        steady = agent.system[0]
        for number in range(1, rounds + 1):
            if has_clock:
                agent.system[0] = with_line(steady, 3, f"Built on 2020-01-01T10:{number:02}:00Z")
            pauses = number == pause_at
            misses = number == 1 or has_clock or (pauses and pause_misses)
            agent.send(read=0 if misses else "all", after_s=900 if pauses else 10)
            agent.work()
        self.store(agent)

    def finding(self, cause="system_changed"):
        [found] = (it for it in report_from(self.path).summary.findings if it.cause == cause)
        return found


@pytest.fixture
def team(home):
    return Team(home)


def test_it_is_fixed_by_ten_clean_rounds_and_reopens_with_news(team):
    team.run(6, has_clock=True)
    broken = team.finding()
    assert (broken.state, broken.rounds, broken.sightings[0].round) == ("open", (2, 3, 4, 5, 6), 6)

    team.run(10)
    assert team.finding().state_detail == "Not seen in 9 requests that could have shown it; 10 make it fixed."
    team.run(3)
    fixed = team.finding()
    assert (fixed.state, fixed.saved_usd_per_run) == ("fixed", broken.cost.usd)
    last_seen = datetime.fromtimestamp(START + 60, UTC)
    assert fixed.state_detail.startswith(f"Not seen in 11 requests since {last_seen:%Y-%m-%d %H:%M} UTC; saves $0.1")

    team.run(3, has_clock=True)
    assert (team.finding().state, team.finding().reopened, team.finding().id) == ("open", 1, broken.id)
    assert [(news.finding, news.state) for news in team.news] == [(broken.id, "fixed"), (broken.id, "open")]


def test_other_agents_and_first_rounds_prove_nothing(team):
    team.run(6, has_clock=True)
    team.run(30, system=[prose("another agent", 250)])
    team.run(30, tools=[tool("translate")])
    for _ in range(12):
        team.run(1)
    assert (team.finding().state, team.finding().state_detail) == ("open", "")


def test_a_clock_that_has_not_ticked_is_not_fixed(team):
    def run_with_the_time(rounds, after_s):
        agent = team.start()
        steady = agent.system[0]
        for number in range(rounds):
            now = datetime.fromtimestamp(agent.time + after_s, UTC)
            agent.system[0] = with_line(steady, 3, f"Current time: {now:%Y-%m-%d %H:%M}")
            agent.send(read="all" if number and after_s < 60 else 0, after_s=after_s)
            agent.work()
        team.store(agent)

    run_with_the_time(4, after_s=60)
    run_with_the_time(15, after_s=0.01)
    assert team.finding().state == "open"


def test_an_expiry_is_put_to_the_test_only_by_pauses(team):
    for _ in range(2):
        team.run(3, pause_at=3)
    team.run(40)
    assert team.finding("expired").state == "open"
    longer = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    for _ in range(3):
        team.run(3, pause_at=3, pause_misses=False, marker=longer)
    assert team.finding("expired").state == "fixed"


def test_a_fault_of_one_round_is_not_fixed_by_the_rest_of_its_conversation(team):
    def run(has_fault):
        agent = team.start().warmed(1)
        if has_fault:
            agent.tools.reverse()
        agent.work().send(read=0 if has_fault else "all")
        for _ in range(15):
            agent.work().send()
        team.store(agent)

    for has_fault in (True, True, False, False):
        run(has_fault)
        assert team.finding("tools_changed").state == "open"
    run(has_fault=False)
    assert (team.finding("tools_changed").state, len(team.news)) == ("fixed", 1)


def test_a_rare_fault_needs_three_times_the_proof(team):
    team.run(3, has_clock=True)
    team.run(10)
    team.run(3, has_clock=True)
    team.run(24)
    assert team.finding().state_detail.endswith("30 make it fixed.")


def test_open_findings_come_before_dearer_fixed_ones(team):
    team.run(12, has_clock=True)
    team.run(12, pause_at=2)
    first, second = report_from(team.path).summary.findings
    assert (first.state, second.state) == ("open", "fixed")
    assert first.cost.usd < second.cost.usd


def test_an_accepted_finding_keeps_its_cost_and_raises_no_warning(tmp_path, team):
    team.run(2, has_clock=True)
    accepting = Team(tmp_path / "other", accepted=[{"finding": team.finding().id.upper(), "reason": "Wanted."}])
    for has_clock in (True, False, True):
        accepting.run(12, has_clock)
    assert not accepting.warnings
    team.run(12, has_clock=True)
    assert team.warnings
    assert [news.state for news in accepting.news] == ["fixed"]
    assert report_from(accepting.path).summary.billed.lost.requests == 22


def test_no_finding_is_folded_into_another(home):
    path = stored(home, [miss(culprit(finding=f"f{n}"), conversation=f"c{n}") for n in range(450)])
    findings = report_from(path).summary.findings
    assert {finding.id for finding in findings} == {f"f{n}" for n in range(450)}


def test_a_system_prompt_of_one_line_is_known_by_its_tools(team):
    tools = [tool(f"tool{number}") for number in range(20)]
    agent = team.start(tools=tools)
    for number in range(4):
        agent.system = [f"You are a helpful assistant. The build is of 2020-01-01T10:0{number}:00Z."]
        agent.work().send(read=0)
    team.store(agent)
    team.run(12, tools=tools, system=["You are a helpful assistant."])
    assert team.finding().state == "fixed"


def test_markers_on_another_model_fix_nothing(team):
    agent = team.start(marks=())
    for _ in range(4):
        agent.work().send(read=0)
    team.store(agent)
    team.run(12, model="claude-opus-4-1")
    assert team.finding("no_breakpoint").state == "open"
    team.run(12)
    assert team.finding("no_breakpoint").state == "fixed"
