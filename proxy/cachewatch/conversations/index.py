"""The conversations that are remembered, in memory or in an archive, and how to find one among any number."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, NamedTuple, Protocol, TypeVar

from cachewatch.conversations.round import Round
from cachewatch.records import Record

Notes = TypeVar("Notes")

PER_KEY = 3
"""Thousands of conversations can share a system prompt. The latest few stand for them all."""
FIRST_PROBES = 8
LATER_PROBES = 128
"""Keys in one query. The round before is nearly always under one of the first few."""


@dataclass(eq=False, slots=True)
class Tracked(Generic[Notes]):
    """A conversation. Packed, this is its *sketch*."""

    id: str
    parent: str | None
    latest: Round
    notes: Notes
    """What the stages after this one carry from round to round."""
    rounds: int = 0
    last_seen: int = 0
    """By a count of requests, since a recording may have no times. In a fleet, by the clock."""
    keys: set[int] = field(default_factory=set)
    tip: int = 0
    """The key of its whole history."""
    size_bytes: int = 0
    is_resumed: bool = False
    """Its latest round was audited by another process, or only recalled."""
    run: str = ""
    ends: tuple[int, ...] = ()
    """Those of its keys that find its stub, beside the tip."""


class Stub(Record, frozen=True, array_like=True):
    """What is left of a conversation whose sketch is gone: enough to count on, and too little to judge by."""

    id: str
    parent: str | None
    rounds: int
    history_blocks: int
    """Not read, but stored stubs have it in this place."""
    run: str = ""
    called: tuple[str, ...] = ()
    """By its last reply."""


class Filed(NamedTuple):
    id: str
    last_seen: int


class Archive(Protocol[Notes]):
    """Where conversations go that memory has no room for, and where other processes left theirs."""

    @property
    def is_shared(self) -> bool:
        """Any round of a conversation may have gone to another process."""

    @property
    def is_away(self) -> bool:
        """It should hold what other processes know, and cannot be read now."""

    def find(self, keys: Sequence[int]) -> Sequence[Sequence[Filed]]:
        """One list for each key."""

    def load(self, conversation: str) -> Tracked[Notes] | None: ...

    def last_seen_of(self, conversation: str) -> int: ...

    def save(self, conversations: Iterable[Tracked[Notes]]) -> set[str]:
        """Returns those that it could not take this time."""

    def stubs(self, keys: Iterable[int]) -> dict[int, Stub]:
        """Those that there are, in the order of the keys."""

    def last_seen(self) -> int: ...


class Index(Generic[Notes]):
    def __init__(self, archive: Archive[Notes]) -> None:
        self.size_bytes = 0
        self._archive = archive
        self._in_memory: OrderedDict[str, Tracked[Notes]] = OrderedDict()
        self._unsaved: dict[str, Tracked[Notes]] = {}
        self._never_saved: set[str] = set()
        self._buckets: dict[int, tuple[Tracked[Notes], ...]] = {}

    @property
    def only_in_memory(self) -> int:
        """How many conversations the archive has never had."""
        return len(self._never_saved)

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def in_memory(self, keys: Iterable[int]) -> Iterator[Tracked[Notes]]:
        seen = set()
        for bucket in filter(None, map(self._buckets.get, keys)):
            for tracked in bucket:
                if tracked.id not in seen:
                    seen.add(tracked.id)
                    yield tracked

    def at_hand(self, keys: Iterable[int]) -> Iterator[Tracked[Notes]]:
        """The cheapest search that can be trusted. A replica's memory is behind wherever another took a round."""
        return self.anywhere(keys) if self._archive.is_shared else self.in_memory(keys)

    def anywhere(self, keys: Iterable[int]) -> Iterator[Tracked[Notes]]:
        """Reads from the archive only about as far as the caller goes on."""
        seen = set()
        for key, archived in self._archived(keys):
            for filed in self._filed_under(key, archived):
                if filed.id not in seen and (tracked := self._current(filed)) and key in tracked.keys:
                    seen.add(filed.id)
                    yield tracked

    def _archived(self, keys: Iterable[int]) -> Iterator[tuple[int, Sequence[Filed]]]:
        remaining, most = iter(keys), FIRST_PROBES
        while probes := list(islice(remaining, most)):
            yield from zip(probes, self._archive.find(probes), strict=True)
            most = LATER_PROBES

    def _filed_under(self, key: int, archived: Sequence[Filed]) -> list[Filed]:
        last_seen = dict(archived)
        for tracked in self._buckets.get(key, ()):
            if self._archive.is_shared and tracked.id not in last_seen:
                # Another replica may have moved it on, to other keys.
                last_seen[tracked.id] = self._archive.last_seen_of(tracked.id)
            last_seen[tracked.id] = max(tracked.last_seen, last_seen.get(tracked.id, 0))
        return sorted(map(Filed._make, last_seen.items()), key=lambda filed: -filed.last_seen)[:PER_KEY]

    def _current(self, filed: Filed) -> Tracked[Notes] | None:
        """Another process may have taken the conversation further than the copy in memory."""
        known = self._in_memory.get(filed.id)
        if known and known.last_seen >= filed.last_seen:
            return known
        loaded = self._archive.load(filed.id)
        if loaded:
            self._hold(loaded)
        return loaded or known

    def knows(self, conversation: str) -> bool:
        return self._current(Filed(conversation, 0)) is not None

    def mark_resumed(self, conversation: str) -> None:
        self._in_memory[conversation].is_resumed = True

    def put(self, tracked: Tracked[Notes]) -> None:
        """It takes the place of the earlier round of its conversation."""
        if tracked.id not in self._in_memory:
            self._never_saved.add(tracked.id)
        self._hold(tracked)
        self._unsaved[tracked.id] = tracked

    def _hold(self, tracked: Tracked[Notes]) -> None:
        if earlier := self._in_memory.get(tracked.id):
            self._drop(earlier)
        self._in_memory[tracked.id] = tracked
        self.size_bytes += tracked.size_bytes
        for key in tracked.keys:
            bucket = self._buckets.get(key, ())
            if bucket and bucket[0].last_seen > tracked.last_seen:
                self._buckets[key] = tuple(sorted((tracked, *bucket), key=lambda it: -it.last_seen)[:PER_KEY])
            else:
                self._buckets[key] = (tracked, *bucket[: PER_KEY - 1])

    def _drop(self, tracked: Tracked[Notes]) -> None:
        del self._in_memory[tracked.id]
        self._unsaved.pop(tracked.id, None)
        self.size_bytes -= tracked.size_bytes
        for key in tracked.keys:
            bucket = self._buckets.get(key, ())
            if bucket == (tracked,):
                del self._buckets[key]
            elif tracked in bucket:
                at = bucket.index(tracked)
                self._buckets[key] = bucket[:at] + bucket[at + 1 :]

    def save(self) -> None:
        left = self._archive.save(self._unsaved.values())
        self._unsaved = {conversation: self._unsaved[conversation] for conversation in left}
        self._never_saved &= left

    def evict_while(self, over_budget: Callable[[], bool]) -> None:
        """Oldest first. The latest conversation stays whatever its size."""
        while len(self._in_memory) > 1 and over_budget():
            oldest = next(iter(self._in_memory.values()))
            if oldest.id in self._unsaved:
                self._never_saved.discard(oldest.id)
                self._archive.save([oldest])
            self._drop(oldest)
