"""Token counts, from an emitter's attributes or from the provider's reply where that was kept."""

import json
from dataclasses import replace
from typing import Any, NamedTuple

from cachewatch.apis.jsonish import Object, as_object, count, dig
from cachewatch.apis.registry import APIS_BY_NAME
from cachewatch.apis.reply import Events, Reply, Usage
from cachewatch.telemetry.account import reply_id
from cachewatch.telemetry.emitters import INPUT_WITHOUT_CACHED, OPENINFERENCE_JS_BEDROCK, has_thinking_only_in_total
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.values import from_json


class UsageKeys(NamedTuple):
    """The attributes that may hold each count, the best first."""

    input: tuple[str, ...]
    output: tuple[str, ...]
    read: tuple[str, ...]
    write: tuple[str, ...]
    total: tuple[str, ...]
    reasoning: tuple[str, ...]
    write_long: tuple[str, ...] = ()


def usage_in(record: TelemetryRecord, keys: UsageKeys) -> Usage | None:
    stated = (whole_number(record.first(*names)) for names in keys)
    prompt, output, read, write, total, reasoning, write_long = stated
    if prompt is None and record.scope not in INPUT_WITHOUT_CACHED:
        return None
    prompt, cached, output = prompt or 0, (read or 0) + (write or 0), output or 0
    unaccounted = max(0, (total or 0) - prompt - output)
    # The conventions count cached tokens in the input and thinking in the output. A provider's own figures need not.
    if has_thinking_only_in_total(record) or (unaccounted and unaccounted == reasoning):
        output, reasoning = output + unaccounted, unaccounted
    elif record.scope == OPENINFERENCE_JS_BEDROCK:
        # On Converse only its total has the cached tokens, and on InvokeModel only their own counts.
        prompt += max(cached, unaccounted)
    elif record.scope in INPUT_WITHOUT_CACHED or cached > prompt or unaccounted == cached:
        prompt += cached
    if not prompt:
        return None
    return Usage(
        prompt,
        read or 0,
        write or 0,
        output,
        cache_write_long=_long_writes_by_vercel(record) if write_long is None else write_long,
        reports_cache=read is not None or write is not None,
        reasoning=reasoning or 0,
    )


def _long_writes_by_vercel(record: TelemetryRecord) -> int | None:
    """The AI SDK can be told to add the provider's own usage to its spans, whichever conventions they follow."""
    usage = dig(from_json(record.first("ai.response.providerMetadata")), "anthropic", "usage")
    return whole_number(dig(usage, "cache_creation", "ephemeral_1h_input_tokens"))


def whole_number(value: Any) -> int | None:
    """Some emitters write numbers as text."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    return count(value) if isinstance(value, int | float) else None


def provider_reply(body: Object) -> Reply | None:
    """Reads a reply as the relay would. None unless its shape is known and it has usage."""
    api = _api_of_reply(body)
    if api is None:
        return None
    reply = APIS_BY_NAME[api].read_reply(Events(json.dumps(body).encode()))
    if reply.usage is None or not reply.usage.input_total:
        return None
    return replace(reply, id=reply_id(reply.id))


def _api_of_reply(body: Object) -> str | None:
    usage = as_object(body.get("usage"))
    if "prompt_tokens" in usage:
        return "openai-chat"
    if "input_tokens_details" in usage:
        return "openai-responses"
    if "input_tokens" in usage and (body.get("type") == "message" or "cache_read_input_tokens" in usage):
        return "anthropic"
    if "inputTokens" in usage:
        return "bedrock-converse"
    return "gemini" if dig(body, "usageMetadata", "promptTokenCount") else None
