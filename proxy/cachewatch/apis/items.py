"""Parsed messages by the digest of their bytes, so that each is parsed once however often it is resent."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from cachewatch.apis.blocks import Breakpoint, Part
from cachewatch.apis.jsonish import Slice, load
from cachewatch.apis.pool import BlockPool
from cachewatch.apis.prompt import Slot
from cachewatch.errors import OverLimit

MAX_BLOCKS = 50_000
"""A million-token prompt of very short turns stays below this."""
SLOT_BYTES = 900
"""With its block, but not the block's text or its lines."""
CHARS_PER_BYTE_OF_LINES = 8

Parse = Callable[[Any], Iterable[Part | Breakpoint]]


class Item(NamedTuple):
    path: str
    slots: tuple[Slot, ...]
    leading_breakpoint_s: float | None
    """A marker with nothing before it in this item belongs to the item before."""
    has_dialogue: bool
    size_bytes: int


class ItemCache:
    """Two generations make a bounded cache with no upkeep on a hit."""

    def __init__(self, pool: BlockPool, limit_bytes: int) -> None:
        self.pool = pool
        self._young: dict[object, Item] = {}
        self._old: dict[object, Item] = {}
        self._young_bytes = self._old_bytes = 0
        self._generation_bytes = limit_bytes // 2

    @property
    def size_bytes(self) -> int:
        return self._young_bytes + self._old_bytes

    def fetch(self, raw: Slice, path: str, parse: Parse, opens_prompt: bool) -> Item:
        """Its blocks have their text."""
        key = (xxh3_64_intdigest(raw), parse, opens_prompt)
        item = self._young.get(key)
        if item is None or not self._has_text(item):
            item = self._old.get(key)
            if item is None or not self._has_text(item):
                item = self.parse(raw, path, parse, opens_prompt)
            self._keep(key, item)
        if item.path == path:
            return item
        moved = tuple(replace(slot, path=path + slot.path[len(item.path) :]) for slot in item.slots)
        return Item(path, moved, *item[2:])

    def _has_text(self, item: Item) -> bool:
        return self.pool.keep_texts([slot.block for slot in item.slots])

    def _keep(self, key: object, item: Item) -> None:
        if item.size_bytes <= self._generation_bytes:
            if self._young_bytes + item.size_bytes > self._generation_bytes:
                self._old, self._old_bytes = self._young, self._young_bytes
                self._young, self._young_bytes = {}, 0
            self._young[key] = item
            self._young_bytes += item.size_bytes

    def parse(self, raw: Slice, path: str, parse: Parse, opens_prompt: bool) -> Item:
        slots: list[Slot] = []
        leading = None
        for part in parse(load(raw)):
            if isinstance(part, Part):
                slots.append(Slot(self.pool.intern(part, opens_prompt), path + part.path))
                check_length(len(slots))
            elif slots:
                slots[-1] = replace(slots[-1], breakpoint_s=part.lifetime_s)
            else:
                leading = part.lifetime_s
        size = sum(slot.block.chars // CHARS_PER_BYTE_OF_LINES + SLOT_BYTES for slot in slots) + SLOT_BYTES
        return Item(path, tuple(slots), leading, any(slot.block.role != "system" for slot in slots), size)


def check_length(blocks: int) -> None:
    if blocks > MAX_BLOCKS:
        raise OverLimit(f"the prompt has more than {MAX_BLOCKS:,} blocks")
