"""Keeps the history within its age and size, oldest first.

Each step is a transaction that only one process at a time may have, and that leaves alone what a writer holds.
"""

import math
import sqlite3
from collections.abc import Callable, Iterator
from functools import partial

from cachewatch import believed_time, sql
from cachewatch.config import History
from cachewatch.databases import Database
from cachewatch.history import conversation_rows, findings, revision, totals
from cachewatch.history.totals import DAY, HOUR, floor
from cachewatch.sqlite_files import give_back_free_pages

KIND = "retention"
MAX_AUDITS_PER_STEP = 2000
"""Keeps a transaction short, so that another process sharing the file is not locked out."""
MAX_PAGES_PER_STEP = 2000
TARGET_SHARE = 0.9
"""Pruning goes a little below the limit, so that it is not needed again after the next batch."""
_TIMES = "SELECT time FROM audits UNION ALL SELECT time FROM incidents"


def prune(db: Database, settings: History, now: float) -> None:
    for _ in steps(db, settings, now):
        pass


def steps(db: Database, settings: History, now: float) -> Iterator[None]:
    """Prunes a little at a time, so that audits can be written in between."""
    # Totals come by the hour, so age is cut at an hour's start and they stay true to the audits that remain.
    oldest = floor(max(now - settings.max_age_days * DAY, 0), HOUR)
    while _alone(db, partial(_drop_expired, db, oldest)):
        yield
    limit_bytes: float = settings.max_bytes
    while _alone(db, partial(_drop_surplus, db, limit_bytes, now)):
        limit_bytes = settings.max_bytes * TARGET_SHARE
        yield
    if isinstance(db, sqlite3.Connection):
        yield from _shrink_file(db)


def time_to_prune_by(db: Database, now: float) -> float | None:
    """None while another process prunes."""
    with sql.writing(db):
        if not sql.claim_all(db, KIND):
            return None
        return believed_time.advance(db, now, db.execute("SELECT max(time) FROM audits").fetchone()[0])


def _alone(db: Database, step: Callable[[], bool]) -> bool:
    """Whether to go on. A process that finds another at work leaves the rest to it."""
    with sql.writing(db):
        return sql.claim_all(db, KIND) and step()


def _drop_expired(db: Database, oldest: float) -> bool:
    if not db.execute("SELECT 1 FROM totals WHERE span = ? AND start < ? LIMIT 1", (HOUR, int(oldest))).fetchone():
        return False
    _drop_before(db, min(oldest, _time_after(db, MAX_AUDITS_PER_STEP) or oldest))
    return True


def _drop_surplus(db: Database, limit_bytes: float, now: float) -> bool:
    if sql.used_bytes(db) <= limit_bytes:
        return False
    (count,) = db.execute(f"SELECT count(*) FROM ({_TIMES} LIMIT ?) AS times", (20 * MAX_AUDITS_PER_STEP,)).fetchone()
    _drop_before(db, _time_after(db, count // 20) or now + DAY)
    return bool(count)


def _shrink_file(db: sqlite3.Connection) -> Iterator[None]:
    if free_pages := db.execute("PRAGMA freelist_count").fetchone()[0]:
        for _ in range(0, free_pages, MAX_PAGES_PER_STEP):
            give_back_free_pages(db, MAX_PAGES_PER_STEP)
            yield
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def _time_after(db: Database, audits: int) -> float | None:
    """A time just past the oldest `audits` + 1 audits."""
    found = db.execute(f"{_TIMES} ORDER BY time LIMIT 1 OFFSET ?", (audits,)).fetchone()
    return math.nextafter(found[0], math.inf) if found else None


def _drop_before(db: Database, time: float) -> None:
    for table in ("audits", "incidents"):
        db.execute(f"DELETE FROM {table} WHERE time < ?", (time,))
    for table in ("tagged_conversations", "loans"):
        db.execute(sql.delete_free(db, table, "time < ?"), (time,))
    conversation_rows.drop_before(db, time)
    # These belong to the totals, which keep the whole hour.
    hour = floor(time, HOUR)
    for table in ("tags", "calls", "unstored"):
        db.execute(sql.delete_free(db, table, "time < ?"), (hour,))
    findings.drop_before(db, hour)
    totals.drop_before(db, time)
    revision.advance(db)
