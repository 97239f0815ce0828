"""Finds and orders conversations, and sums each with its subagents. Figures are of the selected requests only."""

import re
from typing import Literal, NamedTuple

from cachewatch.databases import Database
from cachewatch.history.outlay import Outlay, brief_audit, brief_tally
from cachewatch.history.selection import Selection
from cachewatch.records import Record
from cachewatch.summary.tally import Tally
from cachewatch.text import printable

Order = Literal["latest", "started", "spend", "lost"]

_SORT_KEYS: dict[Order, str] = {
    "latest": "max(member.time)",
    "started": "min(member.start)",
    "spend": "sum(member.usd)",
    "lost": "sum(member.lost_usd)",
}
_ITSELF = "SELECT id, id FROM conversations WHERE id = :id"
_SEARCHED_COLUMNS = ("id", "session", "run", "user_id", "app", "model")


class Search(NamedTuple):
    text: str = ""
    order: Order = "latest"
    """The largest first. It goes by whole conversations, also where the selection has only a part of one."""


class Selected(Record, frozen=True):
    """What a list says of a conversation beyond its own record."""

    selected: Outlay
    selected_errors: int
    subagents: int
    """At any depth."""
    with_subagents: Outlay


class Listing:
    def __init__(self, db: Database, selection: Selection) -> None:
        self._db, self._selection = db, selection
        self._tallies: dict[str, Tally] = {}

    def roots(self, search: Search, limit: int, offset: int = 0) -> list[str]:
        """A family is found by any of its members. A subagent whose parent is not selected counts as a root."""
        parent = f"SELECT 1 FROM conversations AS p WHERE p.id = c.parent AND {self._has_requests('p')}"
        roots = f"SELECT id, id FROM conversations AS c WHERE {self._has_requests('c')} AND NOT EXISTS ({parent})"
        query = (
            f"{self._families(roots)} SELECT root FROM family JOIN conversations AS member USING (id)"
            f" GROUP BY root HAVING count(*) FILTER (WHERE {_matches('member', search)}) > 0"
            f" ORDER BY {_SORT_KEYS[search.order]} DESC, root LIMIT :limit OFFSET :offset"
        )
        return self._ids(query, **_values_of(search), limit=limit, offset=offset)

    def conversations(self, search: Search, limit: int, offset: int = 0) -> list[str]:
        """Subagents too, each on its own."""
        query = (
            f"SELECT id FROM conversations AS member WHERE {self._has_requests('member')}"
            f" AND {_matches('member', search)}"
            f" GROUP BY id ORDER BY {_SORT_KEYS[search.order]} DESC, id LIMIT :limit OFFSET :offset"
        )
        return self._ids(query, **_values_of(search), limit=limit, offset=offset)

    def subagents(self, parent: str, search: Search) -> list[str]:
        """Those that match come first."""
        query = (
            f"SELECT id FROM conversations AS member WHERE parent = :id AND {self._has_requests('member')}"
            f" GROUP BY id ORDER BY count(*) FILTER (WHERE {_matches('member', search)}) DESC,"
            f" {_SORT_KEYS[search.order]} DESC, id"
        )
        return self._ids(query, id=parent, **_values_of(search))

    def figures(self, conversation: str) -> Selected:
        members = self._ids(f"{self._families(_ITSELF)} SELECT id FROM family", id=conversation)
        family = Tally()
        for member in members:
            family.merge(self._tally(member))
        errors = self._count("incidents", conversation, "AND error NOTNULL")
        return Selected(Outlay.of(self._tally(conversation)), errors, len(members) - 1, Outlay.of(family))

    def _tally(self, conversation: str) -> Tally:
        if conversation not in self._tallies:
            self._tallies[conversation] = self._read_tally(conversation)
        return self._tallies[conversation]

    def _read_tally(self, conversation: str) -> Tally:
        query = "SELECT tally, start, time FROM conversations WHERE id = ?"
        blob, first, last = self._db.execute(query, (conversation,)).fetchone()
        whole, selection = brief_tally(blob), self._selection
        is_in_period = selection.start <= first and last < selection.end
        if is_in_period and (not selection.tags or self._count("audits", conversation) == whole.audited):
            return whole
        part = Tally()
        query = f"SELECT record FROM {self._rows_of('audits', ':id')}"
        for (record,) in self._db.execute(query, selection.values(id=conversation)):
            part.add(brief_audit(record))
        return part

    def _families(self, roots: str) -> str:
        """UNION drops a row that it has seen, so even a loop of parents ends."""
        return (
            f"WITH RECURSIVE family (root, id) AS ({roots} UNION SELECT root, child.id FROM family"
            f" JOIN conversations AS child ON child.parent = family.id WHERE {self._has_requests('child')})"
        )

    def _has_requests(self, table: str) -> str:
        """One that only overlaps the period may have paused through it, or have had the tags at another time."""
        is_inside = f"{table}.start >= :since AND {table}.time < :until"
        has_one = f"EXISTS (SELECT 1 FROM {self._rows_of('audits', f'{table}.id')})"
        return f"{self._selection.where_conversations(table)} AND ({is_inside} OR {has_one})"

    def _rows_of(self, table: str, conversation: str) -> str:
        # Left to itself, SQLite would go through the whole period or app for each conversation.
        index = f"INDEXED BY {table}_by_conversation"
        return f"{table} {index} WHERE conversation = {conversation} AND {self._selection.where(table)}"

    def _count(self, table: str, conversation: str, condition: str = "") -> int:
        query = f"SELECT count(*) FROM {self._rows_of(table, ':id')} {condition}"
        return int(self._db.execute(query, self._selection.values(id=conversation)).fetchone()[0])

    def _ids(self, query: str, **values: object) -> list[str]:
        return [found for (found,) in self._db.execute(query, self._selection.values(**values))]


def _matches(table: str, search: Search) -> str:
    """Any part of a name or a tag, or the whole id of a trace or a request."""
    if not search.text:
        return "true"
    in_columns = [_has_text(f"{table}.{column}") for column in _SEARCHED_COLUMNS]
    scopes = "SELECT tagged FROM tags WHERE " + _has_text("key || '=' || value")
    by_tag = f"SELECT conversation FROM tagged_conversations WHERE tagged IN ({scopes})"
    by_request = "SELECT conversation FROM audits WHERE trace_id = :lowered OR id = :text"
    return f"({' OR '.join(in_columns)} OR {table}.id IN ({by_tag}) OR {table}.id IN ({by_request}))"


def _has_text(expression: str) -> str:
    return f"lower({expression}) LIKE :pattern ESCAPE '!'"


def _values_of(search: Search) -> dict[str, str]:
    """Both databases lower only ASCII here. The user's text holds no wildcards."""
    lowered = printable(search.text).encode().lower().decode()
    return {"text": search.text, "lowered": lowered, "pattern": "%" + re.sub(r"[!%_]", r"!\g<0>", lowered) + "%"}
