"""Follows each audit until the history has it, so that those which it never gets are counted all the same."""

import asyncio
import time
from contextlib import closing, suppress

import structlog

from cachewatch.config import Config
from cachewatch.databases import HistoryError
from cachewatch.history import database, unstored
from cachewatch.history.unstored import Missing
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.records import Audit
from cachewatch.summary.counters import Cost

GATHER_S = 1.0
"""Losses come in bursts, and a burst makes one line."""

log = structlog.get_logger()


class Receipts:
    def __init__(self, config: Config) -> None:
        self._path = unstored.file_of(config)
        self.history = database.history_of(config)
        self._is_enabled = config.history.enabled
        self._awaited: dict[int, Missing] = {}
        self._unwritten: dict[tuple[str, str], Missing] = {}
        self._writing: asyncio.Task[None] | None = None

    def expect(self, audit: Audit) -> None:
        if self._is_enabled:
            self._awaited[audit.seq] = _missing(audit)

    def settle(self, stored: list[int], lost: list[int]) -> None:
        for seq in stored:
            self._awaited.pop(seq, None)
        for seq in lost:
            if missing := self._awaited.pop(seq, None):
                self._note(missing)

    def give_up(self) -> int:
        """For when the worker is gone. Returns how many audits it took with it."""
        lost = list(self._awaited)
        self.settle([], lost)
        return len(lost)

    def never_sent(self, audit: Audit) -> None:
        if self._is_enabled:
            self._note(_missing(audit))

    def _note(self, missing: Missing) -> None:
        if earlier := self._unwritten.get((missing.app, missing.result)):
            missing.spend.merge(earlier.spend)
        self._unwritten[missing.app, missing.result] = missing
        self._writing = self._writing or asyncio.create_task(self._write_soon())

    async def _write_soon(self) -> None:
        await asyncio.sleep(GATHER_S)
        self._writing = None
        await self.write()

    async def write(self) -> None:
        if self._writing:
            self._writing.cancel()
        rows, self._unwritten, self._writing = list(self._unwritten.values()), {}, None
        try:
            if rows:
                await asyncio.to_thread(unstored.append, self._path, rows)
        except OSError as error:
            requests = sum(row.spend.count for row in rows)
            log.error("losses_not_noted", requests=requests, reason=f"reports will not mention them: {error.strerror}")

    async def close(self) -> None:
        await self.write()
        if self._is_enabled and isinstance(self.history, DatabaseAddress) and self._path.exists():
            await asyncio.to_thread(self._hand_over)

    def _hand_over(self) -> None:
        """The worker does so while it runs. If the database is away, the next start in this folder does."""
        with suppress(HistoryError, OSError), closing(database.open_for_writing(self.history)) as db:
            unstored.hand_over(db, self._path)


def _missing(audit: Audit) -> Missing:
    spend = Cost()
    spend.add(audit.input_tokens, audit.cost_usd)
    return Missing(audit.time or time.time(), audit.app, audit.result, audit.reason, spend)
