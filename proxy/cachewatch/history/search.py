"""Finds and orders the conversations of a selection. A *family* is a conversation with its subagents at any depth."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history.selection import FIRST_TIME, Selection
from cachewatch.text import printable

Order = Literal["latest", "started", "spend", "lost"]

WIDENING = 2
"""The latest families are looked for among this many times as many conversations, and then again as many times."""

_SORT_KEYS: dict[Order, tuple[str, str]] = {
    "latest": ("time", "max"),
    "started": ("start", "min"),
    "spend": ("usd", "sum"),
    "lost": ("lost_usd", "sum"),
}
"""The column, and how a family's values are joined."""
_SEARCHED_COLUMNS = ("id", "session", "run", "user_id", "app", "model")


class Search(NamedTuple):
    text: str = ""
    order: Order = "latest"
    """The largest first. It goes by whole conversations, also where the selection has only a part of one."""


def roots(db: Database, selection: Selection, search: Search, limit: int, offset: int) -> list[str]:
    """A family is found by any of its members. A subagent whose parent is not selected counts as a root."""
    if search == Search():
        return _latest_roots(db, selection, limit + offset)[offset:]
    column, joined = _SORT_KEYS[search.order]
    # Each conversation is read once, and UNION ALL ends, because no loop of parents has a root.
    query = f"""
        WITH RECURSIVE members AS (
            SELECT id, parent, {column} AS key, CASE WHEN {_matches(search)} THEN 1 ELSE 0 END AS matches
            FROM conversations AS member WHERE {selection.has_requests("member")}
        ), family AS (
            SELECT member.id AS root, member.id, member.key, member.matches
            FROM members AS member LEFT JOIN members AS above ON above.id = member.parent WHERE above.id IS NULL
            UNION ALL
            SELECT root, child.id, child.key, child.matches
            FROM family JOIN members AS child ON child.parent = family.id WHERE child.parent IS NOT NULL
        )
        SELECT root FROM family GROUP BY root HAVING max(matches) = 1
        ORDER BY {joined}(key) DESC, root LIMIT :limit OFFSET :offset"""
    return _ids(db, query, selection.values(**_values_of(search), limit=limit, offset=offset))


def _latest_roots(db: Database, selection: Selection, count: int) -> list[str]:
    """Climbs from the latest conversations to their roots, so that the many older ones need not be read."""
    has_requests = selection.has_requests
    nth_time = f"SELECT time FROM conversations AS member WHERE {has_requests('member')} ORDER BY time DESC"
    # UNION drops a row that it has seen, so even a loop of parents ends.
    query = f"""
        WITH RECURSIVE climb AS (
            SELECT id, parent, time FROM conversations AS member WHERE {has_requests("member")} AND time >= :oldest
            UNION
            SELECT above.id, above.parent, climb.time FROM climb CROSS JOIN conversations AS above
            WHERE above.id = climb.parent AND {has_requests("above")}
        )
        SELECT id FROM climb WHERE coalesce(parent, '') NOT IN (SELECT id FROM climb)
        GROUP BY id ORDER BY max(time) DESC, id LIMIT :limit"""
    members = count
    while True:
        members *= WIDENING
        oldest = db.execute(f"{nth_time} LIMIT 1 OFFSET :offset", selection.values(offset=members)).fetchone()
        found = _ids(db, query, selection.values(oldest=oldest[0] if oldest else FIRST_TIME, limit=count))
        if len(found) == count or oldest is None:
            return found


def conversations(db: Database, selection: Selection, search: Search, limit: int, offset: int) -> list[str]:
    """Subagents too, each on its own."""
    query = (
        f"SELECT id FROM conversations AS member WHERE {selection.has_requests('member')} AND {_matches(search)}"
        f" ORDER BY {_SORT_KEYS[search.order][0]} DESC, id LIMIT :limit OFFSET :offset"
    )
    return _ids(db, query, selection.values(**_values_of(search), limit=limit, offset=offset))


def subagents(db: Database, selection: Selection, search: Search, parents: Collection[str]) -> dict[str, list[str]]:
    """By parent. Those that match come first."""
    query = (
        f"SELECT parent, id FROM conversations AS member WHERE parent IN ({{}}) AND {selection.has_requests('member')}"
        f" ORDER BY CASE WHEN {_matches(search)} THEN 0 ELSE 1 END, {_SORT_KEYS[search.order][0]} DESC, id"
    )
    found: dict[str, list[str]] = {parent: [] for parent in parents}
    for parent, child in sql.among(db, query, found, selection.values(**_values_of(search))):
        found[parent].append(child)
    return found


def _ids(db: Database, query: str, values: dict[str, object]) -> list[str]:
    return [found for (found,) in db.execute(query, values)]


def _matches(search: Search) -> str:
    """Any part of a name or a tag, or the whole id of a trace or a request."""
    if not search.text:
        return "true"
    in_columns = [_has_text(f"member.{column}") for column in _SEARCHED_COLUMNS]
    scopes = "SELECT tagged FROM tags WHERE " + _has_text("key || '=' || value")
    by_tag = f"SELECT conversation FROM tagged_conversations WHERE tagged IN ({scopes})"
    by_request = "SELECT conversation FROM audits WHERE trace_id = :lowered OR id = :text"
    return f"({' OR '.join(in_columns)} OR member.id IN ({by_tag}) OR member.id IN ({by_request}))"


def _has_text(expression: str) -> str:
    return f"lower({expression}) LIKE :pattern ESCAPE '!'"


def _values_of(search: Search) -> dict[str, str]:
    """Both databases lower only ASCII here. The user's text holds no wildcards."""
    lowered = printable(search.text).encode().lower().decode()
    return {"text": search.text, "lowered": lowered, "pattern": "%" + re.sub(r"[!%_]", r"!\g<0>", lowered) + "%"}
