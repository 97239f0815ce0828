"""Single exchanges, spelled out, for tests of how a reply is read and priced."""

import json

from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.exchange import Exchange

FRIDAY_NOON = 1_798_200_000.0
"""2026-12-25 12:00 UTC, the day on which the expected prices were checked."""
QUESTION = [{"role": "user", "content": "hi"}]


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def exchange(url, request, answer, **fields):
    """Each body is bytes, or a value to send as JSON."""
    request, answer = (body if isinstance(body, bytes) else json.dumps(body).encode() for body in (request, answer))
    return Exchange(url=url, request_body=request, response_body=answer, **{"time": FRIDAY_NOON} | fields)


def audit_of(call, **settings):
    audit = Auditor(Config(**settings)).audit(call)
    assert audit.result == "ok", audit.reason
    return audit


def chat(base_url, model, usage=None, reply=None, **fields):
    """A Chat Completions call of 1,000 tokens in and none out, unless `usage` says otherwise."""
    answer = {"model": model, "usage": {"prompt_tokens": 1000, "completion_tokens": 0} | (usage or {})}
    request = {"model": model, "messages": QUESTION}
    return exchange(f"{base_url}/chat/completions", request, answer | (reply or {}), **fields)


def tokens_of(audit):
    return audit.usage.input_total, audit.usage.cache_read, audit.usage.output
