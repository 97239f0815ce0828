"""Bedrock Converse. Blocks are keyed unions, and a cache marker is a list element of its own."""

from typing import Any

from cachewatch.apis import parts
from cachewatch.apis.blocks import Breakpoint, Role, text_part
from cachewatch.apis.charges import with_stated_cost
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import Prompt, parameters, unless_default
from cachewatch.apis.reply import Events, Reply, Usage
from cachewatch.apis.request import RequestBody
from cachewatch.text import name

_READ_FIELDS = ("cacheReadInputTokens", "cacheReadInputTokenCount")
_WRITE_FIELDS = ("cacheWriteInputTokens", "cacheWriteInputTokenCount")


def read_prompt(request: RequestBody) -> Prompt:
    request.add("toolConfig", tools)
    request.add("system", _system)
    request.add_history("messages", _message)
    extra = request.get("additionalModelRequestFields")
    choice = dig(request.get("toolConfig"), "toolChoice")
    return Prompt(
        request.slots,
        forces_tool=not {"any", "tool"}.isdisjoint(as_object(choice)),
        parameters=parameters(
            {
                "toolConfig.toolChoice": unless_default(choice, {"auto": {}}),
                "additionalModelRequestFields.thinking": unless_default(dig(extra, "thinking"), {"type": "disabled"}),
                "additionalModelRequestFields.output_config": dig(extra, "output_config"),
                "outputConfig": request.get("outputConfig"),
                "additionalModelRequestFields.anthropic_beta": dig(extra, "anthropic_beta"),
            },
        ),
    )


def tools(config: Any) -> Parts:
    for index, tool in enumerate(map(as_object, as_list(dig(config, "tools")))):
        if "toolSpec" in tool:
            yield parts.definition(as_object(tool["toolSpec"]), f".tools[{index}].toolSpec")
        elif "cachePoint" not in tool:
            yield parts.builtin(tool, f".tools[{index}]", dig(tool, "systemTool", "name"))
        yield from _cache_point(tool)


def _cache_point(block: Object) -> Parts:
    if "cachePoint" in block:
        yield Breakpoint(parts.lifetime(dig(block, "cachePoint", "ttl")))


def _system(value: Any) -> Parts:
    return _blocks("system", value, "")


def _message(value: Any) -> Parts:
    return _blocks(parts.role_of(as_object(value)), dig(value, "content"), ".content")


def _blocks(role: Role, content: Any, path: str) -> Parts:
    for index, block in enumerate(map(as_object, as_list(content))):
        for key, member in block.items():
            if key != "cachePoint" and member is not None:
                yield from _member(role, key, member, f"{path}[{index}]")
        yield from _cache_point(block)


def _member(role: Role, key: str, value: Any, block_path: str) -> Parts:
    member, path = as_object(value), f"{block_path}.{key}"
    if key == "text":
        yield text_part(role, as_text(value), path)
    elif key == "toolUse":
        yield parts.call(member.get("name"), member.get("toolUseId"), member.get("input"), f"{path}.input")
    elif key == "toolResult":
        content = member.get("content") or [{"text": ""}]
        yield from parts.as_results(_blocks(role, content, f"{path}.content"), member.get("toolUseId"))
    elif key == "reasoningContent":
        signature = dig(member, "reasoningText", "signature") or member.get("redactedContent")
        yield parts.thinking(dig(member, "reasoningText", "text"), signature, path)
    elif key == "document" and dig(member, "source", "text"):
        yield parts.document(role, member["source"]["text"], f"{path}.source.text")
    elif key in ("image", "document", "video", "audio"):
        yield parts.attachment(role, key, dig(member, "source", "bytes") or member.get("source"), path)
    else:
        yield parts.unknown(role, value, path if key == "json" else block_path)


def read_reply(events: Events) -> Reply:
    usage: Object = {}
    called = []
    failed, tier = False, ""
    for event in events.mentioning(b'"inputTokens"', b'"toolUse"', b'"error"'):
        summary = as_object(event.get("metadata")) or event
        usage = as_object(summary.get("usage")) or usage
        tier = as_text(dig(summary, "serviceTier", "type")) or tier
        failed |= bool(event.get("error"))
        blocks = [*as_list(dig(event, "output", "message", "content")), dig(event, "contentBlockStart", "start")]
        called += [name(dig(block, "toolUse", "name")) for block in blocks]
    return Reply(
        read_usage(usage, "inputTokens", "outputTokens") if "inputTokens" in usage else None,
        failed=failed,
        called=tuple(filter(None, called)),
        price_context={"service_tier": tier},
    )


def read_usage(usage: Object, input_key: str, output_key: str) -> Usage:
    read, write = (max(count(usage, key) for key in keys) for keys in (_READ_FIELDS, _WRITE_FIELDS))
    split = as_list(usage.get("cacheDetails"))
    counted = Usage(
        count(usage, input_key) + read + write,
        read,
        write,
        count(usage, output_key),
        cache_write_long=sum(count(entry, "inputTokens") for entry in split if dig(entry, "ttl") == "1h")
        if split
        else None,
        reports_cache=any(key in usage for key in _READ_FIELDS),
        cache_was_added=True,
    )
    return with_stated_cost(counted, usage)
