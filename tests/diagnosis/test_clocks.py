"""A clock that shows the request's own time is noted before it has cost anything."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from tests.support.agents import APIS, START, Agent, Item, diagnosis, prose, with_line

NOW = datetime.fromtimestamp(START + 10, UTC)
POLICY = prose("system", 250)


def in_zone(hours):
    return NOW.astimezone(timezone(timedelta(hours=hours)))


def agent_with(line, api="anthropic", **fields):
    return Agent(api, system=[with_line(POLICY, 7, line)], **fields)


def notes(audit):
    return [(note.cause, note.kind, note.line) for note in audit.cache.causes]


@pytest.mark.parametrize("hours", [0, -8, 5.5, 5.75, 13])
@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S%z",
        "Today is %A, %B %d, %Y at %I:%M %p.",
        "Stand: %d.%m.%Y, %H:%M Uhr",
        "Nous sommes le %d/%m/%Y, %Hh%M.",
        "現在は%Y年%m月%d日 %H時%M分です。",
    ],
)
def test_a_date_and_time_in_any_zone(form, hours):
    audit = agent_with(in_zone(hours).strftime(form)).send(read=0)
    assert (audit.cache.verdict, audit.cache.lost_tokens) == ("cold", 0)
    assert notes(audit) == [("system_changed", "timestamp", 7)]


@pytest.mark.parametrize("line", [f"Current time: {in_zone(2):%H:%M}", f"t={START:.0f}", f"t={START * 1000:.0f}"])
def test_a_time_without_a_date(line):
    assert notes(agent_with(line).send(read=0)) == [("system_changed", "timestamp", 7)]


@pytest.mark.parametrize(
    "line",
    [
        f"Current time: {NOW - timedelta(minutes=7):%Y-%m-%d %H:%M}",
        f"Current time: {NOW - timedelta(days=9):%Y-%m-%d %H:%M}",
        f"Current time: {NOW - timedelta(days=365):%Y-%m-%d %H:%M}",
        f"Today is {NOW:%Y-%m-%d}.",
        f"The shop opens at {NOW:%H:%M}.",
        f"Built at {START - 86_400:.0f}.",
    ],
)
def test_a_frozen_or_unrelated_time_is_not_noted(line):
    assert notes(agent_with(line).send(read=0)) == []


def test_a_clock_behind_the_cached_head_is_not_noted():
    line = f"Current time: {NOW:%Y-%m-%d %H:%M}"
    assert notes(Agent(history=[Item("user", line)]).send(read=0)) == []


@pytest.mark.parametrize("api", APIS)
def test_the_note_and_the_loss_once_it_ticks_are_one_finding(api):
    agent = agent_with(f"Current time: {NOW:%Y-%m-%d %H:%M}", api)
    agent.send(read=0)
    standing = agent.work().send()
    agent.system = [with_line(POLICY, 7, f"Current time: {NOW + timedelta(minutes=1):%Y-%m-%d %H:%M}")]
    ticked = agent.work().send(read=0, after_s=50)
    assert (diagnosis(standing), diagnosis(ticked)) == ("hit", [("system_changed", "timestamp")])
    assert standing.cache.causes[0].finding == ticked.cache.causes[0].finding
