"""A request as blocks in cache order, and the reader that parses only what it has not seen."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from xxhash import xxh3_64_intdigest

from cachewatch.apis.blocks import Block, BlockPool, Breakpoint, Part
from cachewatch.apis.jsonish import Slice, compact, load, split_array
from cachewatch.errors import OverLimit

MAX_BLOCKS = 50_000
"""A million-token prompt of very short turns stays below this."""
SLOT_OVERHEAD_BYTES = 400

Parse = Callable[[Any], Iterable[Part | Breakpoint]]


class Slot(NamedTuple):
    """A block at its place in one request."""

    block: Block
    path: str
    breakpoint_s: float | None = None


class Parameter(NamedTuple):
    """A setting that can invalidate the cache. Only the digest of its value is kept."""

    digest: int
    documented: bool
    """False where the provider does not say that it matters: blamed only when nothing else explains a miss."""


@dataclass(frozen=True, slots=True)
class Prompt:
    slots: list[Slot]
    model: str = ""
    parameters: dict[str, Parameter] = field(default_factory=dict)
    schema: Block | None = None
    """The required shape of the output, which providers write into the prompt."""
    forces_tool: bool = False
    automatic_breakpoint_s: float | None = None
    """The request asks the provider to mark its last block."""
    only_marked: bool = False
    """The request switches off the provider's own choice of what to cache."""
    lifetime_s: float | None = None
    cache_key: str = ""
    continues: str = ""
    """The id of history that the server holds."""
    server_thread: str = ""
    """An id that will stand for this history too, once the reply has been added to it."""
    has_unseen: bool = False
    """The provider adds content that is not in the body."""
    keeps_thinking: bool | None = None
    """Whether thinking from earlier turns stays in the prompt, where the request says."""
    server_keeps_reply: bool = False
    restored: bool = False
    """The history was rebuilt from a transcript that lacks the provider's thought signatures."""
    is_probe: bool = False


def parameters(documented: dict[str, Any], suspected: dict[str, Any]) -> dict[str, Parameter]:
    """Values that are None are defaults, and stating a default is no change."""
    return {
        name: Parameter(hash(compact(value)), is_documented)
        for values, is_documented in ((documented, True), (suspected, False))
        for name, value in values.items()
        if value is not None
    }


def unless_default(value: Any, *defaults: Any) -> Any:
    return None if value in defaults else value


class _Item(NamedTuple):
    slots: tuple[Slot, ...]
    leading_breakpoint_s: float | None
    has_dialogue: bool
    size_bytes: int


class ItemCache:
    """Parsed messages by the digest of their bytes. Two generations make a bounded cache with no upkeep on a hit."""

    def __init__(self, pool: BlockPool, limit_bytes: int) -> None:
        self.pool = pool
        self.young: dict[object, _Item] = {}
        self._old: dict[object, _Item] = {}
        self._young_bytes = 0
        self._generation_bytes = limit_bytes // 2

    def fetch(self, key: object, raw: Slice, path: str, parse: Parse, opens_prompt: bool) -> _Item:
        item = self._old.get(key) or self.parse(raw, path, parse, opens_prompt)
        if item.size_bytes <= self._generation_bytes:
            if self._young_bytes + item.size_bytes > self._generation_bytes:
                self._old, self.young, self._young_bytes = self.young, {}, 0
            self.young[key] = item
            self._young_bytes += item.size_bytes
        return item

    def parse(self, raw: Slice, path: str, parse: Parse, opens_prompt: bool) -> _Item:
        slots: list[Slot] = []
        leading = None
        for part in parse(load(raw)):
            if isinstance(part, Part):
                slots.append(Slot(self.pool.intern(part, opens_prompt), path + part.path))
                _check_length(len(slots))
            elif slots:
                slots[-1] = slots[-1]._replace(breakpoint_s=part.lifetime_s)
            else:
                leading = part.lifetime_s
        size = sum(slot.block.size_bytes + SLOT_OVERHEAD_BYTES for slot in slots) + SLOT_OVERHEAD_BYTES
        return _Item(tuple(slots), leading, any(slot.block.role != "system" for slot in slots), size)


class Request:
    """The body of one request, from which an API module collects slots in cache order."""

    def __init__(self, members: dict[str, Slice], headers: dict[str, str], path: str, cache: ItemCache) -> None:
        self.members = members
        self.headers = headers
        self.path = path
        self.slots: list[Slot] = []
        self._cache = cache
        self._opens_prompt = True

    def get(self, key: str) -> Any:
        return load(self.members.get(key))

    def add(self, key: str, parse: Parse) -> None:
        """Reads a member as a whole. Suits what seldom changes."""
        if key in self.members:
            self._collect(key, [self.members[key]], parse, indexed=False)

    def add_each(self, key: str, parse: Parse) -> None:
        """Reads an array element by element, so that a grown history costs only its new elements."""
        elements = split_array(self.members[key]) if key in self.members else None
        if elements is None:
            self.add(key, parse)
        else:
            _check_length(len(elements))
            self._collect(key, elements, parse, indexed=True)

    def schema(self, value: Any) -> Block | None:
        return self._cache.pool.intern(Part("definition", "system", compact(value), ""), True) if value else None

    def _collect(self, key: str, elements: Iterable[Slice], parse: Parse, indexed: bool) -> None:
        slots, cache = self.slots, self._cache
        for index, raw in enumerate(elements):
            identity = (xxh3_64_intdigest(raw), index if indexed else -1, key, parse, self._opens_prompt)
            item = cache.young.get(identity)
            if item is None:
                item = cache.fetch(identity, raw, f"{key}[{index}]" if indexed else key, parse, self._opens_prompt)
                _check_length(len(slots) + len(item.slots))
            if item.leading_breakpoint_s is not None and slots:
                slots[-1] = slots[-1]._replace(breakpoint_s=item.leading_breakpoint_s)
            slots += item.slots
            if item.has_dialogue:
                self._opens_prompt = False
        _check_length(len(slots))


def _check_length(blocks: int) -> None:
    if blocks > MAX_BLOCKS:
        raise OverLimit(f"the prompt has more than {MAX_BLOCKS:,} blocks")
