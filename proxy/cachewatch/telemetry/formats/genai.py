"""OpenTelemetry's GenAI conventions, on spans and on events. They keep no cache markers."""

import json
from typing import Any

from cachewatch.apis.identity import Identity
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.apis.reply import Reply
from cachewatch.telemetry import dialogue
from cachewatch.telemetry.account import Account, Content, reply_id, span_of_time, stops_for_tool
from cachewatch.telemetry.emitters import GEMINI_CLI
from cachewatch.telemetry.formats import native_parts
from cachewatch.telemetry.labels import origin_of
from cachewatch.telemetry.providers import address_in, is_claude
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.usage import UsageKeys, usage_in
from cachewatch.telemetry.values import from_json, numbered, unflattened
from cachewatch.text import name

CALL_OPERATIONS = ("chat", "generate_content", "text_completion", "completion")
"""Other operations, such as `invoke_agent`, repeat the sum of their calls under the same names."""


def _usage_keys(*names: str) -> tuple[str, ...]:
    return tuple(f"gen_ai.usage.{each}" for each in names)


USAGE = UsageKeys(
    input=_usage_keys("input_tokens", "prompt_tokens"),
    output=_usage_keys("output_tokens", "completion_tokens"),
    read=_usage_keys(
        "cache_read.input_tokens",
        "cache_read_input_tokens",
        "input_tokens.cached",
        "cached_tokens",
        "details.cache_read_input_tokens",
        "details.cache_read_tokens",
        "details.cached_tokens",
        "details.cached_content_tokens",
    ),
    write=_usage_keys(
        "cache_write.input_tokens",
        "cache_creation.input_tokens",
        "cache_write_input_tokens",
        "cache_creation_input_tokens",
        "details.cache_write_tokens",
    ),
    total=("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    reasoning=_usage_keys("reasoning.output_tokens", "reasoning_tokens"),
    write_long=(
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        *_usage_keys("cache_creation.1h_input_tokens"),
    ),
)
_ATTACHMENTS = ("blob", "uri", "file")
LOGFIRE = "logfire."
"""The start of its scopes."""
_CLIENTS = {"pydantic-ai": "pydantic-ai", "gen_ai": "vercel-ai"}


def read(record: TelemetryRecord) -> Account | None:
    return account_of(record) if _is_call(record) else None


def _is_call(record: TelemetryRecord) -> bool:
    if record.first("openinference.span.kind") not in (None, "LLM") or _only_opens_call(record):
        return False
    operation = record.first("gen_ai.operation.name", "llm.request.type")
    if operation is not None:
        return operation in CALL_OPERATIONS
    # Older emitters name no operation. An embedding has no output.
    return record.first("gen_ai.request.model", "gen_ai.response.model") is not None and (
        record.first(*USAGE.output) is not None
    )


def _only_opens_call(record: TelemetryRecord) -> bool:
    """Logfire closes a span when its stream begins, and Gemini CLI logs each request. Both tell of the call again."""
    is_logfires_span = record.scope.startswith(LOGFIRE) and record.first("logfire.span_type") != "log"
    tells_twice = is_logfires_span or record.scope == GEMINI_CLI
    return tells_twice and not record.failed and record.first(*USAGE.input) is None


def account_of(record: TelemetryRecord) -> Account:
    get = record.first
    model = name(get("gen_ai.request.model", "gen_ai.response.model"))
    provider = name(get("gen_ai.provider.name", "gen_ai.system"))
    called = _called(from_json(get("gen_ai.output.messages")))
    reasons = get("gen_ai.response.finish_reasons", "anthropic.message.stop_reason")
    tier = get("openai.response.service_tier", "gen_ai.openai.response.service_tier")
    return Account(
        origin=origin_of(record),
        reply=Reply(
            usage_in(record, USAGE),
            model=name(get("gen_ai.response.model")),
            id=reply_id(get("gen_ai.response.id")),
            called=called,
            price_context={"service_tier": name(tier)} if tier else {},
        ),
        model=model,
        provider=provider,
        address=address_in(get("server.address", "gen_ai.openai.api_base")),
        content=_content(record, is_claude(model, provider)),
        first_byte_s=span_of_time(get("gen_ai.response.time_to_first_chunk")),
        awaits_tool=bool(called) or stops_for_tool(from_json(reasons) or reasons),
        failed=record.failed or get("error.type") is not None,
        identity=Identity(client=_CLIENTS.get(record.scope, "")),
    )


def prompt_alone(record: TelemetryRecord) -> Content | None:
    """ADK's event has the whole prompt, and leaves the operation and the model to its span."""
    if record.first("gen_ai.operation.name") or not record.first("gen_ai.input.messages"):
        return None
    return _content(record, is_claude("", name(record.first("gen_ai.provider.name"))))


def _called(messages: Any) -> tuple[str, ...]:
    parts = (part for message in as_list(messages) for part in as_list(dig(message, "parts")))
    return tuple(name(dig(part, "name")) for part in parts if dig(part, "type") == "tool_call")


def _content(record: TelemetryRecord, for_claude: bool) -> Content | None:
    if record.first("anthropic.content.truncated"):
        return None
    stated = [as_object(message) for message in as_list(from_json(record.first("gen_ai.input.messages")))]
    if not stated:
        return dialogue.rebuilt("genai-flat", _flattened(record), _tools(record), for_claude=for_claude)
    if instructions := record.first("gen_ai.system_instructions"):
        parts = from_json(instructions)
        if not isinstance(parts, list):
            if as_text(instructions).startswith("[{"):
                return None  # A limit on the length of attributes has cut it.
            parts = [{"type": "text", "content": instructions}]
        stated.insert(0, {"role": "system", "parts": parts})
    if any(map(_is_emptied, stated)):
        return None
    messages = [converted for message in stated for converted in chat_messages(message)]
    lifetime = dialogue.lifetime_of(_cache_point(part) for message in stated for part in as_list(message.get("parts")))
    return dialogue.rebuilt("genai", messages, _tools(record), for_claude=for_claude, settings=lifetime)


def _cache_point(part: Any) -> Any:
    """OpenLLMetry writes one of Bedrock's as if it were text."""
    text = as_text(dig(part, "content"))
    return from_json(text) if text.startswith('{"cachePoint"') else None


def _is_emptied(message: Object) -> bool:
    """With content switched off, some emitters still list the parts."""
    return any(part == {"type": "text"} for part in as_list(message.get("parts")))


def _tools(record: TelemetryRecord) -> Any:
    listed = from_json(record.first("gen_ai.tool.definitions"))
    return listed if listed is not None else numbered(unflattened(record.under("llm.request.functions."))) or None


def chat_messages(message: Object) -> list[Object]:
    """Each tool result becomes a message of its own."""
    if "parts" not in message:
        return [message]
    results, content, calls = [], [], list(as_list(message.get("tool_calls")))
    for part in map(as_object, as_list(message["parts"])):
        if part.get("type") == "tool_call_response":
            response = _with_attachments(part.get("response", part.get("result")))
            results.append(dialogue.tool_result(part.get("id"), response))
        elif part.get("type") == "tool_call":
            calls.append(dialogue.tool_call(part.get("id"), part.get("name"), part.get("arguments")))
        elif not _cache_point(part) and part != {"type": "text", "content": None}:
            content.append(_part(part))
    if not content and not calls:
        return results
    rest = {"role": message.get("role"), "content": content, "tool_calls": calls}
    return [*results, rest | {"tool_call_id": message.get("tool_call_id")}]


def _with_attachments(response: Any) -> Any:
    """Read as text, the bytes of an image in a tool's result would outweigh the rest of the prompt."""
    blocks = [native_parts.attachment(as_object(block)) or block for block in as_list(response)]
    if not any(dig(block, "type") in _ATTACHMENTS for block in blocks):
        return response
    return [_part(block) if dig(block, "type") else dialogue.text(json.dumps(block)) for block in blocks]


def _part(part: Object) -> Object:
    kind = part.get("type")
    if kind == "text":
        return dialogue.text(part.get("content", part.get("text")))
    if kind in ("reasoning", "thinking"):
        return {"type": "thinking", "thinking": part.get("content")}
    if kind in _ATTACHMENTS:
        data = part.get("content") or part.get("uri") or part.get("file_id")
        return dialogue.attachment(data, is_image=part.get("modality") == "image")
    return part


def _flattened(record: TelemetryRecord) -> list[Object]:
    """The earlier form of the conventions, with an attribute for each member of each message."""
    if record.lacks_attributes:
        return []
    messages = numbered(unflattened(record.under("gen_ai.prompt.")))
    for message in messages:
        calls = numbered(message.get("tool_calls"))
        message["tool_calls"] = [dialogue.tool_call(it.get("id"), it.get("name"), it.get("arguments")) for it in calls]
        blocks = from_json(message.get("content"))
        if isinstance(blocks, list) and all(dig(block, "type") for block in blocks):
            message["content"] = blocks
    return messages if any(message.get("content") for message in messages) else []
