"""Gemini CLI tells of a reply twice at one moment: its own event has all the counts, and a GenAI event the rest."""

from dataclasses import replace

from cachewatch.apis.identity import Identity
from cachewatch.apis.reply import Reply, Usage
from cachewatch.telemetry.account import Account, Authority
from cachewatch.telemetry.emitters import GEMINI_CLI
from cachewatch.telemetry.formats import genai
from cachewatch.telemetry.formats.programs import count_in, on_the_side, origin_of_event
from cachewatch.telemetry.labels import label
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.text import name

_CLIENT = Identity(client="gemini-cli")


def read(record: TelemetryRecord) -> Account | None:
    if record.scope != GEMINI_CLI:
        return None
    if record.first("event.name") == "gemini_cli.api_response":
        return _of_response(record)
    account = genai.read(record)
    if account is None or account.reply.usage is None:
        return None
    return replace(account, origin=origin_of_event(record), key=_key(record, account.reply.usage), identity=_CLIENT)


def _of_response(event: TelemetryRecord) -> Account:
    thoughts = count_in(event, "thoughts_token_count")
    usage = Usage(
        count_in(event, "input_token_count"),
        count_in(event, "cached_content_token_count"),
        output=count_in(event, "output_token_count") + thoughts,
        reports_cache=True,
        reasoning=thoughts,
    )
    model = name(event.first("model"))
    return Account(
        origin=origin_of_event(event),
        reply=Reply(usage if usage.input_total else None, model),
        model=model,
        provider="vertex" if event.first("auth_type") == "vertex-ai" else "gemini",
        api="gemini",
        authority=Authority.PROVIDER,
        key=_key(event, usage),
        identity=_identity(event),
    )


def _key(event: TelemetryRecord, usage: Usage) -> str:
    return f"{label(event.first('session.id'))} {label(event.first('event.timestamp'))} {usage.input_total}"


def _identity(event: TelemetryRecord) -> Identity:
    """A subagent's prompts are numbered, as `ID#0`. Older versions state no role, and then usage has to tell."""
    role, session = name(event.first("role")), label(event.first("session.id"))
    main = replace(_CLIENT, thread=session)
    if role == "main":
        return main
    if role == "subagent":
        agent, _, _ = label(event.first("prompt_id")).rpartition("#")
        return replace(_CLIENT, thread=agent, parent=session)
    return on_the_side(main, event, asks_for_summary=role == "utility_compressor") if role else _CLIENT
