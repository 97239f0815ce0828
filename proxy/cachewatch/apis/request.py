"""The body of one request, from which an API module collects slots in cache order. Only what is new is parsed."""

from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from cachewatch.apis.blocks import Block, Part
from cachewatch.apis.bookmarks import PAGE_BYTES, SENTINEL, Bookmark, FindBookmarks, HistoryBytes
from cachewatch.apis.items import Item, ItemCache, Parse, check_length
from cachewatch.apis.jsonish import Slice, compact, dig, load, split_array, split_object
from cachewatch.apis.pool import BlockPool
from cachewatch.apis.prompt import Slot
from cachewatch.errors import Unparsed

UNSETTLED_MESSAGES = 2
"""Clients move their markers off the last two messages, so the bytes of those change next round."""


class ParseMemory:
    """What one request leaves for the next. Its items take `limit_bytes` at most."""

    def __init__(self, limit_bytes: int = 0) -> None:
        self.pool = BlockPool()
        self.items = ItemCache(self.pool, limit_bytes)


class RequestBody:
    """Blocks that a bookmark supplied may lack their text. All others have it."""

    def __init__(
        self,
        body: bytes,
        headers: dict[str, str],
        path: str,
        memory: ParseMemory,
        history_member: str = "messages",
        find_bookmarks: FindBookmarks | None = None,
        wrapper: str = "",
    ) -> None:
        """`wrapper` names a member that may hold the real body."""
        self.body = body
        self.headers = headers
        self.path = path
        self.slots: list[Slot] = []
        self.bookmark: Bookmark | None = None
        """For the next request, once the history has been read."""
        self._memory = memory
        self._wrapper = wrapper
        self._opens_prompt = True
        self._history = HistoryBytes(body, history_member)
        self._mark = self._history.bookmark(find_bookmarks) if find_bookmarks else None
        self.members = self._abridged_members(history_member) or self._split(body)

    def _split(self, body: bytes) -> dict[str, Slice]:
        members = split_object(body)
        if self._wrapper and self._wrapper in members and bytes(memoryview(members[self._wrapper])[:1]) == b"{":
            members |= split_object(members.pop(self._wrapper))
        return members

    def _abridged_members(self, history_member: str) -> dict[str, Slice] | None:
        if self._mark:
            with suppress(Unparsed):
                members = self._split(self._history.abridged(self._mark))
                if memoryview(members.get(history_member, b""))[1 : 1 + len(SENTINEL)] == SENTINEL:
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
        if self._mark and self._mark.reader != parse.__module__:
            self._mark, self.members = None, self._split(self.body)
        elements = split_array(self.members[key]) if key in self.members else None
        if elements is None:
            self.add(key, parse)
            return
        check_length(len(elements))
        first_slot, skipped = len(self.slots), 0
        if mark := self._mark:
            self.slots += mark.slots
            self.bookmark, self._opens_prompt = mark, mark.opens_prompt
            skipped, elements = mark.elements, elements[1:]
        settled = len(elements) - UNSETTLED_MESSAGES
        for index, raw in enumerate(elements):
            if index == settled and (size := self._bytes_before(key, elements[index:])) >= PAGE_BYTES:
                digests = self._history.digest(size), self._history.last_page(size)
                held = self.slots[first_slot:]
                self.bookmark = Bookmark(size, *digests, parse.__module__, skipped + index, self._opens_prompt, held)
            item = self._take(raw, f"{key}[{skipped + index}]", parse)
            if item.leading_breakpoint_s is not None and len(self.slots) - len(item.slots) == first_slot:
                settled = -1  # It marks a slot outside the history, which a bookmark would not repeat.

    def _bytes_before(self, key: str, rest: list[Any]) -> int:
        """How much of the history precedes its last elements, measured back from its end. 0 if that is not certain."""
        array = bytes(self.members[key])
        cut = len(array)
        for raw in reversed(rest):
            cut = array.rfind(raw, 0, cut)
        skipped_bytes, resumed = 0, len(b"[")
        if self._mark:
            skipped_bytes, resumed = self._mark.size_bytes, len(b"[" + SENTINEL + b",")
        # A body with lone surrogates was serialized again, and its offsets are not the original's.
        is_verbatim = self.body.startswith(array[resumed:], self._history.start + skipped_bytes)
        return skipped_bytes + cut - resumed if is_verbatim else 0

    def _take(self, raw: Slice, path: str, parse: Parse) -> Item:
        item, slots = self._memory.items.fetch(raw, path, parse, self._opens_prompt), self.slots
        if item.leading_breakpoint_s is not None and slots:
            slots[-1] = replace(slots[-1], breakpoint_s=item.leading_breakpoint_s)
        slots += item.slots
        self._opens_prompt &= not item.has_dialogue
        check_length(len(slots))
        return item
