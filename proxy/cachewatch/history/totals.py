"""Sums of audits by five minutes, the hour and the day, so that a page need not read the audits back.

A *scope* is what a sum covers: one app, all apps, one tag, or the requests of one app that have one set of tags. A sum
is a tally without its findings, and a row for each finding, so that no finding is ever folded into another.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history.codec import pack, unpack
from cachewatch.history.without_outputs import tally_without_outputs
from cachewatch.records import Audit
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

_SLOT = ("app", "span", "start")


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


def scope_of_set(app: str, tags: tuple[tuple[str, str], ...]) -> str:
    return TAGGED + xxh3_64_hexdigest(ascii((app, tags)).encode())


def scope_of_audit(audit: Audit) -> str | None:
    """That of its set of tags, if it has any."""
    return scope_of_set(audit.app, tuple(sorted(audit.tags.items()))) if audit.tags else None


def merged(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.merge(tally)
    return total


def add(db: Database, additions: Mapping[Slot, Iterable[Tally]]) -> None:
    sums: defaultdict[Slot, Tally] = defaultdict(Tally)
    for scope, span, start, blob in sql.take(db, "totals", _SLOT, additions):
        _join(sums, Slot(scope, span, start), unpack(blob, Tally))
    for slot, tallies in additions.items():
        for tally in tallies:
            sums[slot].merge(tally)

    findings: dict[tuple[Any, ...], FindingRow] = {}
    for slot, total in sums.items():
        for basis, ledger in total.ledgers.items():
            findings |= {(*slot, basis, *key): finding for key, finding in ledger.findings.items()}
            ledger.findings = {}
    sql.insert(db, "totals", [(*slot, pack(total)) for slot, total in sums.items()])
    add_findings(db, findings.items())


def _join(sums: dict[Slot, Tally], slot: Slot, part: Tally) -> None:
    """Nearly every sum has one part, which then need not be copied."""
    if slot in sums:
        sums[slot].merge(part)
    else:
        sums[slot] = part


def add_findings(db: Database, additions: Collection[tuple[tuple[Any, ...], FindingRow]]) -> None:
    """Each comes with its slot, basis, nature, app and id."""
    sums: defaultdict[tuple[Any, ...], FindingRow] = defaultdict(FindingRow)
    columns = (*_SLOT, "basis", "nature", "of_app", "finding")
    for *stored_key, blob in sql.take(db, "finding_totals", columns, {key for key, _ in additions}):
        sums[tuple(stored_key)].merge(unpack(blob, FindingRow))
    for key, finding in additions:
        sums[key].merge(finding)
    sql.insert(db, "finding_totals", [(*key, pack(total)) for key, total in sums.items()])


class _Stored(NamedTuple):
    """The sums of all the wanted scopes for one span of time, still packed."""

    tallies: tuple[bytes, ...]
    findings: tuple[tuple[Basis, Nature, str, str, bytes], ...]
    with_outputs: bool
    """Whether the sizes of the tools' outputs are wanted."""


def read(db: Database, stretches: Sequence[tuple[Stretch, Sequence[str]]], with_outputs: bool) -> Tally:
    """`stretches` are in the order of time, each with its scopes.

    The past does not change, so it is summed in blocks that are remembered. They lie on a fixed grid, so periods
    that differ only at their ends share the rest.
    """
    stored = [
        (stretch.span, *found) for stretch, scopes in stretches for found in _stored(db, scopes, stretch, with_outputs)
    ]
    total = Tally()
    if stored:
        blocks = groupby(stored[:-1], lambda it: (it[0], floor(it[1], it[0] * SPANS_PER_BLOCK)))
        total.merge(_sum_of_past(tuple(tuple(sums for _, _, sums in block) for _, block in blocks)))
        _add_stored(total, stored[-1][2])
    return total


def _stored(db: Database, scopes: Sequence[str], stretch: Stretch, with_outputs: bool) -> list[tuple[int, _Stored]]:
    """With their starts, oldest first."""
    tallies, findings = defaultdict(list), defaultdict(list)
    for start, blob in rows_of(db, "start, tally FROM totals", scopes, stretch):
        tallies[start].append(blob)
    for found in rows_of(db, "start, basis, nature, of_app, finding, record FROM finding_totals", scopes, stretch):
        findings[found[0]].append(found[1:])
    return [(start, _Stored(tuple(tallies[start]), tuple(findings[start]), with_outputs)) for start in sorted(tallies)]


def rows_of(db: Database, columns_and_table: str, scopes: Sequence[str], stretch: Stretch) -> list[Any]:
    query = f"SELECT {columns_and_table} WHERE span = :span AND app IN ({{}}) AND start >= :start AND start < :end"
    return sql.among(db, query, scopes, stretch._asdict()) if stretch.start < stretch.end else []


def _add_stored(total: Tally, stored: _Stored) -> None:
    for blob in stored.tallies:
        total.merge(unpack(blob, Tally) if stored.with_outputs else tally_without_outputs(blob))
    for basis, nature, app, finding, record in stored.findings:
        part = unpack(record, FindingRow)
        earlier = total.ledgers[basis].findings.setdefault((nature, app, finding), part)
        if earlier is not part:
            earlier.merge(part)


@lru_cache(maxsize=4)
def _sum_of_past(blocks: tuple[tuple[_Stored, ...], ...]) -> Tally:
    """A live page asks every two seconds, when only the last total has changed. The result is shared: read only."""
    return merged(map(_sum_of_block, blocks))


@lru_cache(maxsize=REMEMBERED_BLOCKS)
def _sum_of_block(block: tuple[_Stored, ...]) -> Tally:
    total = Tally()
    for stored in block:
        _add_stored(total, stored)
    return total


def drop_before(db: Database, time: float) -> None:
    """The hour in which `time` lies stays whole.

    If its day loses an hour, that day is *cut*: it has no sum any more, and is read from the hours that are left.
    Summing it again instead would race with writers that add to it.
    """
    hour, day = floor(time, HOUR), floor(time, DAY)
    (last_lost,) = db.execute("SELECT max(start) FROM totals WHERE span = ? AND start < ?", (HOUR, hour)).fetchone()
    if last_lost is None:
        return  # A busy hour takes many steps, and the rest of this reads every sum.
    if last_lost >= day and day not in cut_days(db):
        db.execute("INSERT INTO cut_days VALUES (?)", (day,))
    db.execute("DELETE FROM cut_days WHERE start < ?", (day,))
    is_gone = f"start + span <= ? OR (span = {DAY} AND start IN (SELECT start FROM cut_days))"
    for table in ("totals", "finding_totals"):
        db.execute(sql.delete_free(db, table, is_gone), (hour,))


def cut_days(db: Database) -> list[int]:
    return [start for (start,) in db.execute("SELECT DISTINCT start FROM cut_days ORDER BY start")]
