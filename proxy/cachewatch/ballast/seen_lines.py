"""The lines that a prompt has held so far, at four bytes each. A set would take fifteen times that."""

import msgspec

BUCKETS = 256


class SeenLines(msgspec.Struct):
    buckets: list[bytes] = msgspec.field(default_factory=lambda: [b""] * BUCKETS)
    """Each holds its digests end to end. A match across two of them is as rare as a collision."""

    @property
    def size_bytes(self) -> int:
        return sum(map(len, self.buckets))

    def add(self, digests: set[int]) -> set[int]:
        """Returns those that had been seen."""
        buckets, seen = self.buckets, set()
        for digest in digests:
            packed, number = digest.to_bytes(4), digest % BUCKETS
            # `in` first tries to read it as one byte, and raises an error to itself.
            if buckets[number].find(packed) >= 0:
                seen.add(digest)
            else:
                buckets[number] += packed
        return seen
