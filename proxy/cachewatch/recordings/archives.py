"""A JSON value as the rows that it holds: a HAR file's entries, an array's elements, or just itself."""

import json
import math
import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Any

import msgspec

from cachewatch.apis.jsonish import dig
from cachewatch.recordings import rows
from cachewatch.recordings.rows import BadRow

_STARTS_AS_HAR = re.compile(rb'\s*\{\s*"log"\s*:')


class _Log(msgspec.Struct):
    entries: list[msgspec.Raw]


class _Har(msgspec.Struct):
    log: _Log


_split = msgspec.json.Decoder(_Har | list[msgspec.Raw]).decode


@dataclass(frozen=True, slots=True)
class Archive:
    members: list[Any]
    """Values, or their bytes."""
    is_har: bool

    def member(self, index: int) -> Any:
        member = self.members[index]
        return json.loads(bytes(member)) if isinstance(member, msgspec.Raw) else member

    def order(self) -> list[int]:
        """Browsers export in the order of their list, which may be sorted by anything."""
        indexes = list(range(len(self.members)))
        return sorted(indexes, key=self._start) if self.is_har else indexes

    def _start(self, index: int) -> float:
        """An entry whose time is missing or bad comes last. Reading it reports that."""
        try:
            return rows.parse_time(dig(self.member(index), "startedDateTime")) or math.inf
        except (BadRow, ValueError, RecursionError):
            return math.inf


def of(value: Any) -> Archive:
    entries = dig(value, "log", "entries")
    if isinstance(entries, list):
        return Archive(entries, is_har=True)
    is_array = isinstance(value, list) and value and isinstance(value[0], dict)
    return Archive(value if is_array else [value], is_har=False)


def split(content: bytes | bytearray) -> Archive | None:
    """Parses no member and copies none. None if it is no HAR file and no array."""
    view = memoryview(content)[len(BOM_UTF8) if content.startswith(BOM_UTF8) else 0 :]
    try:
        document = _split(view)
    except (ValueError, RecursionError) as error:
        if _STARTS_AS_HAR.match(view):
            return of(BadRow(f"a HAR file of this size must be whole and valid: {error}"))
        return None
    if isinstance(document, _Har):
        return Archive(document.log.entries, is_har=True)
    return Archive(document, is_har=False)
