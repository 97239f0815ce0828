"""What Chat Completions and Responses spell alike: tools, content parts and cache options."""

from typing import Any

from cachewatch.apis import parts
from cachewatch.apis.blocks import Role, text_part
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import unless_default
from cachewatch.apis.request import RequestBody

_IN_MEMORY_LIFETIME_S = 300.0
_MEDIA_HINTS = ("image", "audio", "video", "file", "document", "screenshot")
_MEDIA_KEYS = ("image_url", "input_audio", "file", "video_url", "audio_url", "document_url", "file_url")


def tools(value: Any, path: str = "", namespace: str = "") -> Parts:
    for index, tool in enumerate(map(as_object, as_list(value))):
        at = f"{path}[{index}]"
        kind = as_text(tool.get("type")) or "function"
        if kind == "namespace":
            yield from tools(tool.get("tools"), f"{at}.tools", as_text(tool.get("name")))
        elif kind not in ("function", "custom"):
            yield parts.builtin(tool, at, kind)
        elif not tool.get("defer_loading"):
            wrapped = as_object(tool.get(kind))
            spec = wrapped or tool
            yield parts.definition(spec, f"{at}.{kind}" if wrapped else at, qualified(namespace, spec.get("name")))
        yield from parts.markers(tool)


def qualified(namespace: Any, tool: Any) -> str:
    """Codex puts each MCP server in a namespace. Other namespaces are no part of a tool's name."""
    prefix = as_text(namespace)
    return f"{prefix.removesuffix('__')}__{as_text(tool)}" if prefix.startswith("mcp__") else as_text(tool)


def content(role: Role, value: Any, path: str) -> Parts:
    if isinstance(value, str):
        if value:
            yield text_part(role, value, path)
    elif isinstance(value, list):
        for index, part in enumerate(value):
            yield from _part(role, part, f"{path}[{index}]")
            yield from parts.markers(as_object(part))
    elif value is not None:
        yield from _part(role, value, path)


def tool_output(call_id: Any, value: Any, path: str) -> Parts:
    if value:
        yield from parts.as_results(content("user", value, path), call_id)
    else:
        yield parts.result(call_id, "", path)


def _part(role: Role, value: Any, path: str) -> Parts:
    part = as_object(value)
    kind = as_text(part.get("type"))
    if isinstance(part.get("text"), str):
        yield from content(role, part["text"], f"{path}.text")
    elif kind == "thinking":
        yield parts.thinking(parts.as_json_text(part.get("thinking")), part.get("signature"), path)
    elif any(hint in kind for hint in _MEDIA_HINTS):
        holder = next((part[key] for key in _MEDIA_KEYS if part.get(key)), part)
        data = dig(holder, "url") or dig(holder, "data") or dig(holder, "file_data") or holder
        low_detail = "low" in (dig(holder, "detail"), part.get("detail"))
        yield parts.attachment(role, kind.replace("screenshot", "image"), data, path, low_detail=low_detail)
    else:
        yield parts.unknown(role, value, path)


def only_marked(request: RequestBody) -> bool:
    return bool(dig(request.get("prompt_cache_options"), "mode") == "explicit")


def lifetime_s(request: RequestBody) -> float | None:
    if request.get("prompt_cache_retention") in ("in_memory", "in-memory"):
        return _IN_MEMORY_LIFETIME_S
    return parts.lifetime(dig(request.get("prompt_cache_options"), "ttl")) or None


def shared_parameters(request: RequestBody) -> Object:
    return {
        "parallel_tool_calls": unless_default(request.get("parallel_tool_calls"), True),
        "service_tier": unless_default(request.get("service_tier"), "auto", "default"),
    }


def tool_choice(request: RequestBody) -> Any:
    """`allowed_tools` exists to narrow the tools without touching the cache."""
    choice = request.get("tool_choice")
    return None if choice == "auto" or dig(choice, "type") == "allowed_tools" else choice
