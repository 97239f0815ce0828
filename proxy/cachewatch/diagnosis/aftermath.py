"""What the diagnosis of a round leaves for the requests that follow it. It holds no text."""

from dataclasses import dataclass

from cachewatch.cache.table import Entry
from cachewatch.diagnosis.rewrites import Rewrites
from cachewatch.diagnosis.suspect import Suspect
from cachewatch.diagnosis.zero_reads import Streak


@dataclass(frozen=True, slots=True)
class Break:
    """A conversation's latest change. It also voided the entries that its earlier rounds had left for forks."""

    suspects: tuple[Suspect, ...]
    blocks: int


@dataclass(frozen=True, slots=True)
class Aftermath:
    keys: list[int]
    entries: dict[int, Entry]
    """What it stored or refreshed, in case the table has no room to keep them."""
    read_tokens: int
    paid_tokens: int
    """The prefix whose write to the cache has been paid for, or set against a loss."""
    rewrites: Rewrites
    streak: Streak
    last_break: Break | None
