"""A JSON value as the rows that it holds: a HAR file's entries, an array's elements, or just itself."""

import math
import re
from codecs import BOM_UTF8
from dataclasses import dataclass
from typing import Any

import msgspec

from cachewatch.apis.jsonish import dig
from cachewatch.apis.registry import find_api, find_fetch
from cachewatch.recordings import rows
from cachewatch.recordings.rows import BadRow

LARGE_ENTRY_BYTES = 2**20
MAX_PARSED_WHOLE_BYTES = 32 * 2**20
"""Up to here, a HAR file that the strict parser refuses is left to the lenient one, which needs far more memory."""
_STARTS_AS_HAR = re.compile(rb'\s*\{\s*"log"\s*:')


class _Log(msgspec.Struct):
    entries: list[msgspec.Raw]


class _Har(msgspec.Struct):
    log: _Log


class _Address(msgspec.Struct):
    url: str = ""
    method: str = ""


class _Outline(msgspec.Struct, rename="camel"):
    """What is read of an entry without building its bodies."""

    started_date_time: Any = None
    request: _Address = msgspec.field(default_factory=_Address)


_outline = msgspec.json.Decoder(_Outline).decode
_split = msgspec.json.Decoder(_Har | list[msgspec.Raw]).decode


@dataclass(frozen=True, slots=True)
class Archive:
    members: list[Any]
    """Values, or their bytes."""
    is_har: bool

    def member(self, index: int) -> Any:
        member = self.members[index]
        if not isinstance(member, msgspec.Raw):
            return member
        if self.is_har and len(member) > LARGE_ENTRY_BYTES:
            outline = _outline(member)
            url = outline.request.url.partition("?")[0]
            if find_api(url) is None and find_fetch(outline.request.method, url) is None:
                return msgspec.to_builtins(outline)  # A download, say. Its body would be ignored anyway.
        return msgspec.json.decode(member)

    def order(self) -> list[int]:
        """Browsers export in the order of their list, which may be sorted by anything."""
        indexes = list(range(len(self.members)))
        return sorted(indexes, key=self._start) if self.is_har else indexes

    def _start(self, index: int) -> float:
        """An entry whose time is missing or bad comes last. Reading it reports that."""
        try:
            member = self.members[index]
            is_raw = isinstance(member, msgspec.Raw)
            start = _outline(member).started_date_time if is_raw else dig(member, "startedDateTime")
            return rows.parse_time(start) or math.inf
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
        if len(view) > MAX_PARSED_WHOLE_BYTES and _STARTS_AS_HAR.match(view):
            return of(BadRow(f"a HAR file of this size must be whole and valid: {error}"))
        return None
    if isinstance(document, _Har):
        return Archive(document.log.entries, is_har=True)
    return Archive(document, is_har=False)
