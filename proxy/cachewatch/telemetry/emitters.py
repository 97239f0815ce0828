"""How emitters depart from the conventions in their token counts. Each was seen in a run, checked 2026-12-29."""

import re
from dataclasses import replace
from typing import NamedTuple

from cachewatch.apis.jsonish import as_text
from cachewatch.apis.reply import always_tells_of_cache
from cachewatch.telemetry.account import Account
from cachewatch.telemetry.providers import host_of
from cachewatch.telemetry.record import TelemetryRecord

_BOTOCORE = "opentelemetry.instrumentation.botocore.bedrock-runtime"
_OPENLLMETRY_BEDROCK = "opentelemetry.instrumentation.bedrock"
_OPENLLMETRY_GEMINI = "opentelemetry.instrumentation.google_generativeai"

INPUT_WITHOUT_CACHED = (_BOTOCORE, _OPENLLMETRY_BEDROCK)
"""The scopes that pass on Bedrock's count of the input."""
_GOOGLES_OWN_TOOLS = re.compile(r'"(?:google_(?:search|maps)|url_context|code_execution|file_search|retrieval)": ?\{')


class _Records(NamedTuple):
    scope: str
    """A pattern for the start of its name."""
    since: tuple[int, ...] = ()
    """The version that was run. An older one may never state cached tokens."""
    having: tuple[str, str] | None = None
    """An attribute, and a pattern for a part of its value."""

    def include(self, record: TelemetryRecord) -> bool:
        if not re.match(self.scope, record.scope):
            return False
        version = tuple(map(int, re.findall(r"[0-9]{1,9}", record.scope_version)))
        if version < self.since:
            return False
        if self.having is None:
            return True
        attribute, pattern = self.having
        return re.search(pattern, as_text(record.first(attribute))) is not None


_LEAVE_ZEROS_OUT = (
    _Records(r"opentelemetry\.instrumentation\.genai\."),
    _Records(r"opentelemetry\.instrumentation\.google_genai$", since=(1, 3)),
    _Records(r"openinference\.instrumentation\.(?:anthropic|langchain|openai)$"),
    _Records(r"openinference\.instrumentation\.google_genai$", since=(1, 4)),
    _Records(r"openinference\.instrumentation\.google_adk$", since=(1, 1), having=("gen_ai.provider.name", "gemini")),
    _Records(r"gcp\.vertex\.agent$", since=(2, 17), having=("gen_ai.provider.name", "gemini")),
    _Records(r"pydantic-ai$"),
    _Records(re.escape(_BOTOCORE), since=(0, 66), having=("rpc.method", "Converse")),
    # Its scope's version stands still, so a newer attribute has to tell its age.
    _Records(re.escape(_OPENLLMETRY_GEMINI), having=("gen_ai.provider.name", "gcp")),
)
"""They pass the provider's counts of cached tokens on, but only above zero."""


def has_thinking_only_in_total(record: TelemetryRecord) -> bool:
    """Gemini's total also holds what Google's own tools fed back, and the two cannot be told apart."""
    if record.scope != _OPENLLMETRY_GEMINI:
        return False
    return not _GOOGLES_OWN_TOOLS.search(as_text(record.first("gen_ai.tool.definitions")))


def with_zeros(account: Account, record: TelemetryRecord) -> Account:
    """A missing count is either a zero that was left out, or something that the emitter cannot tell."""
    usage = account.reply.usage
    if usage is None or usage.reports_cache:
        return account
    if not always_tells_of_cache(account.model, account.address or host_of(account.provider)):
        return account
    if not any(records.include(record) for records in _LEAVE_ZEROS_OUT):
        return account
    return replace(account, reply=replace(account.reply, usage=replace(usage, reports_cache=True)))
