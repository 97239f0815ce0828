"""Rebuilds a request from the messages and tools that an emitter kept.

Formats hand over messages in the shape of Chat Completions. A request to Claude is then put into Anthropic's shape, so
that a finding names a place which exists in what was really sent.
"""

import json
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from cachewatch.apis.jsonish import Object, as_list, as_object, dig, without
from cachewatch.apis.prompt import Unrecorded
from cachewatch.telemetry.account import Content
from cachewatch.telemetry.values import from_json

SYSTEM_ROLES = ("system", "developer")
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_CACHE_SETTINGS = ("cache_control", "thinking", "tool_choice", "prompt_cache_key", "prompt_cache_retention")
_ECHOED = (
    *("model", "instructions", "tools", "tool_choice", "reasoning", "text", "prompt", "store"),
    *("previous_response_id", "conversation", "prompt_cache_key", "prompt_cache_retention"),
)
"""The members of a request that a reply of the Responses API repeats."""
_HIDDEN = (b'"__REDACTED__"', b'"redacted-by-litellm"', b"litellm_truncated", b'"[tool-result: ')
"""What emitters put in place of text that they withhold."""


def text(content: Any) -> Object:
    return {"type": "text", "text": content}


def attachment(data: Any, is_image: bool) -> Object:
    if is_image:
        return {"type": "image_url", "image_url": {"url": data}}
    return {"type": "file", "file": {"file_data": data}}


def tool_call(call_id: Any, tool: Any, arguments: Any) -> Object:
    return {"id": call_id, "type": "function", "function": {"name": tool, "arguments": arguments}}


def tool_result(call_id: Any, content: Any) -> Object:
    is_blocks = isinstance(content, list) and all(dig(block, "type") for block in content)
    if not is_blocks and not isinstance(content, str):
        content = json.dumps(content, ensure_ascii=False)
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def verbatim(api: str, request: Object) -> Content | None:
    body = _encoded(request)
    return Content("request", api, body, is_verbatim=True) if body else None


def echoed_by(response: Object, items: Any) -> Content | None:
    """OpenAI's Agents SDK keeps only the input of a request, and the reply has the rest."""
    if response.get("object") != "response" or not as_list(items):
        return None
    return verbatim("openai-responses", {key: response[key] for key in _ECHOED if key in response} | {"input": items})


def lifetime_of(blocks: Iterable[Any]) -> Object:
    """The settings that stand for the last cache point among blocks of Bedrock's, if that names a lifetime."""
    points = [point for block in blocks if (point := dig(block, "cachePoint"))]
    ttl = dig(points[-1], "ttl") if points else None
    return {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}


def rebuilt(
    layout: str,
    messages: list[Object],
    tools: Any,
    *,
    for_claude: bool,
    has_markers: bool = False,
    settings: Object | None = None,
) -> Content | None:
    """`tools` is None where the emitter kept none. `has_markers` says that it keeps every cache marker."""
    if not messages or _lacks_history(messages):
        return None
    unrecorded: set[Unrecorded] = set()
    if not has_markers:
        unrecorded.add("markers")
    if not isinstance(tools, list):
        unrecorded.add("tools")
    if messages[0].get("role") not in SYSTEM_ROLES:
        unrecorded.add("system")
    definitions = [as_object(from_json(tool)) for tool in as_list(tools)]
    if for_claude:
        api, request = "anthropic", _for_anthropic(messages, definitions)
    else:
        api, request = "openai-chat", {"tools": list(map(_chat_tool, definitions)), "messages": messages}
    kept = {key: value for key, value in (settings or {}).items() if key in _CACHE_SETTINGS and value}
    body = _encoded(kept | request)
    return Content(layout, api, body, frozenset(unrecorded)) if body else None


def _lacks_history(messages: list[Object]) -> bool:
    """The messages open with a tool's result, so the server holds its call and all before it."""
    roles = (message.get("role") for message in messages)
    return next((role for role in roles if role not in SYSTEM_ROLES), None) == "tool"


def _encoded(request: Object) -> bytes | None:
    """None if text was withheld, since equal placeholders would pass for equal prompts."""
    body = json.dumps(request, separators=(",", ":")).encode()
    return None if any(placeholder in body for placeholder in _HIDDEN) else body


def _marker(holder: Object) -> Object:
    return {"cache_control": holder["cache_control"]} if holder.get("cache_control") else {}


def _function(tool: Object, schema_key: str) -> Object | None:
    """None for a tool that the provider defines."""
    if tool.get("type") not in (None, "function", "custom"):
        return None
    spec = as_object(tool.get("function") or tool.get("toolSpec")) or without(tool, "type")
    schema = next((from_json(spec[key]) for key in _SCHEMA_KEYS if key in spec), None)
    return without(spec, *_SCHEMA_KEYS) | {schema_key: schema} | _marker(tool)


def _chat_tool(tool: Object) -> Object:
    function = _function(tool, "parameters")
    if function is None:
        return tool
    return {"type": "function", "function": without(function, "cache_control")} | _marker(function)


def _for_anthropic(messages: list[Object], tools: list[Object]) -> Object:
    opening = list(takewhile(lambda message: message.get("role") in SYSTEM_ROLES, messages))
    turns: list[Object] = []
    for message in messages[len(opening) :]:
        is_result = message.get("role") == "tool"
        role = "user" if is_result else message.get("role")
        if is_result and turns and turns[-1]["role"] == "user":
            turns[-1]["content"] += _blocks(message)
        else:
            turns.append({"role": role, "content": _blocks(message)})
    return {
        "tools": [_function(tool, "input_schema") or tool for tool in tools],
        "system": [block for message in opening for block in _blocks(message)],
        "messages": turns,
    }


def _blocks(message: Object) -> list[Object]:
    content = message.get("content")
    if message.get("role") == "tool":
        if isinstance(content, list):
            content = [_block(part) for part in content]
        blocks = [{"type": "tool_result", "tool_use_id": message.get("tool_call_id"), "content": content}]
        # A marker counts only at the top level.
        for part in as_list(content):
            blocks[0] |= _marker(as_object(part))
    elif isinstance(content, list):
        blocks = [_block(part) for part in content]
    else:
        blocks = [text(content)] if content else []
    # LangChain lists a call both in the content and beside it.
    present = {str(block.get("id")) for block in blocks if block.get("type") == "tool_use"}
    for call in map(as_object, as_list(message.get("tool_calls"))):
        if str(call.get("id")) not in present:
            blocks.append(_tool_use(call))
    if blocks:
        blocks[-1] = blocks[-1] | _marker(message)
    return blocks


def _block(part: Any) -> Object:
    if not isinstance(part, dict):
        return text(part)
    if part.get("type") == "image_url":
        url = dig(part, "image_url", "url") or part.get("image_url")
        return {"type": "image", "source": {"data": url}} | _marker(part)
    if part.get("type") == "file":
        return {"type": "document", "source": {"data": dig(part, "file", "file_data")}} | _marker(part)
    return part


def _tool_use(call: Object) -> Object:
    function = as_object(call.get("function"))
    arguments = from_json(function.get("arguments"))
    if arguments is None:
        arguments = function.get("arguments")
    return {"type": "tool_use", "id": call.get("id"), "name": function.get("name"), "input": arguments} | _marker(call)
