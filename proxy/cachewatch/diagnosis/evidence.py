"""The facts about a miss that its culprits rest on."""

from dataclasses import dataclass

from cachewatch.cache.table import Lookup, Query, Table
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.precedent import Precedent
from cachewatch.diagnosis.reads import Reads
from cachewatch.diagnosis.recurrence import Recurrence
from cachewatch.vocabulary import Cause, Kind


@dataclass(frozen=True, slots=True)
class Evidence:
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


@dataclass(frozen=True, slots=True)
class Suspect:
    """A culprit before it is priced."""

    cause: Cause
    detail: str
    offset: int = 0
    """Where in the prompt it starts to cost."""
    path: str | None = None
    kind: Kind | None = None
    variant: str = ""
    """Selects a more specific fix."""
    label: object = None
    """Tells it from other culprits of its cause, kind and variant. It must not depend on a position."""
    line: int | None = None
    column: int | None = None
    before: str | None = None
    after: str | None = None
    loses_all: bool = False
    """With it, other culprits cost nothing more this time."""
    missing_tokens: int | None = None
    gap_s: float | None = None
