"""The figures of a selection, side by side for each value of one tag."""

from functools import partial

from cachewatch.history.reader import Reader, Selection
from cachewatch.records import Record
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Headline, headline, spend_per_run_usd

MAX_GROUPS = 50


class Group(Record, frozen=True):
    value: str
    runs: int
    spend_per_run_usd: float | None
    totals: Headline


class Groups(Record, frozen=True):
    key: str
    groups: list[Group]
    """The costliest first."""
    other_requests: int
    """That lack the tag, or whose value is not among the latest `MAX_GROUPS`."""


def group_by(reader: Reader, selection: Selection, key: str, whole: Tally, with_ballast: bool = True) -> Groups:
    """`whole` is the tally of the selection. Without the ballast, far less has to be read."""
    read = partial(reader.tally, with_outputs=False) if with_ballast else reader.brief_tally
    groups, grouped = [], 0
    for value in reader.tag_values(key, selection, MAX_GROUPS):
        tally = read(selection._replace(tags=(*selection.tags, (key, value))))
        if tally.audited:
            totals = headline(tally.main_basis, tally.main)
            groups.append(Group(value, tally.runs.count, spend_per_run_usd(tally), totals))
            grouped += tally.audited
    groups.sort(key=lambda group: (group.totals.spend.rank, group.value))
    return Groups(key, groups, whole.audited - grouped)
