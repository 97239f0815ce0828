"""A server that says nothing of its cache."""

import json

import pytest
from msgspec import structs

from tests.support.agents import Agent, with_line
from tests.support.reports import report_of

CHUNK = b'data: {"choices": [{"index": 0, "delta": {"content": "Hello"}}]}\n\n'
LAST_CHUNKS = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'


def without_cache_fields(exchange):
    reply = json.loads(exchange.response_body)
    del reply["usage"]["prompt_tokens_details"]
    return structs.replace(exchange, response_body=json.dumps(reply).encode())


def replying(body, **fields):
    return lambda exchange: structs.replace(exchange, response_body=body, **fields)


def audits_of(reply, ticks=True, host="llm.test", headers=()):
    agent = Agent("openai-chat", "qwen3-32b", host=host, headers=dict(headers))
    audits = []
    for minute in range(4):
        agent.system = [with_line(agent.system[0], 1, f"Time: 2020-01-02 10:0{minute * ticks}:00")]
        audits.append(agent.auditor.audit(reply(agent.work().exchange())))
    return audits


def test_a_changing_prefix_is_a_prediction_with_its_place_and_the_servers_flag():
    audits = audits_of(without_cache_fields)
    assert {(audit.cache.verdict, audit.cache.lost_tokens) for audit in audits} == {("unknown", 0)}
    [finding] = report_of(audits).summary.findings
    assert (finding.nature, finding.kind, finding.line, finding.cost.requests) == ("note", "timestamp", 1, 3)
    assert "this is a prediction" in finding.detail
    assert "`--enable-prompt-tokens-details`" in finding.detail


@pytest.mark.parametrize("reply", [without_cache_fields, replying(CHUNK + LAST_CHUNKS)])
def test_a_stable_prefix_gets_no_prediction(reply):
    assert [audit.cache.causes for audit in audits_of(reply, ticks=False)] == [()] * 4


def test_the_user_of_a_hosted_server_is_told_of_no_start_up_flag():
    [culprit] = audits_of(without_cache_fields, host="api.groq.com")[-1].cache.causes
    assert "prediction" in culprit.detail
    assert "--enable" not in culprit.detail


@pytest.mark.parametrize(
    ("user_agent", "flag"),
    [
        ("curl/8.5.0", '"stream_options": {"include_usage": true}'),
        ("OpenAI/Python 3.76.1", 'stream_options={"include_usage": True}'),
        ("Agents/Python 0.28.0", "ModelSettings(include_usage=True)"),
    ],
)
def test_a_stream_without_usage_names_the_clients_flag(user_agent, flag):
    [culprit] = audits_of(replying(CHUNK + LAST_CHUNKS), headers={"user-agent": user_agent})[-1].cache.causes
    assert f"`{flag}`" in culprit.detail


@pytest.mark.parametrize("reply", [replying(CHUNK, outcome="client_abort"), replying(b'{"choices": []}')])
def test_that_flag_is_not_named_for_a_cut_stream_or_a_reply_that_is_no_stream(reply):
    [culprit] = audits_of(reply)[-1].cache.causes
    assert "prediction" in culprit.detail
    assert "include_usage" not in culprit.detail
