"""The facts about a miss that its culprits rest on."""

from cachewatch.cache.table import Lookup, Query, Table
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.precedent import Precedent
from cachewatch.diagnosis.reads import Reads
from cachewatch.diagnosis.recurrence import Recurrence
from cachewatch.records import Record


class Evidence(Record, frozen=True):
    precedent: Precedent
    reads: Reads
    query: Query
    lookup: Lookup
    table: Table

    @property
    def comparison(self) -> Comparison:
        return self.precedent.relative.comparison

    @property
    def recurrence(self) -> Recurrence:
        return self.precedent.recurrence

    @property
    def old(self) -> Round:
        return self.comparison.old

    @property
    def new(self) -> Round:
        return self.recurrence.new

    @property
    def gap_s(self) -> float | None:
        """Start to start, which is how providers count a lifetime."""
        if self.old.time is None or self.new.time is None:
            return None
        return self.new.time - self.old.time

    def was_read_past(self, offset: int) -> bool:
        """Whether usage clears a place of blame. An opening proves nothing: other traffic keeps those warm."""
        new = self.new
        opening_tokens = new.layout.edges[new.opening_end]
        beyond = self.reads.billed - max(offset, opening_tokens)
        return self.reads.provider_knew_more and beyond >= new.rules.margin_tokens
