"""Tells the worker that a call from telemetry has been counted, before it reaches the metrics or the log."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from cachewatch.apis.call import Call
from cachewatch.audit.calls import audit_about
from cachewatch.audit.likeness import marks_of, marks_of_twins
from cachewatch.config import Config
from cachewatch.history import database, once
from cachewatch.lru import Lru
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.postgres.link import Away, ImpatientLink
from cachewatch.records import Audit, TokenUsage
from cachewatch.sqlite_files import open_read_only

REMEMBERED_NAMES = 60_000
"""An id and two marks for each call. They cover what the history has yet to store. It is asked about all others."""


class Repeats:
    def __init__(self, config: Config) -> None:
        place = database.history_of(config) if config.history.enabled else None
        self._path = place if isinstance(place, Path) else None
        self._link = (
            ImpatientLink(place, database.schema())
            if isinstance(place, DatabaseAddress) and config.ingest_listen
            else None
        )
        self._recent: Lru[str, bool] = Lru(REMEMBERED_NAMES)
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    def note(self, audit: Audit) -> None:
        for name in (audit.reply_id or audit.id, *marks_of(audit)):
            self._recent.setdefault(name, True)

    def has(self, call: Call) -> bool:
        audit = audit_about(call, store_user=False)
        if usage := call.reply.usage:
            audit = replace(
                audit, usage=TokenUsage(usage.input_total, usage.cache_read, usage.cache_write, usage.output)
            )
        if any(map(self._recent.get, (audit.reply_id or audit.id, *marks_of_twins(audit)))):
            return True
        # The writer reports a history that is out of order, and itself stores no call twice.
        with suppress(OSError, sqlite3.Error, Away):
            if self._link:
                return self._link.use(lambda db: once.would_repeat(db, audit))
            if db := self._history():
                return once.would_repeat(db, audit)
        return False

    def _history(self) -> sqlite3.Connection | None:
        if self._path is None:
            return None
        # Deleting the file is how people start afresh.
        inode = self._path.stat().st_ino
        if self._db is None or inode != self._inode:
            self.close()
            self._db, self._inode = open_read_only(self._path), inode
        return self._db

    def close(self) -> None:
        if self._link:
            self._link.close()
        if self._db:
            self._db.close()
        self._db = None
