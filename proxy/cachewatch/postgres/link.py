"""A connection for a caller that must not wait, such as the audit. A database that is slow counts as away."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from cachewatch.databases import Database, HistoryError, Schema, closed_on_error
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.postgres.schemas import open_schema

T = TypeVar("T")

TIMEOUT_S = 1.0
"""For one statement."""
ORDINARY_S = 0.05
"""For one use. A database in the same region takes a few milliseconds."""
MAX_LAG_S = 1.0
"""How far the uses may fall behind that pace. The time between them makes up for it."""
RETRY_INTERVAL_S = 2.0
FIRST_WAIT_S = 5.0


class Away(Exception):
    """The database cannot be used now. The link is trying to get it back."""


class ImpatientLink:
    """Use it from one thread. It connects from another. `on_problem` hears once of each spell of absence."""

    def __init__(
        self, address: DatabaseAddress, schema: Schema, on_problem: Callable[[str], None] = lambda _: None
    ) -> None:
        self._address, self._schema, self._on_problem = address, schema, on_problem
        self._db: Database | None = None
        self._lag_s = self._used_at = 0.0
        self._has_told = False
        self._closed, self._has_tried = threading.Event(), threading.Event()
        self._connect_after(0)
        self._has_tried.wait(FIRST_WAIT_S)

    @property
    def is_up(self) -> bool:
        return self._db is not None

    def use(self, action: Callable[[Database], T]) -> T:
        """Raises Away."""
        db, start = self._db, time.monotonic()
        if db is None:
            raise Away
        try:
            result = action(db)
        except HistoryError as error:
            self._give_up(db, str(error))
            raise Away from None
        between_s, self._used_at = start - self._used_at, time.monotonic()
        self._lag_s = max(0.0, self._lag_s - between_s) + max(0.0, self._used_at - start - ORDINARY_S)
        if self._lag_s > MAX_LAG_S:
            self._give_up(db, f"the {self._schema.noun} at {self._address} answers too slowly")
        elif not self._lag_s:
            self._has_told = False
        return result

    def close(self) -> None:
        self._closed.set()
        db, self._db = self._db, None
        if db:
            db.close()

    def _give_up(self, db: Database, problem: str) -> None:
        self._db, self._lag_s = None, 0.0
        db.close()
        self._tell(problem)
        self._connect_after(RETRY_INTERVAL_S)

    def _tell(self, problem: str) -> None:
        if not self._has_told:
            self._has_told = True
            self._on_problem(problem)

    def _connect_after(self, pause_s: float) -> None:
        threading.Thread(target=self._connect, args=(pause_s,), name="link", daemon=True).start()

    def _connect(self, pause_s: float) -> None:
        while self._db is None and not self._closed.wait(pause_s):
            try:
                self._db = self._open()
            except HistoryError as error:
                self._tell(str(error))
            self._has_tried.set()
            pause_s = RETRY_INTERVAL_S
        if self._closed.is_set():
            self.close()

    def _open(self) -> Database:
        db = open_schema(self._address, self._schema, TIMEOUT_S)
        with closed_on_error(db):
            # Every use looks up a few keys. A plan that was made while the tables were small must not scan them.
            db.configure(enable_seqscan="off", enable_hashjoin="off", enable_mergejoin="off")
            # Nor does it wait for the server's disk. A crash then costs the last half second of what it wrote.
            db.configure(synchronous_commit="off")
        return db
