"""Running figures that can be merged in any order and stay small however much is added.

The history stores them by position, so a new field goes last and has a default.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from typing import Protocol, Self, TypeVar

import msgspec
import xxhash


class Cost(msgspec.Struct, array_like=True, gc=False):
    """Tokens and dollars over `count` requests. `usd` leaves out the `unpriced` ones."""

    count: int = 0
    tokens: int = 0
    usd: float = 0.0
    unpriced: int = 0

    def add(self, tokens: int, usd: float | None) -> None:
        self.count += 1
        self.tokens += tokens
        if usd is None:
            self.unpriced += 1
        else:
            self.usd += usd

    def merge(self, other: "Cost") -> None:
        self.count += other.count
        self.tokens += other.tokens
        self.usd += other.usd
        self.unpriced += other.unpriced

    @property
    def weight(self) -> tuple[float, int]:
        return self.usd, self.tokens


def total_of(costs: Iterable[Cost]) -> Cost:
    total = Cost()
    for cost in costs:
        total.merge(cost)
    return total


class Distinct(msgspec.Struct, array_like=True, gc=False):
    """Counts names exactly up to a limit. Past it, keeps one hash in 2**level and scales up."""

    hashes: set[int] = set()
    level: int = 0

    def add(self, name: str, limit: int) -> None:
        digest = xxhash.xxh3_64_intdigest(name.encode())
        if not digest % (1 << self.level):
            self.hashes.add(digest)
            self._shrink(limit)

    def merge(self, other: "Distinct", limit: int) -> None:
        if other.level > self.level:
            self.level = other.level
            self.hashes = self._sampled(self.hashes)
        self.hashes |= other.hashes if other.level == self.level else self._sampled(other.hashes)
        self._shrink(limit)

    def _sampled(self, hashes: set[int]) -> set[int]:
        mask = (1 << self.level) - 1
        return {digest for digest in hashes if not digest & mask}

    def _shrink(self, limit: int) -> None:
        while len(self.hashes) > limit:
            self.level += 1
            self.hashes = self._sampled(self.hashes)

    @property
    def count(self) -> int:
        return len(self.hashes) << self.level

    @property
    def exact(self) -> bool:
        return self.level == 0


class Sizes(msgspec.Struct, array_like=True, gc=False):
    """A histogram to two significant digits: 90 buckets for each power of ten."""

    buckets: dict[int, int] = {}
    largest: int = 0

    def add(self, size: int) -> None:
        bucket = round(size, 2 - len(str(size)))
        self.buckets[bucket] = self.buckets.get(bucket, 0) + 1
        self.largest = max(self.largest, size)

    def merge(self, other: "Sizes") -> None:
        add_counts(self.buckets, other.buckets)
        self.largest = max(self.largest, other.largest)

    @property
    def count(self) -> int:
        return sum(self.buckets.values())

    def percentile(self, percent: int) -> int | None:
        """By nearest rank."""
        if not self.buckets:
            return None
        sizes = sorted(self.buckets)
        ranks = list(accumulate(map(self.buckets.__getitem__, sizes)))
        return min(sizes[bisect_left(ranks, ranks[-1] * percent / 100)], self.largest)


class Row(Protocol):
    def merge(self, other: Self) -> None: ...

    @property
    def weight(self) -> tuple[float, int]: ...


K = TypeVar("K")
R = TypeVar("R", bound=Row)


def row(rows: dict[K, R], key: K, new: Callable[[], R]) -> R:
    found = rows.get(key)
    if found is None:
        found = rows[key] = new()
    return found


def add_counts(counts: dict[K, int], more: Mapping[K, int]) -> None:
    if not counts:
        counts.update(more)
        return
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count


def merge_rows(rows: dict[K, R], more: Mapping[K, R]) -> None:
    """Shares nothing with `more`, which may be merged elsewhere too."""
    for key, other in more.items():
        # This is `row` spelt out. A page runs it tens of thousands of times.
        found = rows.get(key)
        if found is None:
            found = rows[key] = type(other)()
        found.merge(other)


def trim(rows: dict[K, R], limit: int, overflow: Callable[[K], K]) -> None:
    """Past the limit, folds the cheapest quarter into overflow rows, so totals hold and costly rows keep a name."""
    if len(rows) <= limit:
        return
    named = sorted((key for key in rows if key != overflow(key)), key=lambda key: rows[key].weight)
    for key in named[: len(rows) - limit * 3 // 4]:
        folded = rows.pop(key)
        row(rows, overflow(key), type(folded)).merge(folded)
