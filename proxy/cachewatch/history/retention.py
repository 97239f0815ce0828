"""Keeps the history within its age and size, oldest first."""

import math
import sqlite3
from collections.abc import Iterator

from cachewatch import believed_time
from cachewatch.config import History
from cachewatch.history import totals
from cachewatch.history.totals import DAY, HOUR, floor
from cachewatch.sqlite_files import give_back_free_pages, used_bytes, writing

MAX_AUDITS_PER_STEP = 2000
"""Keeps a transaction short, so that another process sharing the file is not locked out."""
MAX_PAGES_PER_STEP = 2000
TARGET_SHARE = 0.9
"""Pruning goes a little below the limit, so that it is not needed again after the next batch."""
_TIMES = "SELECT time FROM audits UNION ALL SELECT time FROM incidents"


def prune(db: sqlite3.Connection, settings: History, now: float) -> None:
    for _ in steps(db, settings, now):
        pass


def steps(db: sqlite3.Connection, settings: History, now: float) -> Iterator[None]:
    """Prunes a little at a time, so that audits can be written in between."""
    # Totals come by the hour, so age is cut at an hour's start and they stay true to the audits that remain.
    oldest = floor(max(now - settings.max_age_days * DAY, 0), HOUR)
    while db.execute("SELECT 1 FROM totals WHERE span = ? AND start < ?", (HOUR, oldest)).fetchone():
        _drop_before(db, min(oldest, _time_after(db, MAX_AUDITS_PER_STEP) or oldest))
        yield
    if used_bytes(db) > settings.max_bytes:
        while used_bytes(db) > settings.max_bytes * TARGET_SHARE:
            count = db.execute(f"SELECT count(*) FROM ({_TIMES} LIMIT ?)", (20 * MAX_AUDITS_PER_STEP,)).fetchone()[0]
            _drop_before(db, _time_after(db, count // 20) or now + DAY)
            if not count:
                break
            yield
    if free_pages := db.execute("PRAGMA freelist_count").fetchone()[0]:
        for _ in range(0, free_pages, MAX_PAGES_PER_STEP):
            give_back_free_pages(db, MAX_PAGES_PER_STEP)
            yield
        db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def time_to_prune_by(db: sqlite3.Connection, now: float) -> float:
    with writing(db):
        return believed_time.advance(db, now, db.execute("SELECT max(time) FROM audits").fetchone()[0])


def _time_after(db: sqlite3.Connection, audits: int) -> float | None:
    """A time just past the oldest `audits` + 1 audits."""
    found = db.execute(f"{_TIMES} ORDER BY time LIMIT 1 OFFSET ?", (audits,)).fetchone()
    return math.nextafter(found[0], math.inf) if found else None


def _drop_before(db: sqlite3.Connection, time: float) -> None:
    with writing(db):
        for table in ("audits", "incidents", "conversations", "tagged_conversations", "loans"):
            db.execute(f"DELETE FROM {table} WHERE time < ?", (time,))
        # These belong to the totals, which keep the whole hour.
        for table in ("findings", "tags", "calls"):
            db.execute(f"DELETE FROM {table} WHERE time < ?", (floor(time, HOUR),))
        totals.drop_before(db, time)
        db.execute("UPDATE revision SET number = number + 1")
