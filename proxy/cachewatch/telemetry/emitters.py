"""How emitters depart from the conventions in their token counts. Each was seen in a run, checked 2027-01-01."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from cachewatch.apis.jsonish import as_list, as_text, count, dig
from cachewatch.apis.reply import Usage, always_tells_of_cache
from cachewatch.telemetry.account import Account, Authority
from cachewatch.telemetry.providers import host_of
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.values import from_json
from cachewatch.vocabulary import Omission

_BOTOCORE = "opentelemetry.instrumentation.botocore.bedrock-runtime"
_OFFICIAL_GEMINI = "opentelemetry.instrumentation.google_genai"
_OPENLLMETRY_BEDROCK = "opentelemetry.instrumentation.bedrock"
_OPENLLMETRY_GEMINI = "opentelemetry.instrumentation.google_generativeai"
CLAUDE_CODE = "com.anthropic.claude_code"
GEMINI_CLI = "gemini-cli"
OPENINFERENCE_AGENTS = "openinference.instrumentation.openai_agents"
_OPENINFERENCE_JS = "@arizeai/openinference-instrumentation-"
OPENINFERENCE_JS_BEDROCK = f"{_OPENINFERENCE_JS}bedrock"
_OPENLLMETRY_JS_LANGCHAIN = "@traceloop/instrumentation-langchain"

INPUT_WITHOUT_CACHED = (_BOTOCORE, _OPENLLMETRY_BEDROCK)
"""The scopes that pass on Bedrock's count of the input."""
_GOOGLES_OWN_TOOLS = re.compile(r'"(?:google_(?:search|maps)|url_context|code_execution|file_search|retrieval)": ?\{')
_AUTOMATIC_HISTORY = re.compile(r'"automatic_function_calling_history": ?\[\{')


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
    _Records(re.escape(_OFFICIAL_GEMINI) + "$", since=(1, 3)),
    _Records(r"openinference\.instrumentation\.(?:anthropic|langchain|openai)$"),
    _Records(r"openinference\.instrumentation\.google_genai$", since=(1, 4)),
    _Records(r"openinference\.instrumentation\.google_adk$", since=(1, 1), having=("gen_ai.provider.name", "gemini")),
    _Records(r"gcp\.vertex\.agent$", since=(2, 17), having=("gen_ai.provider.name", "gemini")),
    _Records(r"gcp\.vertex\.agent$", since=(2, 17), having=("gen_ai.system", "gemini")),
    _Records(f"{_OPENINFERENCE_JS}langchain$", since=(4, 2)),
    _Records(r"pydantic-ai$"),
    _Records(re.escape(_BOTOCORE), since=(0, 66), having=("rpc.method", "Converse")),
    # Its scope's version stands still, so a newer attribute has to tell its age.
    _Records(re.escape(_OPENLLMETRY_GEMINI), having=("gen_ai.provider.name", "gcp")),
)
"""They pass the provider's counts of cached tokens on, but only above zero."""


class _Told(NamedTuple):
    """All that is known of a call when its omissions are looked up."""

    record: TelemetryRecord
    account: Account
    usage: Usage


def _lacks_cache_counts(told: _Told) -> bool:
    return not told.usage.reports_cache


def _lacks_separate_cache_counts(told: _Told) -> bool:
    """Bedrock and Anthropic count the cached tokens of these models apart from the input."""
    return _lacks_cache_counts(told) and re.search(r"claude|\bnova-", told.account.model) is not None


def _lacks_writes(told: _Told) -> bool:
    has_uncached = told.usage.input_total > told.usage.cache_read
    return has_uncached and not told.usage.cache_write and told.account.authority < Authority.PROVIDER


def _lacks_writes_on_chat(told: _Told) -> bool:
    """The Responses API has a status in place of a reason."""
    return _lacks_writes(told) and told.record.first("llm.finish_reason") not in ("completed", "incomplete")


def _lacks_cache_counts_within_input(told: _Told) -> bool:
    """OpenLLMetry passes on Anthropic's own count of the input where it has the reply's id, and else LangChain's."""
    return _lacks_cache_counts(told) and not told.account.reply.id.startswith("msg_")


def _has_cached_only_in_total(told: _Told) -> bool:
    return _lacks_cache_counts(told) and told.usage.input_total > count(told.record.first("llm.token_count.prompt"))


def _lacks_lifetime(told: _Told) -> bool:
    return told.usage.cache_write > 0 and told.usage.cache_write_long is None


def _lists_automatic_calls(told: _Told) -> bool:
    output = as_text(told.record.first("output.value"))
    return bool(told.record.under("message.tool_calls.") or _AUTOMATIC_HISTORY.search(output))


