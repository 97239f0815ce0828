"""The sketches of a fleet, in PostgreSQL. While it is away they read as missing, and the audit goes on."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from cachewatch import sql
from cachewatch.config import Config
from cachewatch.databases import Database
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.postgres.link import Away, ImpatientLink
from cachewatch.sketches import tables
from cachewatch.sketches.keeper import Keeper
from cachewatch.sketches.key import DigestKey
from cachewatch.sketches.schema import SCHEMA
from cachewatch.sketches.tables import Notes, SketchRow

T = TypeVar("T")

WHILE_AWAY = "Until it is back, a request whose round before went to another replica cannot be judged."
QUIET_S = 86_400
"""A replica warns again after its next start. A fleet never starts anew, so it does after a day."""


class FleetSketches:
    memory_bytes = 0

    def __init__(
        self, config: Config, address: DatabaseAddress, key: DigestKey, on_problem: Callable[[str], None]
    ) -> None:
        self._link = ImpatientLink(address, SCHEMA, lambda problem: on_problem(f"{problem}. {WHILE_AWAY}"))
        self._keeper = Keeper(config, address, key, on_problem)

    @property
    def is_lasting(self) -> bool:
        return self._link.is_up

    @property
    def conversations(self) -> int:
        return self._keeper.conversations

    def close(self) -> None:
        self._keeper.stop()
        self._link.close()

    def use(self, action: Callable[[Database], T], otherwise: T) -> T:
        try:
            return self._link.use(action)
        except Away:
            return otherwise

    def write(self, rows: Sequence[SketchRow], notes: Notes) -> set[str]:
        """Returns the conversations that it could not store this time."""

        def write(db: Database) -> set[str]:
            now = time.time()
            with sql.writing(db):
                left = tables.put(db, rows, now).left
            for shelf, values in notes.items():
                tables.shelve(db, shelf, values, now)
            return left

        return self.use(write, {row.id for row in rows}) if rows or notes else set()

    def forget(self, conversation: str) -> None:
        def forget(db: Database) -> None:
            with sql.writing(db):
                tables.forget(db, [conversation])

        self.use(forget, None)

    def is_first_to_warn(self, key: int) -> bool | None:
        """None while the database is away."""
        now = time.time()
        renewal = f"{sql.or_update('key', 'saved_at')} WHERE warnings.saved_at < ?"
        query = f"INSERT INTO warnings VALUES (?, ?) {renewal} RETURNING key"
        return self.use(lambda db: bool(db.execute(query, (key, now, now - QUIET_S)).fetchall()), None)

    def withdraw_warning(self, key: int) -> None:
        self.use(lambda db: db.execute("DELETE FROM warnings WHERE key = ?", (key,)), None)
