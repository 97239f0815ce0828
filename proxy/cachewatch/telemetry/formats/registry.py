"""The list of formats that come as spans or events."""

from collections.abc import Callable

from cachewatch.telemetry.account import Account
from cachewatch.telemetry.formats import (
    claude_code,
    codex,
    gemini_cli,
    genai,
    genai_messages,
    genkit,
    litellm_spans,
    logfire,
    openinference,
    vercel,
)
from cachewatch.telemetry.record import TelemetryRecord

# Each gives None for a record that is not its own or tells of no call. Others add to the GenAI names, so that is last.
FORMATS: tuple[Callable[[TelemetryRecord], Account | None], ...] = (
    claude_code.read,
    codex.read,
    gemini_cli.read,
    litellm_spans.read,
    vercel.read,
    genkit.read,
    openinference.read,
    logfire.read,
    genai_messages.read,
    genai.read,
)


def account_in(record: TelemetryRecord) -> Account | None:
    return next(filter(None, (read(record) for read in FORMATS)), None)
