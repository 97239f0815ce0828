"""Spend and loss over time, in steps that add up to the totals of the same selection."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from cachewatch.databases import Database
from cachewatch.history.outlay import brief_audit, brief_tally, brief_tally_with_runs
from cachewatch.history.selection import Selection
from cachewatch.history.spans import SPANS, cover, scopes_of
from cachewatch.history.totals import DAY, HOUR, SLICE, Stretch, floor, merged, rows_of
from cachewatch.records import Record
from cachewatch.summary.figures import Figure
from cachewatch.summary.ledger import Basis, Ledger
from cachewatch.summary.tally import Tally

MAX_STEPS = 48
MAX_SINGLE_AUDITS = 1000
"""A step shorter than a slice has no stored sum, so it is only for a selection as small as this."""
_STEPS_S = (1, 10, 60, SLICE, 3 * SLICE, HOUR, 3 * HOUR, 6 * HOUR, DAY, 7 * DAY)


class Step(Record, frozen=True):
    start: datetime
    spend: Figure
    lost: Figure


class Timeline(Record, frozen=True):
    basis: Basis
    step_s: int
    steps: list[Step]
    """From the first request to the last, oldest first, with the empty ones."""


def read_timeline(db: Database, selection: Selection, whole: Tally) -> Timeline:
    """`whole` is the tally of the selection."""
    step_s = _step_s(db, selection, whole)
    by_start: defaultdict[int, Ledger] = defaultdict(Ledger)
    for time, tally in _sums(db, selection, step_s, brief_tally):
        if ledger := tally.ledgers.get(whole.main_basis):
            by_start[floor(time, step_s)].merge(ledger)
    starts = range(min(by_start), max(by_start) + 1, step_s) if by_start else ()
    return Timeline(whole.main_basis, step_s, [_step(start, by_start[start]) for start in starts])


def read_brief(db: Database, selection: Selection) -> Tally:
    """A tally that has only what `history.outlay` names."""
    return merged(tally for _, tally in _sums(db, selection, DAY, brief_tally_with_runs))


def _step(start: int, ledger: Ledger) -> Step:
    return Step(datetime.fromtimestamp(start, UTC), Figure.of(ledger.spend), Figure.of(ledger.lost))


def _step_s(db: Database, selection: Selection, whole: Tally) -> int:
    # The tally's own times leave out the requests that were not audited, which may have a spend.
    times = []
    for table in ("audits", "incidents"):
        for end in ("min", "max"):
            found = db.execute(_outermost(end, table, selection), selection.values())
            times += [time for (time,) in found if time is not None]
    length_s = max(times) - min(times) if times else 0
    shortest_s = 0 if times and sum(whole.results.values()) <= MAX_SINGLE_AUDITS else SLICE
    fitting = (step_s for step_s in _STEPS_S if step_s >= shortest_s and length_s < step_s * MAX_STEPS)
    return next(fitting, floor(length_s / MAX_STEPS, DAY) + DAY)


def _outermost(end: str, table: str, selection: Selection) -> str:
    """The query for the first or the last time. An index has it at once for one set of tags, but not for several."""
    if table == "audits" and selection.tags:
        of_scope = f"SELECT {end}(time) FROM audits WHERE tagged = scopes.tagged AND time >= :since AND time < :until"
        return f"SELECT ({of_scope}) FROM ({selection.tagged_scopes}) AS scopes"
    return f"SELECT {end}(time) FROM {table} WHERE {selection.where(table)}"


def _sums(
    db: Database, selection: Selection, step_s: int, decode: Callable[[bytes], Tally]
) -> Iterator[tuple[float, Tally]]:
    """Each lies within one step."""
    for part in cover(db, selection, [span for span in SPANS if step_s % span == 0]):
        if isinstance(part, Stretch):
            rows = rows_of(db, "start, tally FROM totals", scopes_of(db, selection, part.span), part)
            yield from ((start, decode(blob)) for start, blob in rows)
        else:
            yield from _sums_of_audits(db, part, step_s).items()


def _sums_of_audits(db: Database, selection: Selection, step_s: int) -> dict[int, Tally]:
    by_start: defaultdict[int, Tally] = defaultdict(Tally)
    for table in ("audits", "incidents"):
        query = f"SELECT time, record FROM {table} WHERE {selection.where(table)}"
        for time, blob in db.execute(query, selection.values()):
            audit = brief_audit(blob)
            # A cut stream is in both tables.
            if table == "audits" or audit.result != "ok":
                by_start[floor(time, step_s)].add(audit)
    return by_start
