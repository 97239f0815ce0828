"""What the diagnosis of a round leaves for the requests that follow it. It holds no text."""

from cachewatch.cache.table import Entry
from cachewatch.diagnosis.rewrites import Rewrites
from cachewatch.diagnosis.suspect import Suspect
from cachewatch.diagnosis.zero_reads import Streak
from cachewatch.records import Record

MAX_EARLIER_ENTRIES = 128
"""About as many rounds. Older ones are left to the table, which a restart empties."""


class Break(Record, frozen=True):
    """A conversation's latest change. It also voided the entries that its earlier rounds had left for forks."""

    suspects: tuple[Suspect, ...]
    blocks: int


class Aftermath(Record, frozen=True):
    keys: list[int]
    entries: dict[int, Entry]
    """What it stored or refreshed, in case the table has no room to keep them."""
    read_tokens: int
    paid_tokens: int
    """The prefix whose write to the cache has been paid for, or set against a loss."""
    rewrites: Rewrites
    streak: Streak
    last_break: Break | None
    earlier_entries: dict[int, Entry]
    """Of the conversation's rounds before, oldest first. After a change or a fork, a request falls back on them."""
    ticking: frozenset[int] = frozenset()

    def all_entries(self) -> dict[int, Entry]:
        entries = dict(self.earlier_entries)
        for key, entry in self.entries.items():
            entries.pop(key, None)
            entries[key] = entry
        while len(entries) > MAX_EARLIER_ENTRIES:
            del entries[next(iter(entries))]
        return entries
