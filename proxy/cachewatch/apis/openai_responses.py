"""OpenAI Responses, over HTTP or as WebSocket frames."""

import json
from typing import Any

from cachewatch.apis import openai_common as common
from cachewatch.apis import parts
from cachewatch.apis.blocks import Part
from cachewatch.apis.charges import with_stated_cost
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig, without
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import Prompt, parameters, unless_default
from cachewatch.apis.reply import Events, Reply, Usage, progress_of
from cachewatch.apis.request import RequestBody
from cachewatch.records import ProviderDiagnosis
from cachewatch.text import name, printable

_BOOKKEEPING = ("id", "status", "internal_chat_message_metadata_passthrough")
"""Fields of an item that clients change freely and the model never sees."""
_SERVER_CALLS = tuple(
    f"{tool}_call" for tool in ("web_search", "x_search", "file_search", "code_interpreter", "image_generation", "mcp")
)
_REASONING_ID = "rs_"
_KEEPS_THINKING = {"all_turns": True, "current_turn": False}


def read_prompt(request: RequestBody) -> Prompt:
    request.add("tools", common.tools)
    request.add("instructions", _instructions)
    request.add_history("input", _item)
    get = request.get
    text, reasoning, conversation = get("text"), get("reasoning"), get("conversation")
    thread = as_text(conversation) or as_text(dig(conversation, "id"))
    return Prompt(
        request.slots,
        model=name(get("model")),
        parameters=parameters(
            {
                **common.shared_parameters(request),
                "text.format": unless_default(dig(text, "format"), {"type": "text"}),
                "text.verbosity": unless_default(dig(text, "verbosity"), "medium"),
                "reasoning.effort": dig(reasoning, "effort"),
                "image.context_compression": dig(get("image"), "context_compression"),
                "tool_choice": common.tool_choice(request),
                "prompt": get("prompt"),
            },
        ),
        schema=request.schema(dig(text, "format", "schema")),
        only_marked=common.only_marked(request),
        lifetime_s=common.lifetime_s(request),
        cache_key=as_text(get("prompt_cache_key")),
        continues=printable(as_text(get("previous_response_id")) or thread),
        server_thread=thread,
        has_unseen=bool(get("prompt")),
        keeps_thinking=_KEEPS_THINKING.get(as_text(dig(reasoning, "context"))),
        is_warm_up=get("generate") is False,
        # A WebSocket keeps its latest reply even when nothing is stored.
        server_keeps_reply=get("store") is not False or get("type") == "response.create",
        in_background=get("background") is True,
    )


def _instructions(value: Any) -> Parts:
    return common.content("system", value, "")


def output_items(value: Any) -> Parts:
    for item in as_list(value):
        yield from _item(item)


def _item(value: Any) -> Parts:
    if not isinstance(value, dict):
        yield from common.content("user", value, "")
        return
    kind = as_text(value.get("type")) or "message"
    if kind == "message" and "content" in value:
        yield from common.content(parts.role_of(value), value["content"], ".content")
    elif kind == "additional_tools":
        yield from common.tools(value.get("tools"), ".tools")
    elif kind == "reasoning":
        text = "\n".join(as_text(dig(part, "text")) for part in as_list(value.get("content")))
        yield parts.thinking(text, value.get("encrypted_content") or value.get("id"), "")
    elif kind == "compaction":
        yield Part("summary", "assistant", "", "", opaque=as_text(value.get("encrypted_content")))
    elif kind == "item_reference" and as_text(value.get("id")).startswith(_REASONING_ID):
        yield parts.thinking("", value["id"], "")
    elif kind == "item_reference":
        yield Part("reference", "assistant", "", "", opaque=as_text(value.get("id")))
    elif kind.endswith("_output"):
        content = "tools" if "tools" in value else "output"
        yield from common.tool_output(value.get("call_id"), value.get(content), f".{content}")
    elif kind.endswith("_call"):
        field = next((key for key in ("arguments", "input") if key in value and kind not in _SERVER_CALLS), None)
        arguments = value[field] if field else without(value, "call_id", "result", *_BOOKKEEPING)
        yield parts.call(_tool_name(value), value.get("call_id"), arguments, f".{field}" if field else "")
    else:
        yield parts.unknown("user", without(value, *_BOOKKEEPING), "")
    yield from parts.markers(value)


def _tool_name(item: Object) -> str:
    return common.qualified(item.get("namespace"), item.get("name")) or as_text(item.get("type")).removesuffix("_call")


def read_reply(events: Events) -> Reply:
    response: Object = {}
    usage: Object = {}
    streamed_items = []
    failed = False
    for event in events.mentioning(b'"input_tokens"', b'"status"', b'"response.output_item.done"', b'"error"'):
        if "item" in event:
            if event.get("type") != "response.output_item.added":
                streamed_items.append(event["item"])
            continue
        latest = as_object(event.get("response")) or event
        failed |= event.get("type") == "error" or bool(latest.get("error"))
        usage = as_object(latest.get("usage")) or usage
        response |= latest
    items = [as_object(item) for item in as_list(response.get("output")) or streamed_items]
    kinds = [as_text(item.get("type")) for item in items]
    diagnosis = as_object(response.get("prompt_cache_diagnostics"))
    reason = name(diagnosis.get("reason") or diagnosis.get("type"))
    return Reply(
        _usage(usage, kinds) if "input_tokens" in usage else None,
        model=name(response.get("model")),
        id=as_text(response.get("id")),
        failed=failed,
        called=tuple(name(_tool_name(item)) for item, kind in zip(items, kinds, strict=True) if kind.endswith("_call")),
        price_context={"service_tier": as_text(response.get("service_tier"))},
        diagnosis=ProviderDiagnosis(reason, count(diagnosis, "cache_missed_tokens") or None) if reason else None,
        output=json.dumps(items).encode(),
        progress=progress_of(response.get("status")),
    )


def _usage(usage: Object, kinds: list[str]) -> Usage:
    details = as_object(usage.get("input_tokens_details"))
    split = details.get("cache_write_tokens_details")
    counted = Usage(
        count(usage, "input_tokens"),
        count(details, "cached_tokens"),
        count(details, "cache_write_tokens"),
        count(usage, "output_tokens"),
        cache_write_long=count(split, "ttl_12h_tokens") if split else None,
        reports_cache=details.get("cached_tokens") is not None,
        reasoning=count(usage, "output_tokens_details", "reasoning_tokens"),
        summed=any(kind in _SERVER_CALLS for kind in kinds) or count(usage, "num_server_side_tools_used") > 0,
        units={"web_searches": kinds.count("web_search_call"), "storage_searches": kinds.count("file_search_call")},
    )
    return with_stated_cost(counted, usage)
