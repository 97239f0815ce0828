"""Anthropic Messages, also as Vertex and Bedrock invoke carry it."""

from typing import Any

from msgspec.structs import replace

from cachewatch.apis import parts
from cachewatch.apis.anthropic_usage import fallback_model, read_usage, unless_refused_for_free
from cachewatch.apis.blocks import Part, Role, text_part
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig, without
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import Prompt, parameters, unless_default
from cachewatch.apis.reply import Events, Reply
from cachewatch.apis.request import RequestBody
from cachewatch.records import ProviderDiagnosis
from cachewatch.text import name

_PROBE_MAX_CHARS = 16


def read_prompt(request: RequestBody) -> Prompt:
    request.add("tools", tools)
    request.add("system", _system)
    request.add_history("messages", _message)
    slots, get = request.slots, request.get
    output, thinking, automatic = get("output_config"), as_object(get("thinking")), get("cache_control")
    choice, schema = get("tool_choice"), dig(output, "format") or get("output_format")
    edits = as_list(dig(get("context_management"), "edits"))
    betas = sorted({beta.strip() for beta in request.headers.get("anthropic-beta", "").split(",")} - {""})
    return Prompt(
        slots,
        model=name(get("model")),
        parameters=parameters(
            {
                "tool_choice": unless_default(choice, {"type": "auto"}),
                "thinking": unless_default(
                    [thinking.get("type"), thinking.get("budget_tokens")], [None, None], ["disabled", None]
                ),
                "output_config.effort": dig(output, "effort"),
                "output_config.format": schema,
                "speed": unless_default(get("speed"), "standard"),
                "anthropic-beta": betas or None,
                "context_management": edits or None,
            },
        ),
        automatic_breakpoint_s=parts.lifetime(dig(automatic, "ttl")) if automatic else None,
        forces_tool=dig(choice, "type") in ("any", "tool"),
        schema=request.schema(schema),
        continues=as_text(dig(get("thread"), "previous_message_id")),
        has_unseen=bool(get("mcp_servers")),
        keeps_thinking=True if any(dig(edit, "keep") == "all" for edit in edits) else None,
        server_keeps_reply="thread" in request.members,
        is_probe=get("max_tokens") == 1 and len(slots) == 1 and 0 < slots[0].block.chars < _PROBE_MAX_CHARS,
    )


def tools(value: Any) -> Parts:
    for index, tool in enumerate(map(as_object, as_list(value))):
        if not tool.get("defer_loading"):
            if tool.get("type") in (None, "custom"):
                yield parts.definition(tool, f"[{index}]")
            else:
                yield parts.builtin(tool, f"[{index}]", tool.get("name") or tool.get("type"))
        yield from parts.markers(tool)


def _system(value: Any) -> Parts:
    return _content("system", value, "")


def _message(value: Any) -> Parts:
    if isinstance(value, dict):
        content = _content(parts.role_of(value), value.get("content"), ".content")
        if value.get("clear_at") == "next_user_message":
            content = (replace(part, form="turn_scoped") if isinstance(part, Part) else part for part in content)
        yield from content
    elif value is not None:
        yield parts.unknown("user", value, "")


def _content(role: Role, content: Any, path: str) -> Parts:
    if isinstance(content, str):
        yield text_part(role, content, path)
    elif isinstance(content, list):
        for index, block in enumerate(content):
            yield from _block(role, block, f"{path}[{index}]")
            yield from parts.markers(as_object(block))
    elif content is not None:
        yield parts.unknown(role, content, path)


def _block(role: Role, value: Any, path: str) -> Parts:
    block = as_object(value)
    kind, source = as_text(block.get("type")), as_object(block.get("source"))
    if kind == "text":
        yield text_part(role, as_text(block.get("text")), f"{path}.text")
    elif kind.endswith("tool_use"):
        yield parts.call(block.get("name"), block.get("id"), block.get("input"), f"{path}.input")
    elif kind == "tool_result":
        yield from _result(block, f"{path}.content")
    elif kind.endswith("_tool_result"):
        result = parts.result(block.get("tool_use_id"), block.get("content"), f"{path}.content")
        yield replace(result, by_provider=True)
    elif kind in ("thinking", "redacted_thinking"):
        yield parts.thinking(block.get("thinking"), block.get("signature") or block.get("data"), path)
    elif kind == "document" and source.get("type") in ("text", "content"):
        yield parts.document(role, source.get("data") or source.get("content"), f"{path}.source")
    elif kind == "search_result":
        yield parts.document(role, without(block, *parts.MARKER_KEYS), path)
    elif kind in ("image", "document"):
        yield parts.attachment(role, kind, source.get("data") or source, path)
    elif kind == "compaction":
        yield Part("summary", role, as_text(block.get("content")), f"{path}.content")
    else:
        yield parts.unknown(role, value, path)


def _result(block: Object, path: str) -> Parts:
    yield from parts.as_results(_content("user", block.get("content") or "", path), block.get("tool_use_id"))


def read_reply(events: Events) -> Reply:
    message: Object = {}
    usage: Object = {}
    blocks: list[Any] = []
    failed = False
    for event in events.mentioning(b'"usage"', b'tool_use"', b'"compaction"', b'"fallback"', b'"error"'):
        failed |= bool(event.get("error"))
        latest = as_object(event.get("message")) or event
        # Streamed usage is cumulative: a later value replaces an earlier one.
        usage |= {key: value for key, value in as_object(latest.get("usage")).items() if value is not None}
        message |= {key: value for key, value in latest.items() if value is not None}
        blocks += [*as_list(latest.get("content")), event.get("content_block")]
    calls = [block for block in map(as_object, blocks) if as_text(block.get("type")).endswith("tool_use")]
    ran_server_tools = any(block["type"] != "tool_use" for block in calls)
    handovers = [block for block in blocks if dig(block, "type") == "fallback"]
    reason = dig(message, "diagnostics", "cache_miss_reason")
    edits = as_list(dig(message, "context_management", "applied_edits"))
    transformations = as_list(message.get("input_transformations"))
    fallback = fallback_model(usage, handovers)
    counted = read_usage(usage, ran_server_tools, handovers) if "input_tokens" in usage else None
    return Reply(
        counted and unless_refused_for_free(counted, as_object(message.get("delta")) or message),
        model=fallback or name(message.get("model")),
        is_fallback=bool(fallback),
        id=as_text(message.get("id")),
        failed=failed,
        called=tuple(name(block.get("name")) for block in calls),
        price_context={key: as_text(usage.get(key)) for key in ("speed", "inference_geo", "service_tier")},
        diagnosis=ProviderDiagnosis(name(dig(reason, "type")), count(reason, "cache_missed_input_tokens") or None)
        if dig(reason, "type")
        else None,
        cleared_tokens=sum(count(edit, "cleared_input_tokens") for edit in edits),
        dropped_thinking=any(dig(change, "type") == "thinking_dropped" for change in transformations),
        holds_summary=any(dig(block, "type") == "compaction" for block in blocks),
    )
