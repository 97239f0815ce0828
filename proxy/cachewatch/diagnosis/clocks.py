"""A clock in the cached head that shows the request's own time. It has not changed yet, but it will."""

import re
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import while_recent
from cachewatch.apis.lines import lines_of
from cachewatch.conversations.outline import outline_of
from cachewatch.conversations.places import place_of_value
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.suspect import Suspect

MAX_AGE_S = 120
"""A clock that shows minutes is up to one behind, and it is read a moment before the request is sent."""
ZONE_STEP_S = 900
"""Every time zone is a multiple of this from UTC. Without a date beside it, only whole hours are believed."""
ZONE_HOURS = (-12, 0, 14)
"""The westernmost zone, UTC and the easternmost. Between them they have every date that is today somewhere."""
YEARS = range(1991, 2100)
"""A number beside a clock that is among these is taken for a year."""
MAX_CLOCKS = 20
"""A block with more times in it is a timetable or a log."""
CONTEXT_CHARS = 60

_TIME = re.compile(
    r"(?<![\d:+-])([01]?\d|2[0-3])(?::|h|[時点시] ?)([0-5]\d)(?!\d)|(?<![\d.])(1[6-9]\d{8})(?:\d{3})?(?!\d)"
)
_MAY_HOLD_TIME = re.compile(r"\d[:h時点시] ?\d\d|1[6-9]\d{8}")
_SAYS_NOW = re.compile(r"\bnow\b|current|\btime[\"']?\s?[:=]", re.IGNORECASE)
_NUMBER = re.compile(r"\d+")


class _Clock(NamedTuple):
    offset: int
    minute: int
    epoch_s: int | None
    numbers: frozenset[int]
    """Those around it, among which its date would be."""
    says_now: bool


def running_clock(new: Round) -> Suspect | None:
    found = _find(new)
    return _suspect(new, *found) if found else None


def line_of_running_clock(new: Round) -> list[int]:
    """The digest of that line's words, if there is such a line."""
    found = _find(new)
    if found is None:
        return []
    block, offset = new.blocks[found[0]], found[1]
    shape = outline_of(block).shapes.get(bisect_right(lines_of(block).ends, offset))
    return [shape.words] if shape else []


def _find(new: Round) -> tuple[int, int] | None:
    """(block, offset in its text)"""
    if new.time is None:
        return None
    end = new.head_end
    if new.rules.needs_markers:
        end = min(end, new.breakpoints[-1][0]) if new.breakpoints else 0
    for index, block in enumerate(new.blocks[:end]):
        for clock in _clocks(block):
            if _shows(clock, new.time):
                return index, clock.offset
    return None


@while_recent
def _clocks(block: Block) -> list[_Clock]:
    found = list(_TIME.finditer(block.text)) if _MAY_HOLD_TIME.search(block.text) else []
    return [_clock(block.text, match) for match in found] if len(found) <= MAX_CLOCKS else []


def _clock(text: str, match: re.Match[str]) -> _Clock:
    before = text[max(0, match.start() - CONTEXT_CHARS) : match.start()]
    after = text[match.end() : match.end() + CONTEXT_CHARS]
    numbers = frozenset(map(int, _NUMBER.findall(f"{before} {after}")))
    says_now = _SAYS_NOW.search(before.rpartition("\n")[2]) is not None
    return _Clock(match.start(), int(match[2] or 0), int(match[3]) if match[3] else None, numbers, says_now)


def _shows(clock: _Clock, time: float) -> bool:
    if clock.epoch_s is not None:
        return abs(time - clock.epoch_s) <= MAX_AGE_S
    moment = datetime.fromtimestamp(time, UTC)
    local_dates = [moment + timedelta(hours=hours) for hours in ZONE_HOURS]
    is_today = any({date.year, date.day} <= clock.numbers for date in local_dates)
    has_other_date = not is_today and any(number in YEARS for number in clock.numbers)
    if has_other_date or not (is_today or clock.says_now):
        return False
    zone_step_s = ZONE_STEP_S if is_today else 3600
    return (time - clock.minute * 60) % zone_step_s < MAX_AGE_S


def _suspect(new: Round, index: int, offset: int) -> Suspect:
    block = new.blocks[index]
    place = place_of_value(block, offset)
    return Suspect(
        "tools_changed" if index < new.tools_end else "system_changed",
        "It shows the time of the request. Nothing is lost while it stands still, and all behind it once it ticks.",
        new.layout.edges[index] + new.layout.tokens(index) * offset // block.chars,
        new.path(index) + place.path,
        "timestamp",
        label=f"{block.name} {place.label}",
        line=place.line,
        column=place.column,
        after=place.after,
        passage=place.passage,
    )
