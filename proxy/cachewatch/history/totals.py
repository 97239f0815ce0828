"""Sums of audits by five minutes, the hour and the day, so that a page need not read the audits back.

A *scope* is what a sum covers: one app, all apps, or the requests of one app that have one set of tags. A sum is a
tally without its findings, and a row for each finding, so that no finding is ever folded into another.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from cachewatch.history.codec import pack, unpack
from cachewatch.summary.counters import row
from cachewatch.summary.rows import FindingRow
from cachewatch.summary.tally import Tally

SLICE = 300
"""Short enough that the audits of one can be read back while a page waits."""
HOUR = 3600
DAY = 24 * HOUR
ALL_APPS = "\n"
TAGGED = "\t"
"""Opens the scope of a set of tags. No app's name can be taken for either, as names are printable."""

_FINDING = "app = ? AND span = ? AND start = ? AND basis = ? AND nature = ? AND of_app = ? AND finding = ?"


class Slot(NamedTuple):
    scope: str
    span: int
    start: int


class Stretch(NamedTuple):
    """The sums of one span that start from `start` on and before `end`."""

    span: int
    start: float
    end: float


def floor(time: float, span: int) -> int:
    return int(time // span) * span


def merged(stored: bytes | None, tallies: Iterable[Tally]) -> Tally:
    total = unpack(stored, Tally) if stored else Tally()
    for tally in tallies:
        total.merge(tally)
    return total


def add(db: sqlite3.Connection, slot: Slot, tallies: Iterable[Tally]) -> None:
    stored = db.execute("SELECT tally FROM totals WHERE app = ? AND span = ? AND start = ?", slot).fetchone()
    total = merged(stored and stored[0], tallies)
    for basis, ledger in total.ledgers.items():
        for key, finding in ledger.findings.items():
            _add_finding(db, (*slot, basis, *key), finding)
        ledger.findings = {}
    db.execute("REPLACE INTO totals VALUES (?, ?, ?, ?)", (*slot, pack(total)))


def _add_finding(db: sqlite3.Connection, key: tuple[object, ...], finding: FindingRow) -> None:
    stored = db.execute(f"SELECT record FROM finding_totals WHERE {_FINDING}", key).fetchone()
    total = unpack(stored[0], FindingRow) if stored else FindingRow()
    total.merge(finding)
    db.execute("REPLACE INTO finding_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*key, pack(total)))


def read(db: sqlite3.Connection, scopes: Sequence[str], stretches: Sequence[Stretch]) -> Tally:
    """`stretches` are in the order of time."""
    total = Tally()
    blobs = tuple(blob for (blob,) in _rows(db, "tally FROM totals", scopes, stretches))
    if blobs:
        total.merge(_sum_of_past(blobs[:-1]))
        total.merge(unpack(blobs[-1], Tally))
    columns = "basis, nature, of_app, finding, record FROM finding_totals"
    for basis, nature, app, finding, record in _rows(db, columns, scopes, stretches):
        findings = total.ledgers[basis].findings
        row(findings, (nature, app, finding), FindingRow).merge(unpack(record, FindingRow))
    return total


def _rows(db: sqlite3.Connection, what: str, scopes: Sequence[str], stretches: Sequence[Stretch]) -> Iterator[Any]:
    query = f"SELECT {what} WHERE app = ? AND span = ? AND start >= ? AND start < ? ORDER BY start"
    for stretch in stretches:
        for scope in scopes:
            yield from db.execute(query, (scope, *stretch))


@lru_cache(maxsize=4)
def _sum_of_past(blobs: tuple[bytes, ...]) -> Tally:
    """A live page asks every two seconds, when only the last total has changed. The result is shared: read only."""
    return merged(None, (unpack(blob, Tally) for blob in blobs))


def drop_before(db: sqlite3.Connection, time: float) -> None:
    """The hour in which `time` lies stays whole. Its day is summed again from the hours that are left."""
    hour, day = floor(time, HOUR), floor(time, DAY)
    cut = "SELECT DISTINCT app FROM totals WHERE span = ? AND start >= ? AND start < ?"
    scopes = [scope for (scope,) in db.execute(cut, (HOUR, day, hour))]
    for table in ("totals", "finding_totals"):
        db.execute(f"DELETE FROM {table} WHERE start + span <= ?", (hour,))
        days = [Slot(scope, DAY, day) for scope in scopes]
        db.executemany(f"DELETE FROM {table} WHERE app = ? AND span = ? AND start = ?", days)
    for scope in scopes:
        left = read(db, [scope], [Stretch(HOUR, day, day + DAY)])
        if left.results:
            add(db, Slot(scope, DAY, day), [left])
