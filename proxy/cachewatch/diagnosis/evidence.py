"""The facts about two requests that a verdict and its culprits rest on."""

from dataclasses import dataclass

from cachewatch.cache.servers import Server
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.kinship import summarises
from cachewatch.conversations.round import Round
from cachewatch.vocabulary import Cause

MATERIAL_TOKENS = 512
"""A smaller loss is no miss: it is within what a message frame, a rounding or a short tail explains."""


@dataclass(frozen=True, slots=True)
class Evidence:
    comparison: Comparison
    continues: bool
    read: int
    reusable: int
    server: Server
    earlier_causes: frozenset[Cause]
    """Of the round before. When a change is undone, the read comes from an older entry and does not clear it."""

    @property
    def old(self) -> Round:
        return self.comparison.old

    @property
    def new(self) -> Round:
        return self.comparison.new

    @property
    def starts_afresh(self) -> bool:
        """It has only a prefix in common with the earlier request, and no history to keep."""
        return not self.continues and not summarises(self.comparison)

    @property
    def lost(self) -> int:
        return self.reusable - self.read

    @property
    def material(self) -> int:
        """Less for a short prompt on a server that caches those, or it could never miss."""
        return min(MATERIAL_TOKENS, self.reusable * 3 // 4)

    @property
    def gap_s(self) -> float | None:
        """Start to start, which is how providers count a lifetime."""
        return None if self.old.time is None or self.new.time is None else self.new.time - self.old.time

    @property
    def lifetime_s(self) -> float | None:
        """Of the longest prefix that the earlier request stored."""
        old, usage = self.old, self.old.reply.usage
        if not old.breakpoints:
            return old.default_lifetime_s
        if usage and usage.cache_write and usage.cache_write_long == 0:
            return old.rules.lifetime_s  # Whatever was asked for, the short one was granted.
        return old.breakpoints[-1][1] or None

    @property
    def read_all_stored(self) -> bool:
        usage = self.old.reply.usage
        stored = usage.cache_read + usage.cache_write if usage else 0
        return self.new.rules.caching == "explicit" and 0 < stored <= self.read

    def was_read(self, offset: int) -> bool:
        """Whether the provider read well past a place, so that nothing there can have broken the prefix."""
        return self.read > offset * 1.15 + self.material / 2
