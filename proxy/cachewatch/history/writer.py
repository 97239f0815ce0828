"""Feeds the history from a thread of its own. Whatever happens to the disk, the caller never waits or fails."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice

from msgspec.structs import replace

from cachewatch.config import Config
from cachewatch.history import database, retention, store
from cachewatch.records import Audit
from cachewatch.sqlite_files import used_bytes
from cachewatch.text import plural

BATCH_INTERVAL_S = 0.5
"""Also the most that `kill -9` can lose."""
RETRY_INTERVAL_S = 5.0
AGE_CHECK_INTERVAL_S = 60.0
MAX_BATCH = 1000
MAX_BACKLOG_BYTES = 32 * 2**20
MAX_WAIT_S = 15.0
"""How long `flush` and `close` wait for a disk that hangs."""


class HistoryWriter:
    """`on_problem` is called from the writer's thread, once for each new problem."""

    def __init__(self, config: Config, on_problem: Callable[[str], None]) -> None:
        self._settings = config.history
        self._path = database.history_path(config)
        self._on_problem = on_problem
        self._db: sqlite3.Connection | None = None
        self._problem: str | None = None
        self._next_age_check = 0.0
        self._changed = threading.Condition()
        self._backlog: deque[tuple[Audit, int]] = deque()
        self._backlog_bytes = 0
        self._dropped = 0
        self._flushes_asked = self._flushes_done = 0
        self._closed = not config.history.enabled
        self._thread = threading.Thread(target=self._run, name="history", daemon=True)
        if not self._closed:
            self._thread.start()

    def add(self, audit: Audit) -> None:
        if self._closed:
            return
        if audit.time is None:
            audit = replace(audit, time=time.time())
        size = _memory_bytes(audit)
        with self._changed:
            if self._backlog_bytes + size > MAX_BACKLOG_BYTES:
                self._dropped += 1
            else:
                self._backlog.append((audit.without_text(), size))
                self._backlog_bytes += size

    def flush(self) -> None:
        """Returns once everything added so far is stored, or the attempt has failed."""
        with self._changed:
            self._flushes_asked += 1
            ticket = self._flushes_asked
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._closed or self._flushes_done >= ticket, MAX_WAIT_S)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(MAX_WAIT_S)

    def _run(self) -> None:
        closing = False
        while not closing:
            with self._changed:
                closing, ticket = self._closed, self._flushes_asked
            self._attempt(closing)
            with self._changed:
                self._flushes_done = ticket
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._closed or self._flushes_asked > self._flushes_done,
                    RETRY_INTERVAL_S if self._problem else BATCH_INTERVAL_S,
                )
        self._disconnect()

    def _attempt(self, last: bool) -> None:
        try:
            with database.explained(self._path):
                self._store_backlog()
            self._problem = None
        except database.HistoryError as error:
            self._fail(str(error))
        except Exception as error:  # Damage can surface as anything, and a dead thread would lose audits in silence.
            self._fail(f"cannot write the history at {self._path}: {type(error).__name__}")
        if last or not self._problem:
            with self._changed:
                lost, self._dropped = self._dropped + (len(self._backlog) if last else 0), 0
            if lost:
                self._on_problem(f"{plural(lost, 'audit')} could not be stored in the history at {self._path}.")

    def _fail(self, problem: str) -> None:
        """The backlog is kept, and the file is opened afresh next time: the user may have replaced it."""
        self._disconnect()
        if problem != self._problem:
            self._problem = problem
            self._on_problem(f"{problem}. Traffic is not affected.")

    def _store_backlog(self) -> None:
        if self._db is not None and self._backlog and not self._path.exists():
            self._disconnect()  # Deleting the file is how people start afresh.
        if self._db is None:
            self._db = database.open_for_writing(self._path)
        # Pruning comes first, because on a full disk it is what makes room.
        if time.monotonic() >= self._next_age_check:
            retention.prune(self._db, self._settings, time.time())
            self._next_age_check = time.monotonic() + AGE_CHECK_INTERVAL_S
        for _ in range(0, len(self._backlog), MAX_BATCH):
            with self._changed:
                batch = [audit for audit, _ in islice(self._backlog, MAX_BATCH)]
            self._append(self._db, batch)
            if used_bytes(self._db) > self._settings.max_bytes:
                retention.prune(self._db, self._settings, time.time())

    def _append(self, db: sqlite3.Connection, batch: list[Audit]) -> None:
        """Stores the head of the backlog and takes it off."""
        unstorable = 0
        try:
            store.append(db, self._path, batch)
        except (ValueError, OverflowError):
            # A value that cannot be encoded would fail at every retry. Halving finds it and saves the rest.
            if half := len(batch) // 2:
                self._append(db, batch[:half])
                self._append(db, batch[half:])
                return
            unstorable = 1
        with self._changed:
            self._dropped += unstorable
            self._backlog_bytes -= sum(self._backlog.popleft()[1] for _ in batch)

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None


def _memory_bytes(audit: Audit) -> int:
    """A rough figure: only the parts that can be long are counted."""
    pieces = sum(len(edit.pieces) for edit in audit.trace.edits) if audit.trace else 0
    return 2000 + 200 * (len(audit.tools) + len(audit.ballast_by_tool)) + 100 * pieces
