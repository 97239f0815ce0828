"""Comparing two sequences in about linear time, where difflib is quadratic on a long history."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple


class Run(NamedTuple):
    old: int
    new: int
    length: int


def common_prefix(old: Sequence[object], new: Sequence[object]) -> int:
    """Bisects with slice comparisons, which run at C speed."""
    low, high = 0, min(len(old), len(new))
    middle = high
    while low < high:
        if old[low:middle] == new[low:middle]:
            low = middle
        else:
            high = middle - 1
        middle = (low + high + 1) // 2
    return low


def common_ends(old: Sequence[object], new: Sequence[object]) -> tuple[int, int]:
    """The lengths of the common prefix and suffix, which do not overlap."""
    prefix = common_prefix(old, new)
    return prefix, common_prefix(old[prefix:][::-1], new[prefix:][::-1])


def equal_runs(old: Sequence[Hashable], new: Sequence[Hashable], grows: bool = False) -> list[Run]:
    """Patience diff: elements that occur once on each side anchor the match, and repeats extend it.

    When `new` grows at its end, the two ends do not correspond and are not matched for being ends.
    """
    start = common_prefix(old, new)
    runs = [Run(0, 0, start)]
    old_at = new_at = start
    anchors = _anchors(old, new, start)
    for old_anchor, new_anchor in anchors if grows else [*anchors, (len(old), len(new))]:
        if old_anchor < old_at or new_anchor < new_at:
            continue
        before = after = 0
        room = min(old_anchor - old_at, new_anchor - new_at)
        while before < room and old[old_anchor - before - 1] == new[new_anchor - before - 1]:
            before += 1
        room = min(len(old) - old_anchor, len(new) - new_anchor)
        while after < room and old[old_anchor + after] == new[new_anchor + after]:
            after += 1
        runs.append(Run(old_anchor - before, new_anchor - before, before + after))
        old_at, new_at = old_anchor + after, new_anchor + after
    return [run for run in runs if run.length]


def gaps(runs: list[Run], old_length: int, new_length: int) -> Iterator[tuple[range, range]]:
    old_at = new_at = 0
    for run in (*runs, Run(old_length, new_length, 0)):
        if run.old > old_at or run.new > new_at:
            yield range(old_at, run.old), range(new_at, run.new)
        old_at, new_at = run.old + run.length, run.new + run.length


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable], start: int) -> list[tuple[int, int]]:
    old_counts, new_counts = Counter(old[start:]), Counter(new[start:])
    places = {key: index for index, key in enumerate(old[start:], start) if old_counts[key] == 1}
    pairs = [
        (places[key], index) for index, key in enumerate(new[start:], start) if key in places and new_counts[key] == 1
    ]
    # The longest chain of pairs that rises on both sides.
    tails: list[int] = []
    depths = []
    for old_index, _ in pairs:
        depth = bisect_left(tails, old_index)
        tails[depth : depth + 1] = [old_index]
        depths.append(depth)
    chain: list[tuple[int, int]] = []
    for pair, depth in zip(reversed(pairs), reversed(depths), strict=True):
        if depth == len(tails) - len(chain) - 1:
            chain.append(pair)
    return chain[::-1]
