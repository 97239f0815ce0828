"""Which requests a report or a page is about, and the SQL that says so."""

from collections.abc import Iterable
from typing import NamedTuple

from cachewatch.errors import UserError
from cachewatch.summary.figures import moment, when
from cachewatch.summary.period import parse_since
from cachewatch.tags import MAX_TAGS
from cachewatch.text import printable

LAST_TIME = 86_400 * 2**45
FIRST_TIME = -LAST_TIME
"""Whole days, so that a period without an end needs no shorter sums there."""


class Selection(NamedTuple):
    since: float | None = None
    app: str | None = None
    until: float | None = None
    """The first moment that is left out."""
    tags: tuple[tuple[str, str], ...] = ()
    """A request must have them all."""

    @classmethod
    def parse(
        cls, now: float, since: str | None, until: str | None, app: str | None, tags: Iterable[tuple[str, str]] = ()
    ) -> "Selection":
        """From what a user wrote. Raises UserError."""
        start, end = (None if text is None else parse_since(text, now) for text in (since, until))
        if start is not None and end is not None and end <= start:
            raise UserError(f"the period ends at {when(moment(end))}, which is not after its start")
        wanted = tuple(dict.fromkeys(tags))
        if len(wanted) > MAX_TAGS:
            raise UserError(f"a request has at most {MAX_TAGS} tags")
        return cls(start, app and printable(app), end, wanted)

    @property
    def description(self) -> str:
        parts = ["all apps" if self.app is None else f"app {self.app}"]
        if self.tags:
            parts.append("with " + ", ".join(f"{key}={value}" for key, value in self.tags))
        if self.since is not None:
            parts.append(f"since {when(moment(self.since))}")
        if self.until is not None:
            parts.append(f"until {when(moment(self.until))}")
        return " ".join(parts)

    @property
    def start(self) -> float:
        return FIRST_TIME if self.since is None else self.since

    @property
    def end(self) -> float:
        return LAST_TIME if self.until is None else self.until

    def where(self, table: str) -> str:
        """For audits and incidents."""
        tagged = f" AND {table}.tagged IN ({self.tagged_scopes})" if self.tags else ""
        return f"{table}.time >= :since AND {table}.time < :until{self._of_app(table)}{tagged}"

    def where_conversations(self, table: str) -> str:
        """Those that overlap the period, and that have some request with the tags."""
        ids = f"SELECT conversation FROM tagged_conversations WHERE tagged IN ({self.tagged_scopes})"
        tagged = f" AND {table}.id IN ({ids})" if self.tags else ""
        return f"{table}.time >= :since AND {table}.start < :until{self._of_app(table)}{tagged}"

    def has_requests(self, table: str) -> str:
        """For conversations. One that overlaps the period may have paused through it, or lacked the tags then."""
        if self.since is None and self.until is None:
            return self.where_conversations(table)
        is_inside = f"{table}.start >= :since AND {table}.time < :until"
        has_one = f"EXISTS (SELECT 1 FROM {self.rows_of('audits', f'= {table}.id')})"
        return f"{self.where_conversations(table)} AND ({is_inside} OR {has_one})"

    def rows_of(self, table: str, is_of_conversation: str) -> str:
        """The selected audits or incidents of some conversations, from the table's name on."""
        # Left to itself, SQLite would go through the whole period or app for each conversation.
        index = f"INDEXED BY {table}_by_conversation"
        return f"{table} {index} WHERE conversation {is_of_conversation} AND {self.where(table)}"

    @property
    def tagged_scopes(self) -> str:
        """A query. The selection must have tags."""
        return " INTERSECT ".join(
            f"SELECT DISTINCT tagged FROM tags WHERE key = :key{at} AND value = :value{at}{self._of_app('tags')}"
            for at in range(len(self.tags))
        )

    def _of_app(self, table: str) -> str:
        return "" if self.app is None else f" AND {table}.app = :app"

    def values(self, **more: object) -> dict[str, object]:
        values: dict[str, object] = {"since": self.start, "until": self.end, "app": self.app}
        for at, (key, value) in enumerate(self.tags):
            values |= {f"key{at}": key, f"value{at}": value}
        return values | more
