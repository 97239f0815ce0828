"""The Vercel AI SDK's legacy `ai.*` spans. Its current spans follow the GenAI conventions."""

from dataclasses import replace
from typing import Any

from cachewatch.apis.identity import Identity
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.telemetry import dialogue
from cachewatch.telemetry.account import Account, reply_id, stops_for_tool
from cachewatch.telemetry.formats import genai
from cachewatch.telemetry.providers import is_claude
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.usage import UsageKeys, provider_reply, usage_in
from cachewatch.telemetry.values import from_json
from cachewatch.text import name

_CALL_ENDINGS = (".doGenerate", ".doStream")
_USAGE = UsageKeys(
    input=("ai.usage.inputTokens", "ai.usage.promptTokens", "gen_ai.usage.input_tokens"),
    output=("ai.usage.outputTokens", "ai.usage.completionTokens", "gen_ai.usage.output_tokens"),
    read=("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"),
    write=("ai.usage.inputTokenDetails.cacheWriteTokens",),
    total=("ai.usage.totalTokens",),
    reasoning=("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"),
)


def read(record: TelemetryRecord) -> Account | None:
    get = record.first
    if not as_text(get("ai.operationId")).endswith(_CALL_ENDINGS):
        return None
    account = genai.account_of(record)
    model, provider = name(get("ai.model.id")) or account.model, name(get("ai.model.provider")) or account.provider
    as_billed = provider_reply(as_object(dig(from_json(get("ai.response.providerMetadata")), "anthropic")))
    reply = replace(
        account.reply,
        usage=as_billed.usage if as_billed else usage_in(record, _USAGE),
        id=account.reply.id or reply_id(get("ai.response.id")),
        called=tuple(name(dig(call, "toolName")) for call in as_list(from_json(get("ai.response.toolCalls")))),
    )
    stated = map(as_object, as_list(from_json(get("ai.prompt.messages"))))
    messages = [converted for message in stated for converted in _messages(message)]
    # The markers of messages are kept, but one on the whole request is not.
    content = dialogue.rebuilt("vercel", messages, get("ai.prompt.tools"), for_claude=is_claude(model, provider))
    return replace(
        account,
        reply=reply,
        model=model,
        provider=provider,
        content=content,
        awaits_tool=stops_for_tool(get("ai.response.finishReason")),
        identity=Identity(client="vercel-ai"),
    )


def _messages(message: Object) -> list[Object]:
    role, parts = message.get("role"), message.get("content")
    if not isinstance(parts, list):
        return [{"role": role, "content": parts} | _marker(message)]
    results, content, calls = [], [], []
    for part in map(as_object, parts):
        if part.get("type") == "tool-result":
            results.append(dialogue.tool_result(part.get("toolCallId"), _output(part)) | _marker(part))
        elif part.get("type") == "tool-call":
            arguments = part.get("input", part.get("args"))
            calls.append(dialogue.tool_call(part.get("toolCallId"), part.get("toolName"), arguments) | _marker(part))
        else:
            content.append(_part(part) | _marker(part))
    if content or calls:
        results.append({"role": role, "content": content, "tool_calls": calls})
    if results:
        results[-1] |= _marker(message)
    return results


def _output(result: Object) -> Any:
    output = dig(result, "output", "value") if "output" in result else result.get("result")
    if dig(result, "output", "type") != "content":
        return output
    return [_part(part) if dig(part, "data") else part for part in as_list(output)]


def _part(part: Object) -> Object:
    if part.get("type") == "reasoning":
        return {"type": "thinking", "thinking": part.get("text")}
    if part.get("type") == "text":
        return dialogue.text(part.get("text"))
    return dialogue.attachment(part.get("data"), is_image=as_text(part.get("mediaType")).startswith("image"))


def _marker(holder: Any) -> Object:
    marker = dig(holder, "providerOptions", "anthropic", "cacheControl")
    return {"cache_control": marker} if marker else {}
