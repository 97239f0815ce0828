"""Codex's events for a completed response. Its spans have the counts too, but no model."""

from cachewatch.apis.identity import Identity
from cachewatch.apis.reply import Reply, Usage, without_idle_zeros
from cachewatch.telemetry.account import Account, Labels
from cachewatch.telemetry.formats.programs import count_in, on_the_side, origin_of_event, seconds_in
from cachewatch.telemetry.labels import label
from cachewatch.telemetry.providers import host_of
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.text import name

_PROVIDER = "openai"
"""The event does not say which one served it."""


def read(record: TelemetryRecord) -> Account | None:
    get = record.first
    if not record.is_log or get("event.name") != "codex.sse_event" or not count_in(record, "input_token_count"):
        return None
    usage = Usage(
        count_in(record, "input_token_count"),
        count_in(record, "cached_token_count"),
        count_in(record, "cache_write_token_count"),
        count_in(record, "output_token_count"),
        reports_cache=get("cached_token_count") is not None,
        reasoning=count_in(record, "reasoning_token_count"),
    )
    model, thread = name(get("model")), label(get("conversation.id"))
    identity = Identity(thread=thread, client="codex")
    is_warm_up = not usage.output and get("ttft_ms") is None
    tier = {"service_tier": name(get("service_tier"))} if get("service_tier") else {}
    return Account(
        origin=origin_of_event(record),
        reply=without_idle_zeros(Reply(usage, model, price_context=tier), host_of(_PROVIDER)),
        model=model,
        provider=_PROVIDER,
        api="openai-responses",
        first_byte_s=seconds_in(record, "ttft_ms"),
        identity=on_the_side(identity, record) if is_warm_up else identity,
        labels=Labels(session=thread),
        settings={"reasoning.effort": name(get("model_reasoning_effort")) or None, **tier},
    )
