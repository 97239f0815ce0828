"""The geometry of the charts. Across is in percent and down in pixels, so a chart fits any width with legible text."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from cachewatch.records import Audit
from cachewatch.summary.figures import Figure
from cachewatch.summary.ledger import Ledger
from cachewatch.summary.notes import describe_error
from cachewatch.text import dollars
from cachewatch.vocabulary import SECTIONS, STATES

MIN_SLOTS = 10
"""Keeps the bars of a short conversation from filling the chart."""
MAX_LABELS = 8
GRID_LINES = 4
UNKNOWN = "unknown"

Mark = Literal["miss", "room", "error", "estimate"]


class Span(NamedTuple):
    name: str
    value: int
    start: float
    size: float


class Column(NamedTuple):
    call: Audit
    x: float
    top: float
    spans: list[Span]
    marks: list[Mark]
    label: str
    title: str


class Chart(NamedTuple):
    columns: list[Column]
    slot: float
    height: int
    grid: list[tuple[float, str]]
    names: list[str]
    marks: set[Mark]


def spans(parts: Iterable[tuple[str, int]], whole: float, length: float = 100) -> list[Span]:
    """Lays the parts that are not empty end to end, with `whole` taking up `length`."""
    laid, start = [], 0.0
    for name, value in parts:
        if value > 0:
            size = value / max(whole, 1) * length
            laid.append(Span(name, value, round(start, 2), round(size, 2)))
            start += size
    return laid


def by_section(audit: Audit) -> list[tuple[str, int]]:
    return [(section, audit.sections[section].total) for section in SECTIONS if section in audit.sections]


def by_state(audit: Audit) -> list[tuple[str, int]]:
    """A server that says nothing of its cache must not look like one that missed."""
    states = {state: sum(getattr(tokens, state) for tokens in audit.sections.values()) for state in STATES}
    return [(UNKNOWN, states["uncached"])] if is_cache_unknown(audit) else list(states.items())


def is_cache_unknown(audit: Audit) -> bool:
    is_used = any(tokens.read or tokens.written for tokens in audit.sections.values())
    return audit.cache is not None and audit.cache.verdict == UNKNOWN and not is_used


def mark_of(audit: Audit) -> Mark | None:
    """A miss that is wholly deliberate is shown as making room, not as a fault."""
    cache = audit.cache
    if cache and cache.verdict == "miss":
        return "room" if cache.causes and all(culprit.deliberate for culprit in cache.causes) else "miss"
    return "room" if audit.window and audit.window.event else None


def marks_of(audit: Audit) -> list[Mark]:
    """From the bar upwards."""
    marks: list[Mark | None] = [mark_of(audit), "error" if audit.error else None]
    if audit.estimated and audit.result == "ok":
        marks.append("estimate")
    return [mark for mark in marks if mark]


def lost_usd(audit: Audit) -> float | None:
    """As the totals count it, so without the share of a deliberate culprit."""
    ledger = Ledger()
    ledger.add(Audit(cache=audit.cache))
    return Figure.of(ledger.lost).usd


def stacked(audits: Sequence[Audit], by: Literal["section", "state"], height: int, relative: bool) -> Chart:
    """A relative chart gives every bar the full height, so that small requests can be read beside large ones."""
    largest = max((audit.input_tokens for audit in audits), default=0)
    step = grid_step(largest)
    lines = max(math.ceil(largest / step), 1)
    ticks = ["0%", "50%", "100%"] if relative else [compact(step * line) for line in range(lines + 1)]
    slot = 100 / max(len(audits), MIN_SLOTS)
    every = math.ceil(len(audits) / MAX_LABELS)
    columns = []
    for index, audit in enumerate(audits):
        parts = by_section(audit) if by == "section" else by_state(audit)
        upward = spans(parts, audit.input_tokens if relative else step * lines, height)
        laid = [span._replace(start=round(height - span.start - span.size, 2)) for span in upward]
        label = "" if index % every or audit.result != "ok" else str(audit.round or "")
        top = laid[-1].start if laid else height
        columns.append(Column(audit, round(index * slot, 3), top, laid, marks_of(audit), label, _title(audit)))
    drawn = {span.name for column in columns for span in column.spans}
    grid = [(round(height - height * line / (len(ticks) - 1), 1), tick) for line, tick in enumerate(ticks)]
    names = [name for name in (*SECTIONS, *STATES, UNKNOWN) if name in drawn]
    return Chart(columns, slot, height, grid, names, {mark for column in columns for mark in column.marks})


def grid_step(largest: float) -> int:
    rough = max(largest / GRID_LINES, 1)
    magnitude: int = 10 ** math.floor(math.log10(rough))
    return next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= rough)


def _title(audit: Audit) -> str:
    if audit.error and audit.result != "ok":
        return f"{audit.app}: a call {describe_error(audit.error)}"
    tokens = f"{audit.input_tokens:,} tokens{', estimated' if audit.estimated else ''}"
    cost = dollars(audit.cost_usd) + (", assumed" if audit.assumed_from else "")
    facts = [f"{audit.app}, round {audit.round}", tokens, cost]
    if audit.error:
        facts.append(describe_error(audit.error))
    if audit.cache:
        facts += [audit.cache.verdict, *(culprit.label for culprit in audit.cache.causes)]
    if event := audit.window and audit.window.event:
        facts.append(f"{event.kind}: {event.tokens_freed:,} tokens freed")
    return " · ".join(facts)


def compact(count: int) -> str:
    """At most three significant digits: 950, 12.4k, 1.2M."""
    rounded = float(f"{count:.3g}")
    for suffix, size in (("B", 10**9), ("M", 10**6), ("k", 1000)):
        if rounded >= size:
            return f"{rounded / size:g}{suffix}"
    return str(count)


def share_of(part: float | None, whole: float | None) -> float:
    """In percent, kept within the chart."""
    return round(min(max((part or 0) / whole, 0), 1) * 100, 2) if whole else 0


def changed_part(text: str, other: str | None) -> tuple[str, str, str]:
    """Splits `text` into what it shares with `other` at the start, what differs, and what it shares at the end."""
    head = _shared(text, other or "")
    tail = _shared(text[head:][::-1], (other or "")[head:][::-1])
    return text[:head], text[head : len(text) - tail], text[len(text) - tail :]


def _shared(a: str, b: str) -> int:
    return next((index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
