"""The body of one request, from which an API module collects slots in cache order. Only what is new is parsed."""

from contextlib import suppress
from typing import Any

from cachewatch.apis import bookmarks
from cachewatch.apis.blocks import Block, BlockPool, Part
from cachewatch.apis.bookmarks import SENTINEL, Bookmark, Bookmarks
from cachewatch.apis.items import Item, ItemCache, Parse, check_length
from cachewatch.apis.jsonish import Slice, compact, dig, load, split_array, split_object
from cachewatch.apis.prompt import Slot
from cachewatch.errors import Unparsed

UNSETTLED_MESSAGES = 2
"""Clients move their markers off the last two messages, so the bytes of those change next round."""


class ParseMemory:
    """What one request leaves for the next. It refers to blocks of `limit_bytes` at most."""

    def __init__(self, limit_bytes: int = 0) -> None:
        self.pool = BlockPool()
        self.items = ItemCache(self.pool, limit_bytes // 2)
        self.bookmarks = Bookmarks(limit_bytes // 2)


class RequestBody:
    def __init__(self, body: bytes, headers: dict[str, str], path: str, memory: ParseMemory) -> None:
        self.body = body
        self.headers = headers
        self.path = path
        self.slots: list[Slot] = []
        self._memory = memory
        self._opens_prompt = True
        self._mark = memory.bookmarks.take(body)
        self.members = self._abridged_members() or split_object(body)

    def _abridged_members(self) -> dict[str, Slice] | None:
        if self._mark:
            with suppress(Unparsed):
                members = split_object(self._mark.abridge(self.body))
                if bytes(members.get(self._mark.key, b""))[1:].lstrip().startswith(SENTINEL):
                    return members
        self._mark = None
        return None

    def get(self, key: str) -> Any:
        return load(self.members.get(key))

    def member(self, dotted_path: str) -> Any:
        key, *inner = dotted_path.split(".")
        return dig(self.get(key), *inner)

    def schema(self, value: Any) -> Block | None:
        return self._memory.pool.intern(Part("definition", "system", compact(value), ""), True) if value else None

    def add(self, key: str, parse: Parse) -> None:
        """Reads a member as a whole. Suits what seldom changes."""
        if key in self.members:
            self._take(self.members[key], key, parse)

    def add_history(self, key: str, parse: Parse) -> None:
        """Reads an array element by element, so that a grown history costs only its new elements."""
        if self._mark and (self._mark.key, self._mark.parse) != (key, parse):
            self._mark, self.members = None, split_object(self.body)
        elements = split_array(self.members[key]) if key in self.members else None
        if elements is None:
            self.add(key, parse)
            return
        check_length(len(elements))
        first_slot, skipped, size, mark = len(self.slots), 0, 0, self._mark
        if mark:
            self.slots += mark.slots
            self._opens_prompt, skipped, size, elements = (
                mark.opens_prompt,
                mark.elements,
                mark.size_bytes,
                elements[1:],
            )
        settled = len(elements) - UNSETTLED_MESSAGES
        for index, raw in enumerate(elements):
            if index == settled and (span := self._span(key, elements[index:])):
                held = self.slots[first_slot:]
                mark = Bookmark(*span, key, parse, skipped + index, held, self._opens_prompt, size)
            item = self._take(raw, f"{key}[{skipped + index}]", parse)
            size += item.size_bytes
            if item.leading_breakpoint_s is not None and len(self.slots) - len(item.slots) == first_slot:
                settled = -1  # It marks a slot outside the history, which a bookmark would not repeat.
        if mark:
            self._memory.bookmarks.add(mark)

    def _span(self, key: str, rest: list[Any]) -> tuple[int, int, bytes, int] | None:
        """Where the history starts in the body and where `rest` starts, measured back from the array's end."""
        array = bytes(self.members[key])
        cut = len(array)
        for raw in reversed(rest):
            cut = array.rfind(raw, 0, cut)
        if self._mark:
            start, resumed = self._mark.start, array.index(SENTINEL) + len(SENTINEL) + 1
            cut, is_verbatim = self._mark.cut + cut - resumed, self.body.startswith(array[resumed:], self._mark.cut)
        else:
            start = self.body.find(array[:256]) + 1
            cut, is_verbatim = start - 1 + cut, start > 0 and self.body.startswith(array, start - 1)
        if not is_verbatim:
            return None  # A body with lone surrogates was serialized again, and its offsets are not the original's.
        return start, cut, *bookmarks.fingerprint(self.body, start, cut)

    def _take(self, raw: Slice, path: str, parse: Parse) -> Item:
        item, slots = self._memory.items.fetch(raw, path, parse, self._opens_prompt), self.slots
        if item.leading_breakpoint_s is not None and slots:
            slots[-1] = slots[-1]._replace(breakpoint_s=item.leading_breakpoint_s)
        slots += item.slots
        self._opens_prompt &= not item.has_dialogue
        check_length(len(slots))
        return item
