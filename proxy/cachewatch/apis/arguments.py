"""The arguments of a reply's calls, in any API's shape. Good enough to recognise them when they are quoted."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from cachewatch.apis.jsonish import compact
from cachewatch.apis.reply import Events

MAX_EVENTS = 500
"""A call that writes a file can take thousands, and the start of its arguments is enough."""
_MAX_DEPTH = 8
_KEYS = ("partial_json", "arguments", "input", "args")


def arguments_in(events: Events) -> str:
    mentioning = events.mentioning(*(f'"{key}"'.encode() for key in _KEYS))
    return "".join(piece for event in islice(mentioning, MAX_EVENTS) for piece in _arguments(event, _MAX_DEPTH))


def _arguments(value: Any, depth: int) -> Iterator[str]:
    if depth and isinstance(value, list):
        for element in value:
            yield from _arguments(element, depth - 1)
    elif depth and isinstance(value, dict):
        for key, member in value.items():
            if key in _KEYS:
                yield member if isinstance(member, str) else compact(member)
            elif key != "tools":
                yield from _arguments(member, depth - 1)
