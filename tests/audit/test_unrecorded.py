"""A source that omits markers or the system prompt proves nothing about them."""

import json

import pytest
from msgspec import structs
from msgspec.structs import replace

from cachewatch.audit import stages
from tests.support.agents import Agent, diagnosis, with_line
from tests.support.crowds import MarkedCache, billed, healthy_crowd
from tests.support.reports import audited, report_of, savings

OMISSIONS = [("markers",), ("system",), ("markers", "system"), ("markers", "system", "tools")]


@pytest.fixture
def recorded_without(monkeypatch):
    """Audits exchanges as a source would give them that leaves out some parts of each request."""

    def audit(omitted, exchanges):
        read_exchange = stages.read_exchange

        def read(*arguments):
            reading = read_exchange(*arguments)
            return replace(reading, prompt=replace(reading.prompt, unrecorded=frozenset(omitted)))

        with monkeypatch.context() as patch:
            patch.setattr(stages, "read_exchange", read)
            return audited(stripped(exchange, omitted) for exchange in exchanges)

    return audit


def stripped(exchange, omitted):
    keys = {"cache_control" if part == "markers" else part for part in omitted}
    body = json.loads(exchange.request_body, object_hook=lambda it: {k: v for k, v in it.items() if k not in keys})
    return structs.replace(exchange, request_body=json.dumps(body).encode())


def loop(agent, rounds=4):
    return [agent.exchange(read=0)] + [agent.work().exchange() for _ in range(rounds)]


@pytest.mark.parametrize("omitted", OMISSIONS)
def test_a_healthy_crowd_loses_nothing_and_is_replayed_at_its_bill(recorded_without, omitted):
    exchanges, usd = billed(healthy_crowd(1, conversations=3), MarkedCache())
    report = report_of(recorded_without(omitted, exchanges))
    assert (report.summary.findings, savings(report)["breakpoints"]) == ([], 0)
    assert report.what_if.report.baseline_usd == pytest.approx(usd, rel=0.1)


@pytest.mark.parametrize(("omitted", "cause"), [((), "no_breakpoint"), (("markers",), "unexplained")])
def test_markers_are_blamed_only_if_they_were_recorded(recorded_without, omitted, cause):
    agent = Agent(marks=())
    audits = recorded_without(omitted, [agent.work().exchange(read=0) for _ in range(3)])
    assert diagnosis(audits[-1]) == [(cause, None)]


@pytest.mark.parametrize("omitted", OMISSIONS[1:])
def test_a_change_in_a_system_prompt_that_was_not_recorded_is_unexplained(recorded_without, omitted):
    agent = Agent()
    exchanges = loop(agent)
    agent.system = [with_line(agent.system[0], 1, "Be quick.")]
    audits = recorded_without(omitted, [*exchanges, agent.work().exchange(read=0)])
    assert list(map(diagnosis, audits)) == ["cold", *["hit"] * 4, [("unexplained", None)]]


@pytest.mark.parametrize("omitted", OMISSIONS)
def test_what_was_recorded_is_still_blamed(recorded_without, omitted):
    agent = Agent()
    exchanges = [*loop(agent), agent.work().exchange(read=0, after_s=900)]
    agent.history[3].text = with_line(agent.history[3].text, 1, "Updated.")
    *_, paused, rewritten = recorded_without(omitted, [*exchanges, agent.work().exchange(read="head")])
    assert (diagnosis(paused), diagnosis(rewritten)) == ([("expired", None)], [("history_changed", "edited")])
