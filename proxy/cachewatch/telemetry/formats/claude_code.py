"""Claude Code's `api_request` events and `llm_request` spans. Either is enough, and neither has the prompt."""

from dataclasses import replace

from cachewatch.apis.identity import Identity
from cachewatch.apis.reply import Reply, Usage, without_idle_zeros
from cachewatch.telemetry.account import Account, Authority, Labels, reply_id
from cachewatch.telemetry.emitters import CLAUDE_CODE
from cachewatch.telemetry.formats.programs import count_in, on_the_side, origin_of_event, seconds_in
from cachewatch.telemetry.labels import label, origin_of
from cachewatch.telemetry.providers import host_of, is_claude
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.usage import whole_number
from cachewatch.text import name

_CLIENT = "claude-code"
_MAIN_SOURCES = ("repl_main_thread", "sdk")
_AGENT_SOURCES = ("agent:", "agent.")
_RESELLERS = ("bedrock", "vertex")


def read(record: TelemetryRecord) -> Account | None:
    get = record.first
    if not record.scope.startswith(CLAUDE_CODE) or get("event.name", "span.type") not in ("api_request", "llm_request"):
        return None
    provider = name(get("anthropic.provider")) if get("anthropic.provider") in _RESELLERS else "anthropic"
    usage, session = _usage(record), label(get("session.id"))
    speed = {"speed": "fast"} if get("speed") == "fast" else {}
    reply = Reply(usage, _model(record), reply_id(get("gen_ai.response.id")), price_context=speed)
    request_id = reply_id(get("request_id"))
    return Account(
        origin=origin_of_event(record) if record.is_event else origin_of(record),
        reply=without_idle_zeros(reply, host_of(provider)),
        model=reply.model,
        provider=provider,
        api="anthropic",
        # Only the event has the writes by lifetime.
        authority=Authority.PROVIDER if record.is_event else Authority.CLIENT,
        # A gateway may give many requests one id.
        key=f"{session} {request_id} {usage.input_total}" if request_id and usage else "",
        first_byte_s=seconds_in(record, "ttft_ms"),
        failed=record.failed,
        identity=_identity(record, session),
        labels=Labels(session=session),
        settings={"output_config.effort": name(get("effort")) or None, **speed},
    )


def _model(record: TelemetryRecord) -> str:
    """On Bedrock, the one that was asked for may be an inference profile, whose name says nothing."""
    asked = name(record.first("model"))
    return asked if is_claude(asked, "") else name(record.first("canonical_model")) or asked


def _usage(record: TelemetryRecord) -> Usage | None:
    read, write = count_in(record, "cache_read_tokens"), count_in(record, "cache_creation_tokens")
    total = count_in(record, "input_tokens") + read + write
    if not total:
        return None
    write_long = whole_number(record.first("cache_creation_1h_tokens"))
    if write_long is None and (lifetime := record.first("cache_ttl")):
        write_long = write if lifetime == "1h" else 0
    output = count_in(record, "output_tokens")
    return Usage(total, read, write, output, cache_write_long=write_long, reports_cache=True, cache_was_added=True)


def _identity(record: TelemetryRecord, session: str) -> Identity:
    """Where a version does not say whose call it is, no thread is named, and usage has to tell."""
    source, agent = name(record.first("query_source", "query_source_safe")), label(record.first("agent_id"))
    unnamed = Identity(client=_CLIENT)
    if agent:
        own = replace(unnamed, thread=agent, parent=label(record.first("parent_agent_id")) or session)
    else:
        own = replace(unnamed, thread=session)
    if source.startswith(_MAIN_SOURCES):
        return own
    if not source or source.startswith(_AGENT_SOURCES):
        return own if agent else unnamed
    return on_the_side(own, record, asks_for_summary=source == "compact")
