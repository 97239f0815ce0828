"""Feeds the history from a thread of its own. Whatever happens to the disk, the caller never waits or fails."""

import math
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from cachewatch.believed_time import PROOF_S
from cachewatch.config import Config
from cachewatch.history import database, retention, store, unstored
from cachewatch.history.totals import DAY
from cachewatch.records import Audit, FindingNews
from cachewatch.sqlite_files import used_bytes
from cachewatch.text import duration, plural

BATCH_INTERVAL_S = 0.5
"""Also the most that `kill -9` can lose."""
RETRY_INTERVAL_S = 5.0
AGE_CHECK_INTERVAL_S = 60.0
MAX_BATCH = 1000
MAX_BACKLOG_BYTES = 32 * 2**20
PRUNING_TURN_S = 0.25
"""Then the audits that have arrived are written, and whoever waits for them goes on."""
MAX_WAIT_S = 15.0
"""How long `flush` and `close` wait for a disk that hangs."""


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
        self._settings = config.history
        self._path = database.history_path(config)
        self._on_problem, self._on_settled, self._on_notice = on_problem, on_settled, on_notice
        self._on_finding = on_finding
        self._db: sqlite3.Connection | None = None
        self._problem: str | None = None
        self._next_age_check = self._believed_time = 0.0
        self._pruning: Iterator[None] | None = None
        self._has_told_of_leap = False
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
            self._attempt(closing)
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
        return PRUNING_TURN_S if self._pruning else BATCH_INTERVAL_S

    def _attempt(self, last: bool) -> None:
        try:
            with database.explained(self._path):
                self._store_backlog()
            self._problem = None
        except database.HistoryError as error:
            self._fail(str(error))
        except Exception as error:  # Damage can surface as anything, and a dead thread would lose audits in silence.
            self._fail(f"cannot write the history at {self._path}: {type(error).__name__}")
        with self._changed:
            lost, self._dropped = self._dropped + [audit.seq for audit, _ in self._backlog if last], []
        if lost:
            self._on_settled([], lost)
            self._untold_losses += len(lost)
        if self._untold_losses and (last or not self._problem):
            self._on_problem(describe_unstored(self._untold_losses, self._path))
            self._untold_losses = 0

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
            if not self._path.exists():
                unstored.drop_before(self._path, math.inf)
            self._db = database.open_for_writing(self._path)
        db = self._db
        if time.monotonic() >= self._next_age_check:
            self._check_age(db)
        try:
            for _ in range(0, len(self._backlog), MAX_BATCH):
                with self._changed:
                    batch = [audit for audit, _ in islice(self._backlog, MAX_BATCH)]
                self._append(db, batch)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL:
                self._prune_for_a_turn(db)
            raise
        if self._pruning or used_bytes(db) > self._settings.max_bytes:
            self._prune_for_a_turn(db)

    def _check_age(self, db: sqlite3.Connection) -> None:
        now = time.time()
        self._believed_time = retention.time_to_prune_by(db, now)
        if self._believed_time < now and not self._has_told_of_leap:
            self._has_told_of_leap = True
            self._on_notice(
                f"the clock is {duration(now - self._believed_time)} past the history's last use. In case it is wrong, "
                f"nothing more expires for {duration(PROOF_S)}"
            )
        unstored.drop_before(self._path, self._believed_time - self._settings.max_age_days * DAY)
        self._pruning = self._pruning or retention.steps(db, self._settings, self._believed_time)
        self._next_age_check = time.monotonic() + AGE_CHECK_INTERVAL_S

    def _prune_for_a_turn(self, db: sqlite3.Connection) -> None:
        self._pruning = self._pruning or retention.steps(db, self._settings, self._believed_time)
        until = time.monotonic() + PRUNING_TURN_S
        for _ in self._pruning:
            if time.monotonic() >= until:
                return
        self._pruning = None

    def _append(self, db: sqlite3.Connection, batch: list[Audit]) -> None:
        """Stores the head of the backlog and takes it off."""
        is_stored, news = True, []
        try:
            news = store.append(db, self._path, batch)
        except (ValueError, OverflowError):
            # A value that cannot be encoded would fail at every retry. Halving finds it and saves the rest.
            if half := len(batch) // 2:
                self._append(db, batch[:half])
                self._append(db, batch[half:])
                return
            is_stored = False
        seqs = [audit.seq for audit in batch]
        if is_stored:
            self._on_settled(seqs, [])
        for each in news:
            self._on_finding(each)
        with self._changed:
            self._dropped += [] if is_stored else seqs
            self._backlog_bytes -= sum(self._backlog.popleft()[1] for _ in batch)

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = self._pruning = None


def describe_unstored(audits: int, path: Path) -> str:
    return f"{plural(audits, 'audit')} could not be stored in the history at {path}."


def _memory_bytes(audit: Audit) -> int:
    """A rough figure: only the parts that can be long are counted."""
    pieces = sum(len(edit.pieces) for edit in audit.trace.edits) if audit.trace else 0
    return 2000 + 200 * (len(audit.tools) + len(audit.ballast_by_tool)) + 100 * pieces
