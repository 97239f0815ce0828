"""Calls that went wrong keep their place in a conversation, and requests that were not audited keep their cost."""

import json

import pytest
from msgspec.structs import replace

from cachewatch.audit.auditor import Auditor
from cachewatch.history.reader import Selection, read_history
from tests.benchmarks.workload import reply_events
from tests.support.agents import APIS, Agent, diagnosis
from tests.support.audits import stored
from tests.support.reports import report_of

EVENTS = reply_events(read=0, written=3000, count=8)
OVERLOADED = b'data: {"type": "error", "error": {"type": "overloaded_error"}}\n\n'


def refuse(agent, status):
    sent = agent.sent
    audit = agent.auditor.audit(replace(agent.exchange(), status=status, response_body=b'{"error": "no"}'))
    agent.sent = sent
    agent.audits.append(audit)
    return audit


@pytest.mark.parametrize("api", APIS)
def test_an_error_reply_joins_its_conversation_and_is_no_round(api):
    agent = Agent(api).warmed()
    refused, retried = refuse(agent.work(), 429), agent.send()
    assert (refused.result, refused.error, refused.cost_usd) == ("ignored", "status_429", None)
    assert (refused.conversation, refused.round) == (retried.conversation, retried.round)
    assert (retried.round, diagnosis(retried), retried.error) == (5, "hit", None)


def test_a_first_request_that_is_refused_belongs_with_its_retry():
    agent = Agent()
    audits = [refuse(agent, 529), refuse(agent, 529), agent.send(read=0), agent.work().send()]
    assert len({audit.conversation for audit in audits}) == 1
    assert [audit.round for audit in audits] == [1, 1, 1, 2]


@pytest.mark.parametrize(
    ("body", "outcome", "error"),
    [
        (b"".join(EVENTS), "complete", None),
        (b"".join(EVENTS), "client_abort", None),
        (b"".join(EVENTS[:3]), "client_abort", "client_abort"),
        (b"".join(EVENTS[:3]), "upstream_abort", "upstream_abort"),
        (b"".join(EVENTS[:3]), "complete", "no_last_event"),
        (b"".join(EVENTS[:3]) + OVERLOADED, "complete", "stream_error"),
        (OVERLOADED, "complete", "stream_error"),
        (b"<html>Please log in</html>", "complete", "unreadable_reply"),
        (b'{"content": [', "complete", "unreadable_reply"),
        (b'{"content": []}', "complete", None),
    ],
)
def test_what_went_wrong_with_a_reply_is_named(body, outcome, error):
    audit = Auditor().audit(replace(Agent().exchange(), response_body=body, outcome=outcome))
    assert (audit.error, audit.round) == (error, 1)


def chat_stream(text, finish_reason, end):
    choice = {"delta": {"content": text}, "finish_reason": finish_reason}
    return f"data: {json.dumps({'choices': [choice]})}\n\n{end}".encode()


@pytest.mark.parametrize(
    ("body", "outcome", "error"),
    [
        (chat_stream("Hi", "stop", "data: [DONE]\n\n"), "client_abort", None),
        (chat_stream("Hi", None, "data:[DONE]\n\n"), "complete", None),
        (chat_stream("A stream ends in\ndata: [DONE]", None, ""), "complete", "no_last_event"),
        (chat_stream("Hi", "", ""), "upstream_abort", "upstream_abort"),
        (b'<html><img src="data:image/png;base64,AAAA"></html>', "complete", "unreadable_reply"),
    ],
)
def test_only_a_real_last_event_ends_a_stream(body, outcome, error):
    audit = Auditor().audit(replace(Agent("openai-chat").exchange(), response_body=body, outcome=outcome))
    assert audit.error == error


def test_errors_are_stored_with_their_conversation_and_said_in_the_report(tmp_path):
    agent = Agent().warmed()
    refuse(agent.work(), 429)
    agent.audits.append(agent.auditor.audit(replace(agent.exchange(), response_body=b"".join(EVENTS[:3]))))
    with read_history(stored(tmp_path, agent.audits)) as reader:
        errors = reader.errors(agent.audits[0].conversation, 10)
        assert [audit.error for audit in errors] == ["no_last_event", "status_429"]
        assert reader.tally(Selection(since=agent.time - 15)).errors == {"status_429": 1, "no_last_event": 1}
    report = report_of(agent.audits)
    assert report.costliest_conversations[0].errors == 2
    assert "1 answered with status 429" in report.summary.notes[-1]


@pytest.mark.parametrize("api", APIS)
def test_a_request_that_was_not_kept_costs_what_it_would_have_if_audited(api):
    exchange = Agent(api).exchange(read=1000)
    audited, counted = (
        Auditor().audit(exchange),
        Auditor().count(replace(exchange, request_body=b""), "dropped", "full"),
    )
    assert audited.cost_usd > 0
    assert (counted.result, counted.usage, counted.cost_usd) == ("dropped", audited.usage, audited.cost_usd)
    summary = report_of([audited, counted]).summary
    assert summary.billed.spend.usd == pytest.approx(2 * audited.cost_usd)
    assert "1 request dropped (for example: full). The usage is in the spend" in summary.notes[-1]


def test_a_prompt_that_cannot_be_read_keeps_its_cost():
    exchange = Agent().exchange()
    audit = Auditor().audit(replace(exchange, request_body=json.dumps([]).encode()))
    assert (audit.result, audit.cost_usd) == ("unparsed", Auditor().audit(exchange).cost_usd)


def test_a_period_that_starts_within_an_hour_keeps_what_was_not_audited(tmp_path):
    agent = Agent()
    skipped = [agent.auditor.count(agent.exchange(), "skipped", "large") for _ in range(3)]
    with read_history(stored(tmp_path, skipped)) as reader:
        tally = reader.tally(Selection(since=skipped[1].time))
        assert reader.latest_errors(Selection(), 10) == []
    assert tally.results == {"skipped": 2}
    assert tally.main.spend.usd == pytest.approx(skipped[1].cost_usd + skipped[2].cost_usd)
