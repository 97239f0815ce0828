"""Covers a period exactly with as few stored sums as possible.

The longest span that fits takes the middle, and shorter ones the two ends. From 22:53 until two days later, that is
the audits up to 22:55, one slice, one hour, and then days. Only what is shorter than a slice is read audit by audit.
"""

from collections.abc import Iterator, Sequence

from cachewatch.databases import Database
from cachewatch.history.selection import Selection
from cachewatch.history.totals import ALL_APPS, DAY, HOUR, SLICE, Stretch, cut_days, floor, scope_of_tag

SPANS = (DAY, HOUR, SLICE)


def cover(db: Database, selection: Selection, spans: Sequence[int] = SPANS) -> Iterator[Stretch | Selection]:
    """In the order of time. A Selection is a part for which no sum is stored. `spans` has the longest first."""
    if selection.start >= selection.end:
        return
    if not spans:
        yield selection
        return
    span, shorter = spans[0], spans[1:]
    first, last = -floor(-selection.start, span), floor(selection.end, span)
    if span == SLICE:
        first = max(first, _first_whole_slice(db))
    if first >= last:
        yield from cover(db, selection, shorter)
        return
    yield from cover(db, selection._replace(until=first), shorter)
    yield from _whole_days(db, first, last) if span == DAY else [Stretch(span, first, last)]
    yield from cover(db, selection._replace(since=last), shorter)


def _whole_days(db: Database, first: int, last: int) -> Iterator[Stretch]:
    for day in cut_days(db):
        if first <= day < last:
            yield from (Stretch(DAY, first, day), Stretch(HOUR, day, day + DAY))
            first = day + DAY
    yield Stretch(DAY, first, last)


def _first_whole_slice(db: Database) -> int:
    """The audits of schema 1 are in no slice."""
    (latest,) = db.execute("SELECT latest FROM unsliced").fetchone()
    return 0 if latest is None else floor(latest, SLICE) + SLICE


def scopes_of(db: Database, selection: Selection, span: int) -> list[str]:
    if len(selection.tags) == 1 and selection.app is None and span != SLICE:
        return [scope_of_tag(*selection.tags[0])]
    if selection.tags:
        return [scope for (scope,) in db.execute(selection.tagged_scopes, selection.values())]
    return [ALL_APPS if selection.app is None else selection.app]
