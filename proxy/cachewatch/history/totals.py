"""Sums of audits by five minutes, the hour and the day, so that a page need not read the audits back.

A *scope* is what a sum covers: one app, all apps, one tag, or the requests of one app that have one set of tags. A sum
is a tally without its findings, and a row for each finding, so that no finding is ever folded into another.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from cachewatch.history.codec import pack, unpack
from cachewatch.summary.counters import row
from cachewatch.summary.ledger import Basis
from cachewatch.summary.rows import FindingRow, Nature
from cachewatch.summary.tally import Tally

SLICE = 300
"""Short enough that the audits of one can be read back while a page waits."""
HOUR = 3600
DAY = 24 * HOUR
ALL_APPS = "\n"
TAGGED = "\t"
"""Opens the scope of a set of tags. No app's name can be taken for either, as names are printable."""
SPANS_PER_BLOCK = 6
REMEMBERED_BLOCKS = 32
"""A month is six blocks, and each end of a period up to six more. This holds a few selections."""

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


def scope_of_tag(key: str, value: str) -> str:
    """It spares a page the adding up of every set that has the tag. It has no slices, as a period needs few."""
    return f"{TAGGED}{key}={value}"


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


class _Stored(NamedTuple):
    """The sums of all the wanted scopes for one span of time, still packed."""

    tallies: tuple[bytes, ...]
    findings: tuple[tuple[Basis, Nature, str, str, bytes], ...]


def read(db: sqlite3.Connection, stretches: Sequence[tuple[Stretch, Sequence[str]]]) -> Tally:
    """`stretches` are in the order of time, each with its scopes.

    The past does not change, so it is summed in blocks that are remembered. They lie on a fixed grid, so periods
    that differ only at their ends share the rest.
    """
    stored = [(stretch.span, *found) for stretch, scopes in stretches for found in _stored(db, scopes, stretch)]
    total = Tally()
    if stored:
        blocks = groupby(stored[:-1], lambda it: (it[0], floor(it[1], it[0] * SPANS_PER_BLOCK)))
        total.merge(_sum_of_past(tuple(tuple(sums for _, _, sums in block) for _, block in blocks)))
        _add_stored(total, stored[-1][2])
    return total


def _stored(db: sqlite3.Connection, scopes: Sequence[str], stretch: Stretch) -> list[tuple[int, _Stored]]:
    """With their starts, oldest first."""
    tallies, findings = defaultdict(list), defaultdict(list)
    where = "WHERE app = ? AND span = ? AND start >= ? AND start < ?"
    for scope in scopes:
        for start, blob in db.execute(f"SELECT start, tally FROM totals {where}", (scope, *stretch)):
            tallies[start].append(blob)
        query = f"SELECT start, basis, nature, of_app, finding, record FROM finding_totals {where}"
        for found in db.execute(query, (scope, *stretch)):
            findings[found[0]].append(found[1:])
    return [(start, _Stored(tuple(tallies[start]), tuple(findings[start]))) for start in sorted(tallies)]


def _add_stored(total: Tally, stored: _Stored) -> None:
    for blob in stored.tallies:
        total.merge(unpack(blob, Tally))
    for basis, nature, app, finding, record in stored.findings:
        row(total.ledgers[basis].findings, (nature, app, finding), FindingRow).merge(unpack(record, FindingRow))


@lru_cache(maxsize=4)
def _sum_of_past(blocks: tuple[tuple[_Stored, ...], ...]) -> Tally:
    """A live page asks every two seconds, when only the last total has changed. The result is shared: read only."""
    return merged(None, map(_sum_of_block, blocks))


@lru_cache(maxsize=REMEMBERED_BLOCKS)
def _sum_of_block(block: tuple[_Stored, ...]) -> Tally:
    total = Tally()
    for stored in block:
        _add_stored(total, stored)
    return total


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
        left = read(db, [(Stretch(HOUR, day, day + DAY), [scope])])
        if left.results:
            add(db, Slot(scope, DAY, day), [left])
