"""Feeds the history from a thread of its own. Whatever happens to the database, the caller never waits or fails."""

import math
import secrets
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cachewatch import sql
from cachewatch.config import Config
from cachewatch.databases import Database, HistoryError
from cachewatch.history import database, store, unstored, upkeep
from cachewatch.history.database import Place
from cachewatch.records import Audit, FindingNews
from cachewatch.text import plural

BATCH_INTERVAL_S = 0.5
"""Also the most that `kill -9` can lose."""
RETRY_INTERVAL_S = 5.0
MAX_BATCH = 1000
MAX_BACKLOG_BYTES = 32 * 2**20
MAX_WAIT_S = 15.0
"""How long `flush` and `close` wait for a disk or a database that hangs."""


class _Batch(NamedTuple):
    name: str
    audits: list[Audit]

    @classmethod
    def of(cls, audits: list[Audit]) -> "_Batch":
        return cls(secrets.token_hex(16), audits)


class HistoryWriter:
    """All callbacks come from the writer's thread.

    `on_problem` is called once for each new problem. `on_settled` takes the `seq` of the audits that have been stored,
    and of those that never will be. `on_notice` is for what is worth saying but is no fault. `on_finding` hears
    of each finding that is fixed or reopens.
    """

    def __init__(
        self,
        config: Config,
        on_problem: Callable[[str], None],
        on_settled: Callable[[list[int], list[int]], None] = lambda _stored, _lost: None,
        on_notice: Callable[[str], None] = lambda _: None,
        on_finding: Callable[[FindingNews], None] = lambda _: None,
    ) -> None:
        self._place, self._unstored = database.history_of(config), unstored.file_of(config)
        self._on_problem, self._on_settled, self._on_finding = on_problem, on_settled, on_finding
        self._upkeep = upkeep.Upkeep(config, on_notice)
        self._db: Database | None = None
        self._problem: str | None = None
        self._in_doubt: _Batch | None = None
        """The batch whose last try failed. It may have been stored all the same."""
        self._changed = threading.Condition()
        self._backlog: deque[tuple[Audit, int]] = deque()
        self._backlog_bytes = 0
        self._dropped: list[int] = []
        self._untold_losses = 0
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
                self._dropped.append(audit.seq)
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
            self._attempt(closing, is_awaited=closing or ticket > self._flushes_done)
            with self._changed:
                self._flushes_done = ticket
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._closed or self._flushes_asked > self._flushes_done,
                    self._pause_s(),
                )
        self._disconnect()

    def _pause_s(self) -> float:
        if self._problem:
            return RETRY_INTERVAL_S
        # Other processes that share the file get their turn too.
        return upkeep.TURN_S if self._upkeep.is_pruning else BATCH_INTERVAL_S

    def _attempt(self, last: bool, is_awaited: bool) -> None:
        try:
            with database.explained(self._place):
                self._store_backlog(is_awaited)
            self._problem = None
        except HistoryError as error:
            self._fail(str(error))
        except Exception as error:  # Damage can surface as anything, and a dead thread would lose audits in silence.
            self._fail(f"cannot write the history at {self._place}: {type(error).__name__}")
        with self._changed:
            lost, self._dropped = self._dropped + [audit.seq for audit, _ in self._backlog if last], []
        if lost:
            self._on_settled([], lost)
            self._untold_losses += len(lost)
        if self._untold_losses and (last or not self._problem):
            self._on_problem(describe_unstored(self._untold_losses, self._place))
            self._untold_losses = 0

    def _fail(self, problem: str) -> None:
        """The backlog is kept, and the history is opened afresh next time: the user may have replaced the file."""
        self._disconnect()
        if problem != self._problem:
            self._problem = problem
            self._on_problem(f"{problem}. Traffic is not affected.")

    def _store_backlog(self, is_awaited: bool) -> None:
        db = self._connected()
        self._upkeep.check_if_due(db)
        has_audits = bool(self._backlog)
        try:
            if self._in_doubt:
                self._append(db, self._in_doubt)
            for _ in range(0, len(self._backlog), MAX_BATCH):
                with self._changed:
                    audits = [audit for audit, _ in islice(self._backlog, MAX_BATCH)]
                self._append(db, _Batch.of(audits))
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                self._upkeep.prune_for_a_turn(db)
            raise
        except HistoryError:
            # A server that is full may take audits again once it has been pruned.
            with suppress(HistoryError):
                self._upkeep.prune_if_needed(db)
            raise
        if sql.is_shared(db):
            self._serve_the_fleet(db, has_audits, is_awaited)
        self._upkeep.prune_if_needed(db)

    def _connected(self) -> Database:
        is_missing = isinstance(self._place, Path) and not self._place.exists()
        if is_missing and self._backlog:
            self._disconnect()  # Deleting the file is how people start afresh.
        if self._db is None:
            if is_missing:
                unstored.drop_before(self._unstored, math.inf)
            self._db = database.open_for_writing(self._place)
        return self._db

    def _serve_the_fleet(self, db: Database, has_caught_up: bool, is_awaited: bool) -> None:
        """An append has caught up with what was postponed before it."""
        with suppress(OSError):
            unstored.hand_over(db, self._unstored)
        if not has_caught_up:
            self._tell(store.catch_up(db, self._place))
        if is_awaited:
            self._tell(store.settle(db, self._place))

    def _tell(self, news: list[FindingNews]) -> None:
        for each in news:
            self._on_finding(each)

    def _append(self, db: Database, batch: _Batch) -> None:
        """Stores the head of the backlog and takes it off."""
        is_stored, news, self._in_doubt = True, [], batch
        try:
            news = store.append(db, self._place, batch.audits, batch.name)
        except (ValueError, OverflowError):
            # A value that cannot be encoded would fail at every retry. Halving finds it and saves the rest.
            if half := len(batch.audits) // 2:
                self._append(db, _Batch.of(batch.audits[:half]))
                self._append(db, _Batch.of(batch.audits[half:]))
                return
            is_stored = False
        seqs = [audit.seq for audit in batch.audits]
        with self._changed:
            self._in_doubt = None
            self._dropped += [] if is_stored else seqs
            self._backlog_bytes -= sum(self._backlog.popleft()[1] for _ in seqs)
        if is_stored:
            self._on_settled(seqs, [])
        self._tell(news)

    def _disconnect(self) -> None:
        self._upkeep.stop()
        if self._db is not None:
            self._db.close()
            self._db = None


def describe_unstored(audits: int, path: Place) -> str:
    return f"{plural(audits, 'audit')} could not be stored in the history at {path}."


def _memory_bytes(audit: Audit) -> int:
    """A rough figure: only the parts that can be long are counted."""
    pieces = sum(len(edit.pieces) for edit in audit.trace.edits) if audit.trace else 0
    return 2000 + 200 * (len(audit.tools) + len(audit.ballast_by_tool)) + 100 * pieces
