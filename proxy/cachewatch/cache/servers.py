"""What a server's own replies have shown about its cache. That outranks a guess made from the model's name.

Nothing is learnt from one reply, and whatever was learnt is dropped again when later replies speak against it.
"""

from dataclasses import replace
from itertools import pairwise

import msgspec

from cachewatch.apis.reply import Usage
from cachewatch.cache.rules import MARGIN_TOKENS, NEGLIGIBLE_TOKENS, Learnt
from cachewatch.cache.table import ESTIMATE_ERROR

SEVERAL = 3
"""Replies that it takes to believe something."""
MAX_VOTES = 2 * SEVERAL
"""So that a belief of long standing is given up as quickly as a young one."""
REMEMBERED_READS = 32
MAX_BLOCK_TOKENS = 8192
"""Twice the largest block that was seen. A read that stays further behind is stuck, not rounded."""
BLOCK_DRIFT = 0.05
"""Some providers' counts for the same blocks wander by a few percent of one block."""
MAX_SKIPPED_BLOCKS = 4
"""How many blocks the smallest step between two reads is tried as."""


class Belief(msgspec.Struct, array_like=True):
    votes: int = 0

    def vote(self, in_favour: bool) -> None:
        if in_favour:
            self.votes = min(self.votes + 1, MAX_VOTES)
        else:
            self.votes = max(self.votes - 1, 0)

    def __bool__(self) -> bool:
        return self.votes >= SEVERAL


class Read(msgspec.Struct, array_like=True, frozen=True):
    expected: int
    billed: int


class Count(msgspec.Struct, array_like=True, frozen=True):
    """A reply of an API that should count cached tokens apart from the input."""

    stated: int
    cached: int
    estimate: int


class Server(msgspec.Struct):
    """One model at one host."""

    reports_cache: bool = False
    takes_markers: Belief = msgspec.field(default_factory=Belief)
    caches_by_itself: Belief = msgspec.field(default_factory=Belief)
    strips_billing_line: Belief = msgspec.field(default_factory=Belief)
    counts_twice: bool = False
    last_count: Count | None = None
    reads: list[Read] = []
    min_tokens: int | None = None
    block_tokens: int | None = None

    def learnt(self) -> Learnt:
        fields: dict[str, object] = {}
        if self.caches_by_itself:
            # Another engine answers to the model's name, as local servers and gateways do.
            fields |= {"caching": "implicit", "lifetime_s": None, "long_lifetime_s": None, "assumed": True}
        if self.strips_billing_line:
            fields["strips_billing_line"] = True
        if self.min_tokens is not None:
            fields["min_tokens"] = self.min_tokens
        if self.block_tokens is not None:
            fields["block_tokens"] = self.block_tokens
        return tuple(fields.items())

    def observe_markers(self, usage: Usage, marked_tokens: int) -> None:
        """Learns the scheme: whether the server needs markers, or caches by itself."""
        if usage.summed:
            return
        if marked_tokens and usage.cache_write:
            self.takes_markers.vote(True)
            self.caches_by_itself.vote(False)
        elif usage.cache_read >= MARGIN_TOKENS:
            # With markers and nothing to write, a read ends at the last marker. Anywhere else, they played no part.
            distance = abs(usage.cache_read - marked_tokens)
            if distance > ESTIMATE_ERROR * min(marked_tokens, usage.input_total - marked_tokens) + NEGLIGIBLE_TOKENS:
                self.takes_markers.vote(False)
                self.caches_by_itself.vote(True)

    def observe_read(self, expected: int, billed: int, listed_min_tokens: int) -> None:
        """Learns the minimum and the block size of a cache that needs no markers."""
        if expected or billed:
            self.reads = [*self.reads, Read(expected, billed)][-REMEMBERED_READS:]
            self.min_tokens = _minimum(self.reads, listed_min_tokens)
            self.block_tokens = _block_size(self.reads)

    def counted_once(self, usage: Usage, estimate: int) -> Usage:
        """Some gateways leave cached tokens inside the input count, where the API says that they are apart.

        Then the input alone is the whole prompt: it keeps its ratio to our estimate, however much was cached.
        """
        if not usage.cache_was_added or usage.summed or not estimate:
            return usage
        cached = usage.cache_read + usage.cache_write
        count = Count(usage.input_total - cached, cached, estimate)
        if count.stated < cached:
            self.counts_twice = False
        elif self.last_count and _input_is_whole_prompt(self.last_count, count):
            self.counts_twice = True
        self.last_count = count
        return replace(usage, input_total=count.stated) if self.counts_twice else usage


def _input_is_whole_prompt(earlier: Count, count: Count) -> bool:
    if abs(count.cached - earlier.cached) < NEGLIGIBLE_TOKENS:
        return False
    predicted = count.estimate * earlier.stated / earlier.estimate
    error = ESTIMATE_ERROR * predicted
    fits_input = abs(count.stated - predicted) <= error
    fits_sum = abs(count.stated + count.cached - predicted) <= 2 * error
    is_closer = abs(count.stated - count.estimate) < abs(count.stated + count.cached - count.estimate)
    return fits_input and is_closer and not fits_sum


def _minimum(reads: list[Read], listed: int) -> int | None:
    """Lower than listed if several reads were. Higher if all of several shorter prefixes went unread."""
    smaller = sorted(read.billed for read in reads if 0 < read.billed < listed)
    if len(smaller) >= SEVERAL:
        return max(NEGLIGIBLE_TOKENS, smaller[SEVERAL - 1])
    served = [read.expected or read.billed for read in reads if read.billed]
    if len(served) < SEVERAL:
        return None
    unread = [read.expected for read in reads if not read.billed and read.expected < min(served)]
    if len(unread) >= SEVERAL and max(unread) <= MAX_BLOCK_TOKENS:
        return max(unread) + 1
    return None


def _block_size(reads: list[Read]) -> int | None:
    """A size such that reads climb in steps of it, and several fell short, each by less than one step."""
    shortfalls = [read.expected - read.billed for read in reads if read.expected - read.billed >= MARGIN_TOKENS]
    levels = sorted({read.billed for read in reads if read.billed >= MARGIN_TOKENS})
    if len(shortfalls) < 2 or not levels:
        return None
    # Steps are measured between reads, since a grid need not start at zero. Smaller ones are drift.
    steps = [high - low for low, high in pairwise(levels) if high - low > NEGLIGIBLE_TOKENS] or [levels[0]]
    for blocks in range(1, MAX_SKIPPED_BLOCKS + 1):
        size = min(steps) // blocks
        if MARGIN_TOKENS <= size <= MAX_BLOCK_TOKENS and all(_is_multiple(step, size) for step in steps):
            explained = sum(shortfall < size + MARGIN_TOKENS for shortfall in shortfalls)
            # The others are real misses, which a best-effort cache has now and then.
            if explained >= 2 and explained * 2 > len(shortfalls):
                return size
    return None


def _is_multiple(tokens: int, size: int) -> bool:
    blocks = round(tokens / size)
    return abs(tokens - blocks * size) <= BLOCK_DRIFT * size
