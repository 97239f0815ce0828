"""Finds the few conversations worth comparing a request with, however many there are."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import sub
from typing import Generic, TypeVar

from cachewatch.apis.blocks import Block
from cachewatch.apis.lines import lines_of
from cachewatch.conversations.round import Round

T = TypeVar("T")

PER_KEY = 3
"""Thousands of conversations can share a system prompt. The latest few stand for them all."""
PROBED_BLOCKS = 256
"""How far from the end of a request the end of the round before is looked for."""
_EDGE_BLOCKS = 6
_SAMPLED_LINES = 8
_LINE_MIN_CHARS = 20


class Keys:
    """The keys under which a round is filed, and those under which to look for its relatives, best first."""

    def __init__(self, round_: Round) -> None:
        self._round = round_
        self._space = hash(round_.namespace)
        self._history = round_.history
        self._head = hash((self._space, *(block.digest for block in round_.blocks[: round_.head_end])))
        # A sum is blind to order, which does no harm: a key only nominates, and the comparison decides.
        self._prefixes = list(accumulate([block.digest for block in self._history], initial=self._space))

    def filed(self) -> set[int]:
        tip = self._prefixes[-1]
        tail = (hash((self._space, "block", block.content)) for block in self._history[-_EDGE_BLOCKS:])
        return {
            hash((self._head, tip)),
            hash(tip),
            *self._identity(),
            *tail,
            *self._shared_prefixes(),
            *self._samples(),
        }

    def exact(self) -> Iterator[int]:
        """Of rounds that this one only adds to."""
        return (hash((self._head, prefix)) for prefix in reversed(self._prefixes[-PROBED_BLOCKS:]))

    def near(self) -> Iterator[int]:
        yield from map(hash, reversed(self._prefixes[1:][-PROBED_BLOCKS:]))
        yield from self._identity()
        yield from (hash((self._space, "block", block.content)) for block in reversed(self._history[-PROBED_BLOCKS:]))

    def shared(self) -> Iterator[int]:
        yield from self._shared_prefixes()
        yield from self._samples()

    def _identity(self) -> list[int]:
        identity = self._round.identity
        named = identity.thread or identity.session
        keys = [hash((self._space, identity.session, identity.thread, head)) for head in (self._head, None)]
        return keys if named else []

    def _shared_prefixes(self) -> list[int]:
        """Longest first. Rounds grow at the end, so doubling lengths are enough to find the closest relative."""
        lengths = [length for length in (256, 64, 16, 8, 4, 3, 2, 1, 0) if length < len(self._prefixes)]
        cache = (self._round.model, *self._round.scope.items(), *self._round.routing.items())
        forks = [hash((self._head, self._prefixes[length], "fork")) for length in lengths[:3] if length > 1]
        return [hash((self._head, self._prefixes[length], cache)) for length in lengths] + forks

    def _samples(self) -> list[int]:
        """Keys that survive changes to most of the opening: some of its lines, and its tools' names alone."""
        round_ = self._round
        agent = hash((self._space, round_.model, frozenset(block.name for block in round_.blocks[: round_.tools_end])))
        system = round_.blocks[round_.tools_end : round_.head_end]
        message = round_.blocks[round_.head_end : round_.opening_end]
        lines = [line for blocks in (system, message) for line in _sampled_lines(blocks)]
        return [hash((agent, line)) for line in (*lines, None)]


def _sampled_lines(blocks: list[Block]) -> list[int]:
    """The smallest digests. Two texts that share many lines are likely to pick some of the same."""
    return heapq.nsmallest(_SAMPLED_LINES, {line for block in blocks for line in _smallest_lines(block)})


def _smallest_lines(block: Block) -> list[int]:
    if _smallest_lines not in block.memo:
        lines = lines_of(block)
        lengths = map(sub, lines.ends, (0, *lines.ends))
        telling = {digest for digest, length in zip(lines.digests, lengths, strict=True) if length >= _LINE_MIN_CHARS}
        block.memo[_smallest_lines] = heapq.nsmallest(_SAMPLED_LINES, telling)
    smallest: list[int] = block.memo[_smallest_lines]
    return smallest


class Index(Generic[T]):
    def __init__(self) -> None:
        self._buckets: dict[int, tuple[T, ...]] = {}

    def file(self, value: T, keys: Iterable[int]) -> None:
        for key in keys:
            bucket = self._buckets.get(key, ())
            if not bucket or bucket[0] is not value:
                self._buckets[key] = (value, *(other for other in bucket if other is not value))[:PER_KEY]

    def unfile(self, value: T, keys: Iterable[int]) -> None:
        for key in keys:
            if rest := tuple(other for other in self._buckets.pop(key, ()) if other is not value):
                self._buckets[key] = rest

    def find(self, keys: Iterable[int]) -> Iterator[T]:
        seen = set()
        for key in keys:
            for value in self._buckets.get(key, ()):
                if id(value) not in seen:
                    seen.add(id(value))
                    yield value
