"""Reading JSON that nobody has promised to be well-shaped."""

import json
from typing import Any

import msgspec

from cachewatch.errors import OverLimit, Unparsed

MAX_DEPTH = 200
"""Far beyond any real schema, and far inside the interpreter's recursion limit."""
MAX_COUNT = 10**12
"""A larger token count is not a count, and would overflow what stores it."""

Object = dict[str, Any]
Slice = bytes | msgspec.Raw

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_TOO_DEEP = f"JSON nested deeper than {MAX_DEPTH} levels"


def load(raw: Slice | None) -> Any:
    if raw is None:
        return None
    data = bytes(raw)
    try:
        value = json.loads(data)
    except RecursionError:
        raise OverLimit(_TOO_DEEP) from None
    except ValueError:
        raise Unparsed("the body is not JSON") from None
    if len(data) > 2 * MAX_DEPTH and data.count(b"[") + data.count(b"{") > MAX_DEPTH:
        _check_depth(value)
    return value


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        children = (node.values() if isinstance(node, dict) else as_list(node) for node in level)
        level = [child for group in children for child in group if isinstance(child, dict | list)]
        if not level:
            return
    raise OverLimit(_TOO_DEEP)


def split_object(raw: Slice) -> dict[str, Slice]:
    """The members of an object, each still as bytes, so that a known one need not be parsed."""
    try:
        return dict(_OBJECT.decode(raw))
    except (ValueError, RecursionError):
        # msgspec refuses lone surrogates, which providers accept.
        value = load(raw)
    if not isinstance(value, dict):
        raise Unparsed("the body is not a JSON object")
    return {key: json.dumps(member).encode() for key, member in value.items()}


def split_array(raw: Slice) -> list[msgspec.Raw] | None:
    """The elements of an array as bytes, or None for any other value."""
    try:
        return _ARRAY.decode(raw)
    except (ValueError, RecursionError):
        value = load(raw)
    return [msgspec.Raw(json.dumps(element)) for element in value] if isinstance(value, list) else None


def compact(value: Any) -> str:
    """Keeps key order, which is part of a prompt, and drops spacing and escapes, which are not."""
    return _COMPACT.encode(value)


def as_object(value: Any) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def count(value: Any, *keys: str) -> int:
    """A token count; anything missing or absurd is 0."""
    number = dig(value, *keys)
    return int(number) if isinstance(number, (int, float)) and 0 < number < MAX_COUNT else 0


def without(value: Object, *keys: str) -> Object:
    return {key: member for key, member in value.items() if key not in keys}
