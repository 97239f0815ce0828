"""Queries over one consistent snapshot of the history."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cachewatch.history import database, unstored
from cachewatch.history.codec import unpack
from cachewatch.history.store import ALL_APPS, DAY, HOUR, floor, merged
from cachewatch.records import Audit
from cachewatch.summary.figures import moment, when
from cachewatch.summary.tally import Tally

_FIRST_TIME = -(2**62)
_NEWEST_FIRST = "ORDER BY time DESC, rowid DESC"
_CONVERSATIONS = "SELECT id, app, parent, model, tally, run FROM conversations AS c"


class Selection(NamedTuple):
    since: float | None = None
    app: str | None = None

    @property
    def description(self) -> str:
        apps = "all apps" if self.app is None else f"app {self.app}"
        return apps if self.since is None else f"{apps} since {when(moment(self.since))}"

    def where(self, table: str) -> str:
        return f"{table}.time >= :since" + ("" if self.app is None else f" AND {table}.app = :app")

    def values(self, **more: object) -> dict[str, object]:
        return {"since": _FIRST_TIME if self.since is None else self.since, "app": self.app, **more}


class StoredConversation(NamedTuple):
    id: str
    app: str
    parent: str | None
    model: str | None
    tally: Tally
    run: str = ""


@contextmanager
def read_history(path: Path) -> Iterator["Reader"]:
    """Raises HistoryError, also for damage that only a query meets."""
    with database.explained(path), closing(database.open_for_reading(path)) as db:
        db.execute("BEGIN")
        yield Reader(db, unstored.read(path))


@lru_cache(maxsize=4)
def _sum_of_past(blobs: tuple[bytes, ...]) -> Tally:
    """A live page asks every two seconds, when only the last total has changed. The result is shared: read only."""
    return merged(None, (unpack(blob, Tally) for blob in blobs))


class Reader:
    def __init__(self, db: sqlite3.Connection, missing: Sequence[unstored.Missing] = ()) -> None:
        self._db, self._missing = db, missing

    def revision(self) -> int:
        """Changes whenever the history does."""
        return int(self._db.execute("SELECT number FROM revision").fetchone()[0]) + len(self._missing)

    def apps(self, limit: int) -> list[str]:
        query = "SELECT DISTINCT app FROM totals WHERE app != ? ORDER BY app LIMIT ?"
        return [app for (app,) in self._db.execute(query, (ALL_APPS, limit))]

    def tally(self, selection: Selection) -> Tally:
        """Whole days and hours come from stored totals. Only a start within an hour reads single audits."""
        since = _FIRST_TIME if selection.since is None else selection.since
        hour, day = -floor(-since, HOUR), -floor(-since, DAY)
        tally = Tally()
        for table in ("audits", "incidents"):
            query = f"SELECT record FROM {table} WHERE {selection.where(table)} AND time < :hour ORDER BY time"
            for (record,) in self._db.execute(query, selection.values(hour=hour)):
                audit = unpack(record, Audit)
                # A cut stream is in both tables.
                if table == "audits" or audit.result != "ok":
                    tally.add(audit)
        app = ALL_APPS if selection.app is None else selection.app
        query = "SELECT tally FROM totals WHERE app = ? AND span = ? AND start >= ? AND start < ? ORDER BY start"
        spans = (HOUR, hour, day), (DAY, day, -_FIRST_TIME)
        blobs = tuple(blob for span in spans for (blob,) in self._db.execute(query, (app, *span)))
        if blobs:
            tally.merge(_sum_of_past(blobs[:-1]))
            tally.merge(unpack(blobs[-1], Tally))
        for missing in self._missing:
            if missing.time >= since and selection.app in (None, missing.app):
                tally.merge(missing.tally())
        return tally

    def conversation(self, conversation: str) -> StoredConversation | None:
        return next(iter(self._conversations("WHERE id = ?", (conversation,))), None)

    def latest_conversations(
        self, selection: Selection, limit: int, offset: int = 0, roots_only: bool = False
    ) -> list[StoredConversation]:
        """A subagent whose parent is not in the selection counts as a root."""
        root = f"AND NOT EXISTS (SELECT 1 FROM conversations AS p WHERE p.id = c.parent AND {selection.where('p')})"
        return self._conversations(
            f"WHERE {selection.where('c')} {root if roots_only else ''} ORDER BY time DESC LIMIT :limit OFFSET :offset",
            selection.values(limit=limit, offset=offset),
        )

    def costliest_conversations(self, selection: Selection, limit: int) -> list[StoredConversation]:
        return self._conversations(
            f"WHERE {selection.where('c')} ORDER BY usd DESC, tokens DESC, rowid LIMIT :limit",
            selection.values(limit=limit),
        )

    def subagents(self, parent: str, limit: int, offset: int = 0) -> list[StoredConversation]:
        return self._conversations("WHERE parent = ? ORDER BY time DESC LIMIT ? OFFSET ?", (parent, limit, offset))

    def count_subagents(self, parent: str) -> int:
        return int(self._db.execute("SELECT count(*) FROM conversations WHERE parent = ?", (parent,)).fetchone()[0])

    def tally_of_run(self, run: str) -> Tally:
        blobs = self._db.execute("SELECT tally FROM conversations WHERE run = ?", (run,))
        return merged(None, (unpack(blob, Tally) for (blob,) in blobs))

    def lent_pieces(self, conversation: str) -> int:
        """The longest prefix that other conversations read of what this one wrote."""
        found = self._db.execute("SELECT pieces FROM loans WHERE writer = ?", (conversation,)).fetchone()
        return int(found[0]) if found else 0

    def _conversations(self, clauses: str, values: Any) -> list[StoredConversation]:
        rows = self._db.execute(f"{_CONVERSATIONS} {clauses}", values)
        return [
            StoredConversation(id, app, parent, model, unpack(blob, Tally), run)
            for id, app, parent, model, blob, run in rows
        ]

    def latest_requests(self, selection: Selection, limit: int, offset: int = 0) -> list[Audit]:
        """Newest first."""
        return self._audits(
            f"WHERE {selection.where('audits')} ORDER BY time DESC, n DESC LIMIT :limit OFFSET :offset",
            selection.values(limit=limit, offset=offset),
        )

    def latest_errors(self, selection: Selection, limit: int, offset: int = 0) -> list[Audit]:
        """Error replies and cut streams, newest first."""
        clauses = f"WHERE {selection.where('incidents')} AND error NOTNULL {_NEWEST_FIRST} LIMIT :limit OFFSET :offset"
        return self._audits(clauses, selection.values(limit=limit, offset=offset), table="incidents")

    def errors(self, conversation: str, limit: int, offset: int = 0) -> list[Audit]:
        clauses = f"WHERE conversation = ? AND error NOTNULL {_NEWEST_FIRST} LIMIT ? OFFSET ?"
        return self._audits(clauses, (conversation, limit, offset), table="incidents")

    def count_errors(self, conversation: str) -> dict[str, int]:
        query = "SELECT error, count(*) FROM incidents WHERE conversation = ? AND error NOTNULL GROUP BY error"
        return dict(self._db.execute(query, (conversation,)))

    def rounds(self, conversation: str, limit: int, offset: int = 0) -> list[Audit]:
        """A conversation's last `limit` requests before its last `offset`, oldest first."""
        clauses = "WHERE conversation = ? ORDER BY n DESC LIMIT ? OFFSET ?"
        return self._audits(clauses, (conversation, limit, offset))[::-1]

    def rounds_up_to(self, request: str, limit: int) -> list[Audit]:
        """A request, last, after those that led to it. Empty if it is not stored."""
        found = self._find(request)
        return self._audits("WHERE conversation = ? AND n <= ? ORDER BY n DESC LIMIT ?", (*found, limit))[::-1]

    def request_after(self, request: str) -> str | None:
        query = "SELECT id FROM audits WHERE conversation = ? AND n > ? ORDER BY n LIMIT 1"
        found = self._db.execute(query, self._find(request)).fetchone()
        return found[0] if found else None

    def _find(self, request: str) -> tuple[str | None, int | None]:
        found = self._db.execute("SELECT conversation, n FROM audits WHERE id = ?", (request,)).fetchone()
        return found or (None, None)

    def _audits(self, clauses: str, values: Any, table: str = "audits") -> list[Audit]:
        return [unpack(blob, Audit) for (blob,) in self._db.execute(f"SELECT record FROM {table} {clauses}", values)]
