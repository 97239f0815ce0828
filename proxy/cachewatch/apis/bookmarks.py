"""Lets a body that repeats an earlier body's history skip those bytes, without even scanning them as JSON.

A *bookmark* stands for the settled start of a history. It is kept with its conversation, and filed under the digest of
the last whole page of the bytes that it covers. A later body looks for one under each of its own pages, the last
first. A page only nominates: the digest of all the bytes decides.
"""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from xxhash import xxh3_64_intdigest

from cachewatch.apis.prompt import Slot
from cachewatch.records import Record

PAGE_BYTES = 8192
"""A shorter history is scanned faster than it is bookmarked."""
MAX_PROBED_PAGES = 256
"""How far from the end of a body the settled history may end. Some clients put their tools behind it."""
SENTINEL = b'"%s"' % secrets.token_hex(8).encode()
"""Stands in for the skipped elements. Finding it at the start of the array proves that the cut was sound."""


class Bookmark(Record, frozen=True):
    """It covers the first `elements` elements of the history, and the comma after them."""

    size_bytes: int
    digest: int
    page: int
    reader: str
    """The module that parsed it. One path can carry several formats."""
    elements: int
    opens_prompt: bool
    slots: list[Slot]


FindBookmarks = Callable[[Iterable[int]], Iterable[Bookmark]]
"""By the digests of pages."""


class HistoryBytes:
    """A body from the first element of its history on. The head before it may change its length."""

    def __init__(self, body: bytes, member: str) -> None:
        found = _start_of(member).search(body)
        self.start = found.end() if found else len(body)
        self._body = body
        self._view = memoryview(body)[self.start :]

    def bookmark(self, find: FindBookmarks) -> Bookmark | None:
        return next((mark for mark in find(self._pages()) if self.digest(mark.size_bytes) == mark.digest), None)

    def abridged(self, mark: Bookmark) -> bytes:
        return b"".join((self._body[: self.start], SENTINEL, b",", self._view[mark.size_bytes :]))

    def digest(self, size_bytes: int) -> int:
        return xxh3_64_intdigest(self._view[:size_bytes])

    def last_page(self, size_bytes: int) -> int:
        end = size_bytes - size_bytes % PAGE_BYTES
        return xxh3_64_intdigest(self._view[end - PAGE_BYTES : end], seed=end)

    def _pages(self) -> Iterator[int]:
        ends = range(PAGE_BYTES, len(self._view) + 1, PAGE_BYTES)
        return map(self.last_page, reversed(ends[-MAX_PROBED_PAGES:]))


@cache
def _start_of(member: str) -> re.Pattern[bytes]:
    return re.compile(rb'"%b"\s*:\s*\[' % member.encode())
