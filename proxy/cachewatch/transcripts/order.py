"""The calls of many files in the order in which they are audited: day by day, family by family, and then by time.

A fork or a subagent is judged by what its relatives had stored at that moment, so a family's calls go by time. Families
take turns only once a day, which keeps few files and conversations in memory, and findings near enough to their order.
"""

import heapq
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from cachewatch.apis.call import Call
from cachewatch.text import plural, printable
from cachewatch.transcripts.format import EarlierScan, Entry, Format, Transcript
from cachewatch.transcripts.formats import Source

DAY_S = 86_400
MAX_NAMED_PROBLEMS = 5


class Turn(NamedTuple):
    source: Source
    entry: Entry
    family: str
    before: Entry | None = None
    """In its thread and its file."""

    def call(self) -> Call:
        return self.entry.whole_call(self.family)


@dataclass(slots=True)
class Gaps:
    """What the totals lack."""

    formats: dict[str, Format] = field(default_factory=dict)
    rows: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By the client's title and what is wrong with them."""
    problems: list[str] = field(default_factory=list)

    def add(self, of: Format, skipped: dict[str, int]) -> None:
        self.formats[of.client] = of
        for reason, rows in skipped.items():
            self.rows[of.title, reason] += rows

    def notes(self) -> list[str]:
        notes = [f"{each.title} does not record {each.unrecorded}." for _, each in sorted(self.formats.items())]
        if notes:
            notes.append("Dollars are list prices, also where a subscription paid for the calls.")
        notes += [f"{title}: {plural(rows, 'row')} {reason}." for (title, reason), rows in sorted(self.rows.items())]
        more = len(self.problems) - MAX_NAMED_PROBLEMS
        notes += map(printable, self.problems[:MAX_NAMED_PROBLEMS])
        return [*notes, f"And {more:,} more like that."] if more > 0 else notes


def read_whole(source: Source, gaps: Gaps, earlier: EarlierScan | None = None) -> Transcript | None:
    """None if the file cannot be read, which `gaps` then says."""
    try:
        transcript = source.format.read(source.path, earlier)
    except OSError as error:
        gaps.problems.append(f"Cannot read {source.path}: {error.strerror or error}.")
        return None
    gaps.add(source.format, transcript.skipped)
    return transcript


def in_order(sources: Sequence[Source], read: Callable[[Source], list[Entry]]) -> Iterator[Turn]:
    """A file is read when its first row is due. Its calls keep their order."""
    heap = [(*_place(source.starts, _family(source)), number) for number, source in enumerate(sources)]
    heapq.heapify(heap)
    waiting: dict[int, list[Turn]] = {}
    while heap:
        _, family, time, number = heapq.heappop(heap)
        if number in waiting:
            yield waiting[number].pop()
        else:
            waiting[number] = _turns(sources[number], read(sources[number]), family)[::-1]
        if waiting[number]:
            heapq.heappush(heap, (*_place(waiting[number][-1].entry.call.time or time, family), number))
        else:
            del waiting[number]


def _turns(source: Source, entries: list[Entry], family: str) -> list[Turn]:
    latest: dict[str, Entry] = {}
    turns = []
    for entry in entries:
        turns.append(Turn(source, entry, family, latest.get(entry.thread)))
        latest[entry.thread] = entry
    return turns


def _place(time: float, family: str) -> tuple[float, str, float]:
    return time // DAY_S, family, time


def _family(source: Source) -> str:
    """A digest, since it is stored."""
    return xxh3_64_hexdigest(os.fsencode(source.format.family(source.path.absolute())))
