"""The diff that people read: each line that was edited, added or removed, and no other.

`text_changes` names what kind of change a block had, from digests that are blind to spacing. This compares the two
texts exactly, so it needs both, and it decides nothing.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest

from msgspec.structs import replace

from cachewatch.apis.blocks import Block
from cachewatch.apis.lines import lines_of
from cachewatch.conversations.places import TextChange
from cachewatch.conversations.sequences import common_ends, equal_runs, gaps
from cachewatch.records import ChangedLine
from cachewatch.text import printable

MAX_CHANGED_LINES = 8
"""For one culprit. More would bury its fix."""
CONTEXT_CHARS = 40
MAX_CHANGED_CHARS = 120


def with_changed_lines(was: Block, now: Block, changes: Sequence[TextChange]) -> list[TextChange]:
    """A line goes to the changes that start in it, or else to the nearest one ahead of it."""
    changes = list(changes)
    order = sorted(range(len(changes)), key=lambda index: changes[index].offset)
    offsets = [changes[index].offset for index in order]
    for start, end, before, after in _differences(was, now):
        last = max(bisect_right(offsets, max(start, end - 1)) - 1, 0)
        first = min(bisect_right(offsets, start - 1), last)
        for index in order[first : last + 1]:
            if len(changes[index].changed_lines) < MAX_CHANGED_LINES:
                number = None if now.section == "tools" else now.text.count("\n", 0, start) + 1
                line = ChangedLine(number, *_shortened(before, after))
                changes[index] = replace(changes[index], changed_lines=(*changes[index].changed_lines, line))
    return changes


def joined(first: tuple[ChangedLine, ...], later: tuple[ChangedLine, ...]) -> tuple[ChangedLine, ...]:
    return tuple(dict.fromkeys(first + later))[:MAX_CHANGED_LINES]


def _differences(was: Block, now: Block) -> Iterator[tuple[int, int, str | None, str | None]]:
    """Where each starts and ends in the new text, and its two sides."""
    old, new, lines = _texts(was), _texts(now), lines_of(now)
    for gone, come in gaps(equal_runs(old, new), len(old), len(new)):
        for old_number, number in zip_longest(gone, come):
            before = None if old_number is None else old[old_number]
            if number is None:
                yield lines.chars(come.stop), lines.chars(come.stop), before, None
            elif before != new[number]:
                yield lines.chars(number), lines.chars(number + 1), before, new[number]


def _texts(block: Block) -> list[str]:
    text = block.text
    return [text[start:end].removesuffix("\n") for start, end in pairwise((0, *lines_of(block).ends))]


def _shortened(before: str | None, after: str | None) -> tuple[str | None, str | None]:
    """Both lose the same text at their ends, so that they still differ only where they did."""
    head, tail = common_ends(before or "", after or "")

    def cut(text: str) -> str:
        changed = text[head : len(text) - tail]
        if len(changed) > MAX_CHANGED_CHARS:
            changed = f"{changed[: MAX_CHANGED_CHARS // 2]}…{changed[-MAX_CHANGED_CHARS // 2 :]}"
        start = f"…{text[head - CONTEXT_CHARS : head]}" if head > CONTEXT_CHARS else text[:head]
        end = text[len(text) - tail :][:CONTEXT_CHARS] + ("…" if tail > CONTEXT_CHARS else "")
        return printable(start + changed + end)

    return before and cut(before), after and cut(after)
