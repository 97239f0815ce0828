"""Decides whose usage is a bill, and audits the other calls by prediction.

A mock's usage is made up. A cassette's was billed for the prompt as it was then, so it would hide the very change that
a test is there to catch. Usage is therefore believed only from a connection, and only if it follows the prompts.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from cachewatch.audit.auditor import Auditor
from cachewatch.audit.reading import address_of, events_of
from cachewatch.config import Config
from cachewatch.errors import NotAuditable
from cachewatch.exchange import Exchange
from cachewatch.records import Audit
from cachewatch.testing.calls import InterceptedCall

Usage = Literal["auto", "predicted", "reported"]

MAX_ESTIMATE_RATIO = 2
"""Tokenizers differ by tens of percent. A count that is off by more than this was not made of the prompt."""


def audit_calls(calls: Sequence[InterceptedCall], config: Config, app: str, usage: Usage) -> list[Audit]:
    calls = sorted((call for call in calls if call.was_answered), key=lambda call: call.ended_at)
    exchanges = [call.exchange(app, seq) for seq, call in enumerate(calls, 1)]
    as_reported = _audited(exchanges, config)
    # The calls to one model share a cache, so they are all believed or all predicted.
    by_model: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for index, audit in enumerate(as_reported):
        if audit.result == "ok" or audit.background:
            by_model[audit.upstream, audit.model].append(index)
    doubted = []
    for indexes in by_model.values():
        if not _is_believed([calls[at] for at in indexes], [as_reported[at] for at in indexes], usage):
            doubted += indexes
    for index in doubted:
        exchanges[index] = _unanswered(exchanges[index], config)
    return _audited(exchanges, config) if doubted else as_reported


def _audited(exchanges: list[Exchange], config: Config) -> list[Audit]:
    auditor = Auditor(config)
    return [auditor.audit(exchange) for exchange in exchanges]


def _is_believed(calls: list[InterceptedCall], audits: list[Audit], usage: Usage) -> bool:
    if usage == "predicted" or not all(map(_tells_of_cache, audits)):
        return False
    return usage == "reported" or (all(call.is_live for call in calls) and _follows_the_prompts(audits))


def _tells_of_cache(audit: Audit) -> bool:
    return bool(audit.usage and audit.usage.input_total and audit.cache and audit.cache.verdict != "unknown")


def _follows_the_prompts(audits: list[Audit]) -> bool:
    """A stand-in on a socket may give one canned count for prompts of any size."""
    counts = [audit.usage.input_total if audit.usage else 0 for audit in audits]
    estimates = [audit.estimated_input_tokens or 0 for audit in audits]
    if len(set(counts)) == 1 < len(set(estimates)):
        return False
    return all(max(pair) <= MAX_ESTIMATE_RATIO * min(pair) for pair in zip(counts, estimates, strict=True))


def _unanswered(exchange: Exchange, config: Config) -> Exchange:
    """A mock's delay is no provider's, so a call takes no time, and the way that threads happen to overlap is moot."""
    return replace(
        exchange,
        status=None,
        outcome="complete",
        response_headers={},
        response_body=_what_the_server_keeps(exchange, config),
        time=(exchange.time or 0) + (exchange.duration_s or 0),
        first_byte_s=0,
        duration_s=0,
    )


def _what_the_server_keeps(exchange: Exchange, config: Config) -> bytes:
    """A later call may go on from this reply by its id, without sending the history again."""
    api = address_of(exchange).api
    if api.stores_replies:
        with suppress(NotAuditable):
            reply = api.read_reply(events_of(exchange, config.limits.body_bytes))
            output = json.loads(reply.output or b"[]")
            # The Responses API and Gemini's interactions each have their own name for it.
            return json.dumps({"id": reply.id, "status": "completed", "output": output, "steps": output}).encode()
    return b""
