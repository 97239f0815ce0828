"""The lines that a prompt has held so far, at four bytes each."""

from bisect import bisect_left, insort

import msgspec

from cachewatch.apis.facts import Words

MAX_INSERTED = 1000
"""For more new lines than this, sorting all of them anew is quicker than inserting each."""


class SeenLines(msgspec.Struct):
    settled: Words = msgspec.field(default_factory=Words.of)
    """Sorted."""
    fresh: set[int] = set()

    def add(self, digests: set[int]) -> set[int]:
        """Returns those that had been seen."""
        settled, seen = self.settled, digests & self.fresh
        for digest in digests if settled else ():
            if settled[bisect_left(settled, digest) % len(settled)] == digest:
                seen.add(digest)
        self.fresh |= digests - seen
        return seen

    def settle(self) -> None:
        if len(self.fresh) > MAX_INSERTED:
            self.settled = Words.of(sorted([*self.settled, *self.fresh]))
        else:
            for digest in self.fresh:
                insort(self.settled, digest)
        self.fresh = set()
