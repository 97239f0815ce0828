"""The model of the provider's cache: a bounded table of entries. It holds no text and has no clock.

An *entry* stands for one prefix of a prompt. Its *key* is a chained digest of the scope, the model, the parameters
and the blocks so far, so two requests share a key only if they are the same up to there.

- `lookup(query)` says what a request would read, and what keeps it from reading more.
- `commit(query, ...)` stores and refreshes entries, and lets the provider's usage correct them.

The schemes differ in where entries end. With markers, they end at breakpoints, and a request finds one only by
looking back from a breakpoint of its own. An implicit cache holds every prefix. To stay small, the table keeps only
the ends of the head and of the prompt for it, and a query names the earlier prompt that it partly overlaps.

For example, with markers (*) and a lifetime of five minutes:

    at 0:00   tools system* question*               finds nothing; stores two entries
    at 0:10   tools system* question call result*   reads up to `question`; refreshes two entries, and stores one
    at 9:00   tools system* question call result*   finds the entry that ends at `result`, but it has expired

The verdict, the prediction for a request with no reply, and the what-if replay all go through this table.
"""

import math
from collections import OrderedDict
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

from msgspec.structs import replace

from cachewatch.cache.rules import Rules
from cachewatch.records import Record

ESTIMATE_ERROR = 0.15
"""How far off the size of a stretch can be where no usage has measured it: nine in ten estimates are closer."""
ENTRY_BYTES = 330
"""What an entry takes in memory, with its key and its place in the table."""

Obstacle = Literal["expired", "pending", "unmarked", "out_of_reach"]
"""Why an entry cannot be read. `pending`: its writer's reply has not begun. `unmarked`: no breakpoint follows it.
`out_of_reach`: the next breakpoint is further on than the provider looks back."""
Breakpoints = Sequence[tuple[int, float]]
"""(blocks covered, lifetime in seconds), in order. A lifetime of 0 is not known."""


class Edges(Protocol):
    """Item n is the size in tokens of the first n blocks."""

    def __getitem__(self, blocks: int, /) -> int: ...


class Overlap(NamedTuple):
    """How far a prompt starts like an earlier one, whose last key is `key`."""

    key: int
    blocks: int
    inner_tokens: int = 0
    """What matches of the block after those."""


class Query(Record, frozen=True):
    """A request as the cache sees it."""

    keys: list[int]
    """Item n stands for the first n blocks."""
    edges: Edges
    head_ends: tuple[int, ...]
    """Where the tools and the system prompt end, in blocks."""
    breakpoints: Breakpoints
    lifetime_s: float | None
    """Of what an implicit cache stores."""
    tool_run: Callable[[int], str]
    """What a block is part of: a run of calls, a run of results, or neither."""
    rules: Rules
    time: float | None
    first_byte_s: float | None
    sender: str = ""
    """The conversation."""
    overlap: Overlap | None = None
    only_keys: Container[int] | None = None
    """Past the head, only these entries count. For a request whose usage has shown that older ones were gone."""

    @property
    def blocks(self) -> int:
        return len(self.keys) - 1

    @property
    def marked_tokens(self) -> int:
        return self.edges[self.breakpoints[-1][0]] if self.breakpoints else 0


class Entry(Record, frozen=True, array_like=True):
    tokens: int
    error_tokens: int
    """How far off `tokens` can be. It is 0 once a reply has measured the entry."""
    readable_at: float | None
    used_at: float | None
    lifetime_s: float | None
    writer: str
    user: str
    """The conversation that wrote or read it last."""

    def has_expired(self, now: float | None) -> bool:
        if now is None or self.used_at is None or self.lifetime_s is None:
            return False
        return now - self.used_at > self.lifetime_s

    def is_pending(self, now: float | None) -> bool:
        return now is not None and self.readable_at is not None and now < self.readable_at


class Match(Record, frozen=True):
    """An entry, and how much of a prompt it holds."""

    key: int
    entry: Entry
    blocks: int
    inner_tokens: int
    tokens: int
    error_tokens: int
    obstacles: tuple[Obstacle, ...]


class Lookup(Record, frozen=True):
    found: Match | None = None
    """The longest entry that can be read."""
    blocked: Match | None = None
    """The longest of the longer ones, which cannot."""

    @property
    def tokens(self) -> int:
        return self.found.tokens if self.found else 0


