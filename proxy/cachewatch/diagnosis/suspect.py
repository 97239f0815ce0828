"""A culprit before it is priced."""

from cachewatch.records import ChangedLine, Passage, Record
from cachewatch.vocabulary import Cause, Kind


class Suspect(Record, frozen=True):
    cause: Cause
    detail: str
    offset: int = 0
    """Where in the prompt it starts to cost."""
    path: str | None = None
    kind: Kind | None = None
    variant: str = ""
    """Selects a more specific fix."""
    label: str = ""
    """Tells it from other culprits of its cause, kind and variant. It must not depend on a position."""
    line: int | None = None
    column: int | None = None
    before: str | None = None
    after: str | None = None
    loses_all: bool = False
    """With it, other culprits cost nothing more this time."""
    missing_tokens: int | None = None
    gap_s: float | None = None
    wording: str = ""
    """Selects a more specific fix as a variant does, but is the same finding."""
    passage: Passage | None = None
    changed_lines: tuple[ChangedLine, ...] = ()