def _may_have_run_function(told: _Told) -> bool:
    """A chat of the SDK runs the loop above the emitter. Its calls then ask for a tool, or end with a result."""
    messages = as_list(from_json(told.record.first("gen_ai.input.messages")))
    parts = as_list(dig(messages[-1], "parts")) if messages else []
    return not told.account.awaits_tool and all(dig(part, "type") != "tool_call_response" for part in parts)


def _total_has_more(told: _Told) -> bool:
    return count(told.record.first("gen_ai.usage.total_tokens")) > told.usage.input_total + told.usage.output


class _Gap(NamedTuple):
    records: _Records
    shows: Callable[[_Told], bool]
    """It also keeps a later version, which states what this one leaves out, from being blamed."""
    omitted: tuple[Omission, ...]


_READS_AND_WRITES: tuple[Omission, ...] = ("cache_reads", "cache_writes")
_GAPS = (
    _Gap(
        _Records(re.escape(_BOTOCORE), having=("rpc.method", "InvokeModel")),
        _lacks_separate_cache_counts,
        ("cached_input",),
    ),
    # Only InvokeModel gives it an id. It takes the counts from headers, which a stream does not have.
    _Gap(
        _Records(re.escape(_OPENLLMETRY_BEDROCK), having=("gen_ai.response.id", "^msg_")),
        _lacks_separate_cache_counts,
        ("cached_input",),
    ),
    _Gap(_Records(r"opentelemetry\.instrumentation\.openai_v2$"), _lacks_cache_counts, _READS_AND_WRITES),
    # This is `openai-v2` with the latest conventions.
    _Gap(
        _Records(r"opentelemetry\.util\.genai\.handler$", having=("gen_ai.response.id", "^chatcmpl-")),
        _lacks_cache_counts,
        _READS_AND_WRITES,
    ),
    _Gap(_Records(re.escape(OPENINFERENCE_AGENTS)), _lacks_cache_counts, _READS_AND_WRITES),
    _Gap(_Records(r"opentelemetry\.instrumentation\.openai\.v1$"), _lacks_writes, ("cache_writes",)),
    _Gap(
        _Records(r"openinference\.instrumentation\.langchain$", having=("llm.provider", "openai|azure")),
        _lacks_writes_on_chat,
        ("cache_writes",),
    ),
    _Gap(_Records(r"@(?:opentelemetry|traceloop)/instrumentation-openai$"), _lacks_cache_counts, _READS_AND_WRITES),
    _Gap(
        _Records(r"@opentelemetry/instrumentation-aws-sdk$|@traceloop/instrumentation-bedrock$"),
        _lacks_separate_cache_counts,
        ("cached_input",),
    ),
    _Gap(_Records(_OPENLLMETRY_JS_LANGCHAIN), _lacks_cache_counts_within_input, _READS_AND_WRITES),
    _Gap(
        _Records(_OPENLLMETRY_JS_LANGCHAIN, having=("gen_ai.response.id", "^msg_")),
        _lacks_separate_cache_counts,
        ("cached_input",),
    ),
    _Gap(_Records(OPENINFERENCE_JS_BEDROCK), _has_cached_only_in_total, _READS_AND_WRITES),
    _Gap(_Records(f"{_OPENINFERENCE_JS}langchain$"), _lacks_writes, ("cache_writes",)),
    _Gap(_Records(r"openinference\.instrumentation\.google_genai$"), _lists_automatic_calls, ("earlier_calls",)),
    # It lists a Python function by its name alone.
    _Gap(
        _Records(re.escape(_OPENLLMETRY_GEMINI), having=("gen_ai.tool.definitions", r'(?:^\[|, )\{"name": "\w+"\}')),
        _may_have_run_function,
        ("earlier_calls",),
    ),
    # Unlike an app, it may choose the longer lifetime without being told to.
    _Gap(_Records(re.escape(CLAUDE_CODE)), _lacks_lifetime, ("lifetime",)),
    # Its own event makes up for that, unless a filter on the way lets only GenAI events pass.
    _Gap(_Records(GEMINI_CLI + "$"), _lacks_cache_counts, ("cache_reads",)),
    _Gap(_Records(re.escape(_OPENLLMETRY_GEMINI)), _total_has_more, ("provider_tools",)),
)
"""They leave out something that is billed, and nothing in their records makes up for it."""


def with_omissions(account: Account, record: TelemetryRecord) -> Account:
    if account.reply.usage is None:
        return replace(account, omitted=frozenset({"usage"})) if record.lacks_attributes else account
    told = _Told(record, account, account.reply.usage)
    gaps = (gap for gap in _GAPS if gap.records.include(record) and gap.shows(told))
    return replace(account, omitted=frozenset(omission for gap in gaps for omission in gap.omitted))


def with_tool_inside(account: Account) -> Account:
    """For a call whose span is the parent of a tool's. That may arrive later, so it is no row of the table."""
    if account.origin.emitter != _OFFICIAL_GEMINI:
        return account
    return replace(account, omitted=account.omitted | {"earlier_calls"})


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
