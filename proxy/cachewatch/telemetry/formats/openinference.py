"""OpenInference spans. `input.value` is often the request itself, and outlasts the flattened messages."""

from dataclasses import replace
from typing import Any

from cachewatch.apis.identity import Identity
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.apis.reply import Reply
from cachewatch.telemetry import dialogue
from cachewatch.telemetry.account import Account, Authority, Content, reply_id, stops_for_tool
from cachewatch.telemetry.formats import langchain
from cachewatch.telemetry.labels import origin_of
from cachewatch.telemetry.providers import is_claude
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.usage import UsageKeys, provider_reply, usage_in
from cachewatch.telemetry.values import from_json, numbered, unflattened
from cachewatch.text import name

_USAGE = UsageKeys(
    input=("llm.token_count.prompt",),
    output=("llm.token_count.completion",),
    read=("llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens"),
    write=("llm.token_count.prompt_details.cache_write",),
    total=("llm.token_count.total",),
    reasoning=("llm.token_count.completion_details.reasoning",),
)


def read(record: TelemetryRecord) -> Account | None:
    get = record.first
    kind = get("openinference.span.kind")
    # At its limit of attributes a span may lose even its kind.
    if kind != "LLM" and not (kind is None and record.under("llm.input_messages.")):
        return None
    stated = from_json(get("input.value"))
    request, output = as_object(stated), as_object(from_json(get("output.value")))
    settings = as_object(from_json(get("llm.invocation_parameters")))
    asked = get("llm.request.model_name") or request.get("model") or request.get("modelId") or settings.get("model")
    model = name(asked or get("llm.model_name")).removeprefix("models/")
    provider = name(get("llm.provider", "llm.system"))
    content = _verbatim(request, record) or dialogue.echoed_by(output, stated)
    is_langchain = langchain.is_input(request) or "generations" in output
    answer = langchain.reply_in(output) if is_langchain else output
    as_billed = provider_reply(answer)
    reply = _stated_reply(record, answer)
    if is_langchain and reply.usage:
        reply = replace(reply, usage=langchain.with_writes(reply.usage, output))
    if as_billed:
        reply = replace(as_billed, model=as_billed.model or reply.model, called=as_billed.called or reply.called)
    return Account(
        origin=origin_of(record),
        reply=reply,
        model=model,
        provider=provider,
        content=content or _rebuilt(stated, settings, record, is_claude(model, provider)),
        authority=Authority.PROVIDER if as_billed else Authority.CLIENT,
        awaits_tool=bool(reply.called) or stops_for_tool(get("llm.finish_reason")),
        failed=record.failed,
        identity=Identity(client="langchain" if is_langchain else ""),
    )


def _stated_reply(record: TelemetryRecord, output: Object) -> Reply:
    calls = (call for message in _flattened(record, "llm.output_messages.") for call in message["tool_calls"])
    model = name(record.first("llm.response.model_name", "llm.model_name")).removeprefix("models/")
    return Reply(
        usage_in(record, _USAGE),
        # On Bedrock it can be the maker's name alone.
        model="" if model == record.first("llm.system") else model,
        id=reply_id(output.get("id") or output.get("response_id") or record.first("gen_ai.response.id")),
        called=tuple(name(call["function"]["name"]) for call in calls),
    )


def _verbatim(request: Object, record: TelemetryRecord) -> Content | None:
    """A provider's SDK is given the model or its settings with the prompt. A framework's input has neither."""
    if "modelId" in request and _is_chat(request.get("messages")):
        return dialogue.verbatim("bedrock-converse", request)
    if "anthropic_version" in request:
        return dialogue.verbatim("anthropic", request)
    if "model" not in request and "generation_config" not in request:
        return None
    if "contents" in request:
        return dialogue.verbatim("gemini", as_object(request.get("config")) | request)
    if "input" in request:
        return dialogue.verbatim("openai-responses", request)
    if not _is_chat(request.get("messages")):
        return None
    is_anthropic = record.scope.endswith(".anthropic") or "system" in request
    return dialogue.verbatim("anthropic" if is_anthropic else "openai-chat", request)


def _is_chat(messages: Any) -> bool:
    return bool(as_list(messages)) and all(dig(message, "role") for message in messages)


def _rebuilt(stated: Any, settings: Object, record: TelemetryRecord, for_claude: bool) -> Content | None:
    request = as_object(stated)
    listed = [dig(tool, "tool", "json_schema") for tool in numbered(unflattened(record.under("llm.tools.")))]
    tools = settings.get("tools") or (None if record.lacks_attributes else listed) or None
    if langchain.is_input(request):
        # The settings hold the request's own marker, and may have been dropped.
        return dialogue.rebuilt(
            "langchain",
            langchain.messages_in(request),
            tools,
            for_claude=for_claude,
            has_markers=bool(settings),
            settings=settings,
        )
    if record.lacks_attributes:
        return None
    messages = _flattened(record, "llm.input_messages.")
    if not any(message["content"] for message in messages):
        return None
    lifetime = dialogue.lifetime_of(block for message in as_list(stated) for block in as_list(dig(message, "content")))
    return dialogue.rebuilt("openinference", messages, tools, for_claude=for_claude, settings=lifetime)


def _flattened(record: TelemetryRecord, prefix: str) -> list[Object]:
    return [_message(as_object(entry.get("message"))) for entry in numbered(unflattened(record.under(prefix)))]


def _message(message: Object) -> Object:
    content = [dialogue.text(message["content"])] if message.get("content") else []
    for entry in numbered(message.get("contents")):
        part = as_object(entry.get("message_content"))
        if as_text(part.get("text")):
            content.append(dialogue.text(part["text"]))
        elif url := dig(part, "image", "image", "url"):
            content.append(dialogue.attachment(url, is_image=True))
    calls = [as_object(entry.get("tool_call")) for entry in numbered(message.get("tool_calls"))]
    return {
        "role": "assistant" if message.get("role") == "model" else message.get("role"),
        "content": content,
        "tool_call_id": message.get("tool_call_id"),
        "tool_calls": [
            dialogue.tool_call(call.get("id"), dig(call, "function", "name"), dig(call, "function", "arguments"))
            for call in calls
        ],
    }
