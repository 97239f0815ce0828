"""Small builders for what several APIs spell alike."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from cachewatch.apis import media
from cachewatch.apis.blocks import DEFAULT_LIFETIME, Breakpoint, Part, Role
from cachewatch.apis.jsonish import Object, as_text, compact, dig, without
from cachewatch.text import name

Parts = Iterator[Part | Breakpoint]

MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant", "model": "assistant"}
_LIFETIME = re.compile(r"([0-9]{1,6})([smh])")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def role_of(message: Object) -> Role:
    return _ROLES.get(as_text(message.get("role")), "user")


def lifetime(ttl: Any) -> float:
    match = _LIFETIME.fullmatch(as_text(ttl))
    return float(int(match[1]) * _SECONDS[match[2]]) if match else DEFAULT_LIFETIME


def markers(value: Object) -> Parts:
    """Looks at the top level only: deeper down, `cache_control` is just a name that a schema may use."""
    for key in MARKER_KEYS:
        if value.get(key):
            yield Breakpoint(lifetime(dig(value, key, "ttl")))


def as_json_text(value: Any) -> str:
    return value if isinstance(value, str) else compact(value)


def definition(tool: Object, path: str, label: str = "") -> Part:
    return Part("definition", "system", compact(without(tool, *MARKER_KEYS)), path, name(label or tool.get("name")))


def builtin(tool: Object, path: str, label: Any) -> Part:
    return Part("builtin", "system", compact(without(tool, *MARKER_KEYS)), path, name(label))


def call(tool: Any, call_id: Any, arguments: Any, path: str, signature: Any = "") -> Part:
    return Part("call", "assistant", as_json_text(arguments), path, name(tool), as_text(call_id), as_text(signature))


def result(call_id: Any, content: Any, path: str, tool: Any = "") -> Part:
    return Part("result", "user", as_json_text("" if content is None else content), path, name(tool), as_text(call_id))


def thinking(text: Any, signature: Any, path: str) -> Part:
    return Part("thinking", "assistant", as_text(text), path, opaque=as_text(signature))


def attachment(role: Role, hint: str, data: Any, path: str, call_id: Any = "", low_detail: bool = False) -> Part:
    source = as_json_text(data)
    found = media.inspect(media.kind_of(hint), source, low_detail)
    return Part("media", role, "", path, call_id=as_text(call_id), opaque=source, media=found)


def unknown(role: Role, value: Any, path: str) -> Part:
    """Counted and compared as its JSON, so that a new kind of block never fails an audit."""
    return Part("other", role, compact(without(value, *MARKER_KEYS) if isinstance(value, dict) else value), path)


def document(role: Role, content: Any, path: str) -> Part:
    return Part("document", role, as_json_text(content), path)


def as_results(content: Parts, call_id: Any) -> Parts:
    """Recasts the content of a tool's answer, so that a string and a lone text block are the same."""
    for part in content:
        if isinstance(part, Breakpoint):
            yield part
        elif part.media:
            yield replace(part, call_id=as_text(call_id))
        else:
            yield result(call_id, part.text, part.path)
