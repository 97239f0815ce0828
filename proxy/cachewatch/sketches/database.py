"""The sketches of one machine, in a SQLite file or in memory, within a size and an age.

This is the one place where a failure of that file is contained: it is told once, and from then on memory serves.
"""

import math
import sqlite3
import time
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from cachewatch import believed_time
from cachewatch.config import Config
from cachewatch.databases import Database
from cachewatch.errors import UserError
from cachewatch.sketches import tables
from cachewatch.sketches.key import ONLY_IN_MEMORY
from cachewatch.sketches.schema import SCHEMA
from cachewatch.sketches.tables import Notes, Shelf, SketchRow
from cachewatch.sql import MAX_ROWS
from cachewatch.sqlite_files import explained, give_back_free_pages, open_file, used_bytes, writing

T = TypeVar("T")

FILE_NAME = "sketches.sqlite3"
EXPIRY_INTERVAL_S = 3600.0
DISK_SHARE = 1 / 2
"""Of `history.max_bytes`, beside the history's own."""
MEMORY_SHARE = 1 / 2
"""Of `limits.memory_bytes`, where there is no disk."""


class LocalSketches:
    """With no folder they are in memory."""

    def __init__(self, config: Config, folder: Path | None, on_problem: Callable[[str], None]) -> None:
        self._config, self._on_problem = config, on_problem
        self._path = folder / FILE_NAME if folder else None
        self._db: sqlite3.Connection | None = None
        self._next_expiry = 0.0
        self._size_bytes = self.conversations = 0
        self._use(lambda _: None)

    @property
    def is_lasting(self) -> bool:
        return self._path is not None

    @property
    def memory_bytes(self) -> int:
        return 0 if self.is_lasting else self._size_bytes

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def use(self, action: Callable[[Database], T], _otherwise: T) -> T:
        return self._use(action)

    def write(self, rows: Sequence[SketchRow], notes: Notes) -> set[str]:
        self._use(lambda db: self._write(db, rows, notes))
        return set()

    def forget(self, conversation: str) -> None:
        def forget(db: sqlite3.Connection) -> None:
            with writing(db):
                self._forget(db, [conversation])

        self._use(forget)

    def _use(self, action: Callable[[sqlite3.Connection], T]) -> T:
        if self._path is None:
            return action(self._db or self._open())
        try:
            with explained(self._path, SCHEMA):
                return action(self._db or self._open())
        except UserError as error:
            self._on_problem(f"{error}. {ONLY_IN_MEMORY}")
            self.close()
            self._path = None
            return self._use(action)

    def _open(self) -> sqlite3.Connection:
        self._db = db = open_file(self._path, SCHEMA)
        weakref.finalize(self, db.close)
        # What is deleted was sealed, and overwriting it would double the writes.
        db.execute("PRAGMA secure_delete = OFF")
        self._next_expiry = 0.0
        self._write(db, [], {})
        return db

    @property
    def _max_bytes(self) -> int:
        config = self._config
        return int(config.history.max_bytes * DISK_SHARE if self._path else config.limits.memory_bytes * MEMORY_SHARE)

    def _write(self, db: sqlite3.Connection, rows: Sequence[SketchRow], notes: Notes) -> None:
        now = time.time()
        with writing(db):
            self.conversations += tables.put(db, rows, now).added
            for shelf, values in notes.items():
                tables.shelve(db, shelf, values, now)
                self._trim(db, shelf)
            has_pruned = self._prune(db, now)
        if has_pruned:
            give_back_free_pages(db)

    def _trim(self, db: sqlite3.Connection, shelf: Shelf) -> None:
        capacity = tables.capacity(shelf, self._max_bytes)
        db.execute(f"DELETE FROM {shelf} WHERE rowid <= (SELECT max(rowid) FROM {shelf}) - ?", (capacity,))

    def _prune(self, db: sqlite3.Connection, now: float) -> bool:
        is_due, max_age_s = time.monotonic() >= self._next_expiry, self._config.history.max_age_days * 86_400
        if is_due:
            self._next_expiry = time.monotonic() + min(EXPIRY_INTERVAL_S, max_age_s)
            self._expire(db, believed_time.advance(db, now) - max_age_s)
        self._size_bytes = used_bytes(db)
        is_full = self._size_bytes > self._max_bytes
        while self._size_bytes > self._max_bytes and self._forget(db, tables.oldest(db, math.inf, 1)):
            self._size_bytes = used_bytes(db)
        return is_due or is_full

    def _expire(self, db: sqlite3.Connection, before: float) -> None:
        while self._forget(db, tables.oldest(db, before, MAX_ROWS)):
            pass
        tables.expire_notes(db, before)
        self.conversations = tables.count(db)

    def _forget(self, db: sqlite3.Connection, conversations: list[str]) -> int:
        forgotten = tables.forget(db, conversations)
        self._trim(db, "stubs")
        self.conversations -= forgotten
        return forgotten
