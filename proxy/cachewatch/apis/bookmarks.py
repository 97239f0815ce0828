"""Lets a body that repeats an earlier body's history skip those bytes, without even scanning them as JSON."""

import secrets
from collections import deque
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from cachewatch.apis.items import Parse
from cachewatch.apis.prompt import Slot

MAX_BOOKMARKS = 64
MIN_BYTES = 16_384
"""A shorter history is scanned faster than it is bookmarked."""
SENTINEL = b'"%s"' % secrets.token_hex(8).encode()
"""Stands in for the skipped elements. Finding it at the start of the array proves that the cut was sound."""

_TAIL_BYTES = 48


class Bookmark(NamedTuple):
    """body[start:cut] is the first `elements` elements of the history, and the comma after them."""

    start: int
    cut: int
    tail: bytes
    digest: int
    key: str
    parse: Parse
    elements: int
    slots: list[Slot]
    opens_prompt: bool
    size_bytes: int

    def abridge(self, body: bytes) -> bytes:
        return b"".join((body[: self.start], SENTINEL, b",", body[self.cut :]))


def fingerprint(body: bytes, start: int, cut: int) -> tuple[bytes, int]:
    return body[cut - _TAIL_BYTES : cut], xxh3_64_intdigest(memoryview(body)[start:cut])


class Bookmarks:
    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._marks: deque[Bookmark] = deque()

    def take(self, body: bytes) -> Bookmark | None:
        """The tail rules out nearly all other conversations before anything is hashed."""
        for index, mark in enumerate(self._marks):
            if body.endswith(mark.tail, 0, mark.cut) and fingerprint(body, mark.start, mark.cut)[1] == mark.digest:
                del self._marks[index]
                return mark
        return None

    def add(self, mark: Bookmark) -> None:
        if mark.cut - mark.start < MIN_BYTES or mark.size_bytes > self._limit_bytes:
            return
        self._marks.appendleft(mark)
        while len(self._marks) > MAX_BOOKMARKS or sum(mark.size_bytes for mark in self._marks) > self._limit_bytes:
            self._marks.pop()
