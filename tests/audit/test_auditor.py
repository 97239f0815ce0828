"""Whatever the input, an audit neither fails nor disturbs the next."""

import copy
import gzip
import json
import random

import msgspec
import pytest
from msgspec.structs import replace

from cachewatch.audit.auditor import Auditor
from cachewatch.tokens import estimate
from tests.support.agents import APIS, Agent, Item, diagnosis, prose


@pytest.mark.parametrize(
    ("body", "result"),
    [
        (b"\xff\xfe garbage", "unparsed"),
        (b"[1]", "unparsed"),
        (b'{"messages": [' + b"[" * 100_000 + b"]" * 100_000 + b"]}", "skipped"),
        (b'{"messages": [' + b"[" * 300 + b"]" * 300 + b"]}", "skipped"),
        (b'{"messages": [' + b"1," * 60_000 + b"1]}", "skipped"),
        (
            b'{"model": "\\ud800", "messages": [{"content": "\\udc00 <|endoftext|>"}], "tools": [{"name": "\\ud800"}]}',
            "ok",
        ),
        (b'{"messages": [{"content": "' + b" " * 1_000_000 + b'"}]}', "ok"),
        (b'{"new": 1, "messages": [{"content": [{"type": "hologram"}, 7]}, null]}', "ok"),
    ],
    ids=["garbage", "array", "very deep", "deep", "too many blocks", "surrogates", "spaces", "unknown blocks"],
)
def test_odd_bodies(body, result):
    agent = Agent().warmed(1)
    audit = agent.auditor.audit(replace(agent.fork().exchange(), request_body=body))
    assert msgspec.json.decode(msgspec.json.encode(audit))["result"] == result
    assert diagnosis(agent.work().send()) == "hit"


ODD_VALUES = (
    None,
    True,
    -1,
    1e308,
    10**30,
    "",
    "x",
    "\ud800",
    [],
    [None],
    [[]],
    {},
    {"type": 1},
    {"type": "text", "text": 1},
)


def scrambled(value, rng):
    """One member, at any depth, replaced by a value of the wrong shape."""
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        value = copy.copy(value)
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = scrambled(value[key], rng)
        return value
    return rng.choice(ODD_VALUES)


@pytest.mark.parametrize("api", APIS)
def test_misshapen_json_never_fails_an_audit(api):
    rng, agent = random.Random(1), Agent(api, system=[prose("short", 100)]).work(output="ok").work(output="fine")
    exchange = agent.exchange(read=0)
    for _ in range(400):
        request, reply = (
            scrambled(json.loads(body), rng) if rng.random() < 0.7 else json.loads(body)
            for body in (exchange.request_body, exchange.response_body)
        )
        audit = agent.auditor.audit(
            replace(exchange, request_body=json.dumps(request).encode(), response_body=json.dumps(reply).encode())
        )
        assert audit.result != "failed", audit.reason
        assert msgspec.msgpack.encode(audit)
        assert audit.usage is None or audit.input_tokens == audit.usage.input_total


def test_a_block_is_tokenized_once_though_its_marker_moves(monkeypatch):
    counted = []
    monkeypatch.setattr(estimate, "count_tokens", lambda text: counted.append(text) or len(text) // 6)
    agent = Agent().warmed(5)
    assert len(counted) == len(set(counted)) == len(agent.tools) + len(agent.system) + len(agent.history)


def test_a_crash_in_any_stage_is_contained_and_quotes_nothing(monkeypatch):
    class Panic(BaseException):
        pass

    def panic(text):
        raise Panic(text)

    monkeypatch.setattr(estimate, "count_tokens", panic)
    audit = Auditor().audit(Agent().exchange())
    assert (audit.result, audit.reason.split()[0], len(audit.reason.split())) == ("failed", "Panic", 3)


def test_compressed_bodies_are_read_and_a_bomb_is_skipped():
    agent = Agent.configured(limits={"body_bytes": 100_000})
    exchange = agent.exchange(read=0, request_headers={"content-encoding": "gzip"})
    results = [
        agent.auditor.audit(replace(exchange, request_body=gzip.compress(body))).result
        for body in (exchange.request_body, b" " * 10**7)
    ]
    assert results == ["ok", "skipped"]


def test_without_usage_the_figures_are_marked_as_estimates():
    audit = Auditor().audit(replace(Agent("openai-chat").exchange(), response_body=b"data: [DONE]\n\n"))
    assert (audit.estimated, audit.usage, audit.cache.verdict) == (True, None, "unknown")
    assert audit.input_tokens == audit.estimated_input_tokens > 3000


def test_a_quota_probe_is_no_round():
    probe = Agent(tools=[], system=[], history=[Item("user", "quota")], fields={"max_tokens": 1})
    assert probe.auditor.audit(probe.exchange()).result == "ignored"


@pytest.mark.parametrize("excerpts", [True, False])
def test_prompt_text_is_only_in_the_excerpts(excerpts):
    agent = Agent.configured(excerpts=excerpts)
    for minute in range(2):
        agent.system = [f"CANARY 09:4{minute}\n{prose('system', 250)}"]
        audit = agent.work(output="CANARY " * 500, arguments={"CANARY": minute}).send(read=0)
    assert (b"CANARY" in msgspec.json.encode(audit)) == excerpts
    assert b"CANARY" not in msgspec.json.encode(audit.without_text())
