"""Keeps a fleet's sketches within their size and age, from a thread of its own, so that no audit waits for it."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from cachewatch import believed_time, fleet_limits, sql
from cachewatch.config import Config, History
from cachewatch.databases import Database, HistoryError
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.postgres.schemas import open_schema
from cachewatch.sketches import fleet_key, tables
from cachewatch.sketches.database import DISK_SHARE
from cachewatch.sketches.key import DigestKey
from cachewatch.sketches.schema import SCHEMA
from cachewatch.sketches.tables import SHARES, Shelf

INTERVAL_S = 30.0
TIMEOUT_S = 30.0
MAX_PER_STEP = 100
KEPT_SHARE = 0.9
"""Of a full shelf, so that it need not be sorted again at the next round."""
KIND = "pruning of sketches"
OTHER_KEY = (
    "another cachewatch uses this database with a different digest key. If it is a replica, neither reads the other's "
    "conversations and the loss is understated: give all the same history.digest_key, or none, and restart them."
)


class Keeper:
    def __init__(
        self, config: Config, address: DatabaseAddress, key: DigestKey, on_problem: Callable[[str], None]
    ) -> None:
        self.conversations = 0
        self._config, self._address, self._key, self._on_problem = config, address, key, on_problem
        self._started_at = time.time()
        self._has_told = False
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name="sketches", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        pause_s = 0.0
        while not self._stopped.wait(pause_s):
            # The audit's own connection reports a database that is away.
            with suppress(HistoryError), closing(open_schema(self._address, SCHEMA, TIMEOUT_S)) as db:
                self._check_key(db)
                limits = fleet_limits.agree(db, self._config.history)
                while not self._stopped.is_set() and prune_a_step(db, limits, time.time()):
                    pass
                self.conversations = tables.count(db)
            pause_s = INTERVAL_S

    def _check_key(self, db: Database) -> None:
        if self._config.history.digest_key is None:
            fleet_key.offer(db, self._key)  # The database may have been made anew.
        if fleet_key.has_rival(db, self._key, since=self._started_at) and not self._has_told:
            self._has_told = True
            self._on_problem(OTHER_KEY)


def prune_a_step(db: Database, limits: History, now: float) -> bool:
    """Whether to go on. A replica that finds another at work leaves the rest to it."""
    max_bytes = int(limits.max_bytes * DISK_SHARE)
    with sql.writing(db):
        if not sql.claim_all(db, KIND):
            return False
        expiry = believed_time.advance(db, now) - limits.max_age_days * 86_400
        if tables.forget(db, tables.oldest(db, expiry, MAX_PER_STEP)):
            return True
        tables.expire_notes(db, expiry)
        if sql.used_bytes(db) <= max_bytes:
            return False
        if any(_trim(db, shelf, tables.capacity(shelf, max_bytes)) for shelf in SHARES):
            return True
        twentieth = min(MAX_PER_STEP, 1 + tables.count(db) // 20)
        return bool(tables.forget(db, tables.oldest(db, math.inf, twentieth)))


def _trim(db: Database, shelf: Shelf, capacity: int) -> bool:
    """Whether it was too full."""
    count = tables.count(db, shelf)
    if count <= capacity:
        return False
    oldest = f"key IN (SELECT key FROM {shelf} ORDER BY saved_at LIMIT ?)"
    db.execute(sql.delete_free(db, shelf, oldest), (count - int(capacity * KEPT_SHARE),))
    return True
