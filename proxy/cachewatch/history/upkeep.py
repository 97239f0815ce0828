"""When a writer prunes, and for how long at a time."""

import time
from collections.abc import Callable, Iterator

from cachewatch import fleet_limits, sql
from cachewatch.believed_time import PROOF_S
from cachewatch.config import Config
from cachewatch.databases import Database
from cachewatch.history import retention, unstored
from cachewatch.history.totals import DAY
from cachewatch.text import duration

CHECK_INTERVAL_S = 60.0
TURN_S = 0.25
"""Then the audits that have arrived are written, and whoever waits for them goes on."""


class Upkeep:
    def __init__(self, config: Config, on_notice: Callable[[str], None]) -> None:
        self._settings = self._own_settings = config.history
        self._unstored, self._on_notice = unstored.file_of(config), on_notice
        self._next_check = self._believed_time = 0.0
        self._pruning: Iterator[None] | None = None
        self._has_told_of_leap = False

    @property
    def is_pruning(self) -> bool:
        return self._pruning is not None

    def stop(self) -> None:
        """For when the connection is closed."""
        self._pruning = None

    def check_if_due(self, db: Database) -> None:
        if time.monotonic() < self._next_check:
            return
        now = time.time()
        self._settings = fleet_limits.agree(db, self._own_settings)
        believed = retention.time_to_prune_by(db, now)
        self._next_check = time.monotonic() + CHECK_INTERVAL_S
        if believed is None:
            return
        self._believed_time = believed
        if believed < now and not self._has_told_of_leap:
            self._has_told_of_leap = True
            self._on_notice(
                f"the clock is {duration(now - believed)} past the history's last use. In case it is wrong, "
                f"nothing more expires for {duration(PROOF_S)}"
            )
        unstored.drop_before(self._unstored, believed - self._settings.max_age_days * DAY)
        self._pruning = self._pruning or retention.steps(db, self._settings, believed)

    def prune_if_needed(self, db: Database) -> None:
        # A file knows its size. A server's has to be sampled, which only the regular check does.
        if self._pruning or (not sql.is_shared(db) and sql.used_bytes(db) > self._settings.max_bytes):
            self.prune_for_a_turn(db)

    def prune_for_a_turn(self, db: Database) -> None:
        self._pruning = self._pruning or retention.steps(db, self._settings, self._believed_time)
        until = time.monotonic() + TURN_S
        for _ in self._pruning:
            if time.monotonic() >= until:
                return
        self._pruning = None
