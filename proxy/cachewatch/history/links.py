"""The small tables that link things: tags to their scopes, scopes to conversations, and loans to their writers.

Each row notes when it was last true, so that retention can drop it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history.totals import scope_of_audit
from cachewatch.records import Audit

KEYS = {
    "tags": ("key", "value", "tagged", "app"),
    "tagged_conversations": ("tagged", "conversation"),
    "loans": ("writer",),
}
"""The first columns of each table. The others keep their largest value."""


def note(db: Database, audits: Sequence[Audit]) -> None:
    tags, conversations = [], []
    for audit in audits:
        if tagged := scope_of_audit(audit):
            tags += [(key, value, tagged, audit.app, audit.time or 0) for key, value in audit.tags.items()]
            if audit.conversation and audit.result == "ok":
                conversations.append((tagged, audit.conversation, audit.time or 0))
    keep_largest(db, "tags", tags)
    keep_largest(db, "tagged_conversations", conversations)
    keep_largest(db, "loans", list(_loans(audits)))


def _loans(audits: Sequence[Audit]) -> Iterator[tuple[str, int, float]]:
    """What each request read of another conversation's writes. A replay of the writer alone could not know."""
    for audit in audits:
        carried = audit.trace and audit.trace.carried
        would_read = [carried.donor] if carried and carried.donor else []
        for loan in (*audit.trace.loans, *would_read) if audit.trace else ():
            if loan.writer and loan.writer != audit.conversation:
                yield loan.writer, loan.pieces, audit.time or 0


def keep_largest(db: Database, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
    width = len(KEYS[table])
    stored = sql.take(db, table, KEYS[table], {row[:width] for row in rows})
    sql.insert(db, table, _largest([*stored, *rows], width))


def _largest(rows: Iterable[tuple[Any, ...]], key_width: int) -> list[tuple[Any, ...]]:
    by_key: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for row in rows:
        key = row[:key_width]
        by_key[key] = tuple(map(max, row, by_key.get(key, row)))
    return list(by_key.values())
