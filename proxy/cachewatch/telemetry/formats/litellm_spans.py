"""LiteLLM's `otel` callback: one span in GenAI names, and a child with what it sent to the provider and got back."""

import re
from dataclasses import replace

from cachewatch.apis.clients import client_of
from cachewatch.apis.identity import Identity
from cachewatch.apis.jsonish import Object, as_object, as_text
from cachewatch.apis.reply import Reply
from cachewatch.telemetry import dialogue
from cachewatch.telemetry.account import Account, Authority, Content, reply_id, stops_for_tool
from cachewatch.telemetry.formats import genai, litellm_log
from cachewatch.telemetry.labels import origin_of
from cachewatch.telemetry.providers import address_in
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.usage import provider_reply
from cachewatch.telemetry.values import from_json, from_repr
from cachewatch.text import name

_SCOPE = "litellm"
_RAW_KEY = re.compile(r"llm\.(\w+)\.(?:messages|contents|input|usage|usageMetadata)")
_REPLY_MEMBERS = ("id", "responseId", "type", "content", "choices", "candidates", "output", "usage", "usageMetadata")


def read(record: TelemetryRecord) -> Account | None:
    if record.scope != _SCOPE:
        return None
    if litellm_log.is_call(record.first("llm.request.type", "gen_ai.operation.name")):
        return _of_request(record)
    raw = next(filter(None, map(_RAW_KEY.fullmatch, record.attributes)), None)
    return _of_raw_request(record, raw[1]) if raw else None


def _of_request(record: TelemetryRecord) -> Account:
    account = genai.account_of(record)
    hidden = as_object(from_json(record.first("hidden_params")))
    model = litellm_log.real_model(record.first("litellm.provider.model") or account.model, account.provider)
    usage = litellm_log.usage_of(from_repr(record.first("metadata.usage_object")), model) or account.reply.usage
    client = client_of({"user-agent": as_text(record.first("metadata.user_agent"))})
    return replace(
        account,
        # The reply names the alias and has LiteLLM's own id.
        reply=replace(account.reply, usage=usage, model=model, id=litellm_log.provider_id(account.reply.id)),
        gateway_id=account.reply.id,
        model=model,
        address=address_in(hidden.get("api_base")),
        authority=Authority.GATEWAY,
        identity=Identity(client=client or litellm_log.CLIENT),
    )


def _of_raw_request(record: TelemetryRecord, provider: str) -> Account | None:
    """The members of the request and of the reply share one prefix."""
    members = {key: _member(value) for key, value in record.under(f"llm.{provider}.").items()}
    reply = provider_reply(members) or Reply(id=reply_id(members.get("id")))
    if members.get("object") == "list":
        return None  # Embeddings have `input` and `usage` too.
    return Account(
        origin=origin_of(record),
        reply=reply,
        model=name(members.get("model")),
        provider=name(provider),
        content=_content({key: value for key, value in members.items() if key not in _REPLY_MEMBERS}, provider),
        authority=Authority.PROVIDER,
        awaits_tool=bool(reply.called) or stops_for_tool(members.get("stop_reason")),
        failed=record.failed,
    )


def _member(value: object) -> object:
    """None for a structure that was cut short."""
    is_structure = isinstance(value, str) and value.startswith(("[{", "{'", '{"', "[]", "{}"))
    return from_repr(value) if is_structure else value


def _content(request: Object, provider: str) -> Content | None:
    if any(request.get(key, "") is None for key in ("system", "system_instruction", "tools", "toolConfig")):
        return None
    if isinstance(request.get("contents"), list):
        return dialogue.verbatim("gemini", request)
    if isinstance(request.get("input"), list):
        return dialogue.verbatim("openai-responses", request)
    if not isinstance(request.get("messages"), list):
        return None
    if provider == "anthropic" or "anthropic_version" in request:
        return dialogue.verbatim("anthropic", request)
    return dialogue.verbatim("bedrock-converse" if provider.startswith("bedrock") else "openai-chat", request)