class Billed(Record, frozen=True):
    """What the provider said of a request."""

    read: int
    written: int
    short_lifetime: bool = False
    """Whatever was asked for, the writes got the standard lifetime."""


def chain(digests: Iterable[int], start: Sequence[int] = (0,)) -> list[int]:
    """The keys of a prompt. `start` is the keys that are known already, and `digests` are of the blocks after them."""
    keys = list(start)
    key = keys[-1]
    for digest in digests:
        key = hash((key, digest))
        keys.append(key)
    return keys


class Table:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[int, Entry] = OrderedDict()

    @property
    def size_bytes(self) -> int:
        return len(self._entries) * ENTRY_BYTES

    def lookup(self, query: Query, least_lifetime_s: float = 0) -> Lookup:
        """With `least_lifetime_s`, it answers as if every entry had been given at least that lifetime."""
        if query.rules.caching == "none":
            return Lookup()
        blocked = None
        for match in self._matches(query):
            entry = match.entry
            if entry.lifetime_s is not None and entry.lifetime_s < least_lifetime_s:
                entry = replace(entry, lifetime_s=least_lifetime_s)
            obstacles = _obstacles(query, entry, match.blocks)
            if not obstacles:
                return Lookup(match, blocked)
            if blocked is None:
                blocked = replace(match, obstacles=obstacles)
        return Lookup(None, blocked)

    def _matches(self, query: Query) -> Iterable[Match]:
        """The entries that hold a prefix of the prompt, longest first."""
        entries, keys = self._entries, query.keys
        partial = self._partial_match(query)
        for blocks in range(query.blocks, -1, -1):
            entry = entries.get(keys[blocks])
            if partial and partial.blocks == blocks and partial.inner_tokens:
                yield partial
            if entry is not None and _counts(query, blocks):
                # An estimate that was made of this very prompt fits its other sizes best.
                tokens = query.edges[blocks] if entry.error_tokens else entry.tokens
                yield Match(keys[blocks], entry, blocks, 0, min(tokens, query.edges[-1]), entry.error_tokens, ())
            if partial and partial.blocks == blocks and not partial.inner_tokens:
                yield partial

    def _partial_match(self, query: Query) -> Match | None:
        overlap = query.overlap
        if overlap is None or query.rules.needs_markers or overlap.key not in self._entries:
            return None
        entry = self._entries[overlap.key]
        tokens = min(query.edges[overlap.blocks] + overlap.inner_tokens, entry.tokens)
        if tokens < query.rules.min_tokens or not (overlap.blocks or overlap.inner_tokens):
            return None
        error_tokens = max(entry.error_tokens, _error_tokens(tokens, entry.tokens))
        return Match(overlap.key, entry, overlap.blocks, overlap.inner_tokens, tokens, error_tokens, ())

    def commit(
        self, query: Query, lookup: Lookup, billed: Billed | None = None, measured: bool = False
    ) -> dict[int, Entry]:
        """Returns the entries that the request stored or refreshed. `measured`: usage gave the prompt's size."""
        touched: dict[int, Entry] = {}
        found = lookup.found
        if found and found.key == query.keys[found.blocks]:
            touched[found.key] = _refreshed(found.entry, query)
        for blocks, lifetime_s in _stored_prefixes(query, billed):
            key = query.keys[blocks]
            held = self._entries.get(key)
            if held and not held.has_expired(query.time):
                touched[key] = _refreshed(held, query)
            else:
                touched[key] = _written(query, blocks, lifetime_s, measured)
        if billed and measured:
            _measure(touched, query, billed)
        for key, entry in touched.items():
            self.put(key, entry)
        return touched

    def put(self, key: int, entry: Entry) -> None:
        self._entries[key] = entry
        self._entries.move_to_end(key)
        if len(self._entries) > self._capacity:
            self._entries.popitem(last=False)

    def restore(self, entries: Iterable[tuple[int, Entry]]) -> None:
        """Puts back entries that the table has dropped for room, or has never seen. A later use stands."""
        for key, entry in entries:
            held = self._entries.get(key)
            if held is None or (held.used_at or 0) < (entry.used_at or 0):
                self.put(key, entry)
            else:
                self._entries.move_to_end(key)  # Or the others could push it out.


