"""Lines of the head that are known to *tick*: their time, id or counter differs from one request to the next.

What lies behind such a line was never going to be read again. So the first request without it, which is the fix,
loses nothing by the change. A line goes by the digest of its words without its values.
"""

from collections.abc import Iterable

from cachewatch.apis.blocks import Block
from cachewatch.conversations.outline import Shape, outline_of
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.clocks import line_of_running_clock
from cachewatch.records import CacheReport
from cachewatch.vocabulary import VOLATILE_KINDS


def ticking_lines(new: Round, old: Round | None, report: CacheReport) -> frozenset[int]:
    """Empty unless the report blames or notes such a value."""
    if not any(it.kind in VOLATILE_KINDS and it.cause != "history_changed" for it in report.causes):
        return frozenset()
    now, was = set(_head(new)), set(_head(old)) if old else set()
    fresh, gone = _shapes(now - was), _shapes(was - now)
    changed = {shape.words for shape in fresh - gone} & {shape.words for shape in gone - fresh}
    return frozenset(changed or line_of_running_clock(new))


def are_gone(ticking: frozenset[int], new: Round) -> bool:
    return bool(ticking) and ticking.isdisjoint(shape.words for shape in _shapes(_head(new)))


def _head(round_: Round) -> list[Block]:
    return round_.blocks[: round_.head_end]


def _shapes(blocks: Iterable[Block]) -> set[Shape]:
    return {shape for block in blocks for shape in outline_of(block).shapes.values()}