def _counts(query: Query, blocks: int) -> bool:
    return query.only_keys is None or blocks <= query.head_ends[-1] or query.keys[blocks] in query.only_keys


def _obstacles(query: Query, entry: Entry, blocks: int) -> tuple[Obstacle, ...]:
    obstacles: list[Obstacle] = []
    if entry.has_expired(query.time):
        obstacles.append("expired")
    if entry.is_pending(query.time):
        obstacles.append("pending")
    if query.rules.needs_markers:
        marker = next_breakpoint(query, blocks)
        look_back = query.rules.look_back
        if marker is None:
            obstacles.append("unmarked")
        elif look_back and marker - blocks >= look_back and positions(query, blocks, marker, look_back) >= look_back:
            obstacles.append("out_of_reach")
    return tuple(obstacles)


def next_breakpoint(query: Query, blocks: int) -> int | None:
    for end, _ in query.breakpoints:
        if end >= blocks:
            return end
    return None


def positions(query: Query, start: int, end: int, most: float = math.inf) -> int:
    """The distance between two places, as the provider counts it when it looks back. Counting may stop at `most`."""
    if not query.rules.joins_tool_runs:
        return end - start
    count, run_before = 0, ""
    for tool_run in map(query.tool_run, range(start, end)):
        if not tool_run or tool_run != run_before:
            count += 1
            if count >= most:
                break
        run_before = tool_run
    return count


def _stored_prefixes(query: Query, billed: Billed | None) -> list[tuple[int, float | None]]:
    """(blocks, lifetime) of each entry that the request leaves behind."""
    rules = query.rules
    if rules.caching == "none":
        return []
    if not rules.needs_markers:
        ends = (*query.head_ends, query.blocks)
        return [(end, query.lifetime_s) for end in ends if end and query.edges[end] >= rules.min_tokens]
    least_tokens = rules.min_tokens
    if billed and rules.caching == "explicit":
        if billed.read or billed.written:
            # The provider stored up to the last marker, whatever the estimate or the assumed minimum say.
            least_tokens = min(least_tokens, query.marked_tokens)
        else:
            # It stored nothing. Close to the minimum, the prefix was simply shorter than its estimate.
            least_tokens = round(least_tokens * (1 + ESTIMATE_ERROR))
    stored = []
    for end, lifetime_s in query.breakpoints:
        granted_s = rules.lifetime_s if billed and billed.short_lifetime else lifetime_s
        if query.edges[end] >= least_tokens:
            stored.append((end, granted_s or None))
    return stored


def _written(query: Query, blocks: int, lifetime_s: float | None, measured: bool) -> Entry:
    tokens = query.edges[blocks]
    error_tokens = _error_tokens(tokens, query.edges[-1] if measured else None)
    return Entry(tokens, error_tokens, _reply_begins(query), query.time, lifetime_s, query.sender, query.sender)


def _refreshed(entry: Entry, query: Query) -> Entry:
    """Requests are audited as they end, so this one may have begun before the entry's last use."""
    readable_at, used_at = _reply_begins(query), query.time
    if readable_at is not None and entry.readable_at is not None:
        readable_at = min(readable_at, entry.readable_at)
    if used_at is not None and entry.used_at is not None:
        used_at = max(used_at, entry.used_at)
    return Entry(entry.tokens, entry.error_tokens, readable_at, used_at, entry.lifetime_s, entry.writer, query.sender)


def _measure(touched: dict[int, Entry], query: Query, billed: Billed) -> None:
    """With markers, what was read and written ends at the last one. That gives its entry's exact size."""
    cached_tokens = billed.read + billed.written
    if query.rules.caching != "explicit" or not query.breakpoints or not cached_tokens:
        return
    key = query.keys[query.breakpoints[-1][0]]
    if key in touched:
        touched[key] = replace(touched[key], tokens=cached_tokens, error_tokens=0)


def _reply_begins(query: Query) -> float | None:
    return None if query.time is None else query.time + (query.first_byte_s or 0)


def _error_tokens(tokens: int, measured_total: int | None) -> int:
    """A place in a prompt of known size is estimated from the nearer end."""
    estimated = tokens if measured_total is None else min(tokens, measured_total - tokens)
    return round(estimated * ESTIMATE_ERROR)
