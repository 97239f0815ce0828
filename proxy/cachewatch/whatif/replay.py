"""A model of the provider's cache, fed with sizes and times. Knows the rules, and nothing of remedies."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import NamedTuple

from cachewatch.conversations.sequences import common_prefix
from cachewatch.records import Audit, CacheReport, Piece, Rates, Trace


class Summary(NamedTuple):
    """A call that summarises the history just before a step."""

    sizes: list[int]
    kept_pieces: int
    output_tokens: int


@dataclass(frozen=True, slots=True)
class Step:
    """One request, as it was or as a remedy would have it. A piece that a remedy drops keeps its place, at size 0."""

    audit: Audit
    trace: Trace
    cache: CacheReport
    rates: Rates
    pieces: list[Piece]
    sizes: list[int]
    breakpoints: tuple[tuple[int, float], ...]
    look_back: int | None
    warm_tokens: int
    """Read thanks to other conversations, if this one has nothing stored. Measured on the prompt as it was."""
    borrows: bool = False
    """It read more than the round before can have left: from another run, or from before a change that was undone."""
    mended_tokens: int = 0
    """A prefix that counts as unchanged, though it did change."""
    summary: Summary | None = None


class Outcome(NamedTuple):
    usd: float
    peak_tokens: int


class _Entry(NamedTuple):
    end: int
    tokens: float
    used: float
    lifetime_s: float


def replay(steps: Iterable[Step]) -> Outcome:
    entries: list[_Entry] = []
    previous: list[int] = []
    history: list[int] = []
    usd = peak = now = 0.0
    for step in steps:
        now = max(now, step.audit.time or now)
        entries = [entry for entry in entries if now - entry.used <= entry.lifetime_s]
        if summary := step.summary:
            edges = _edges(step, summary.sizes)
            read = _read(step, edges, entries, _shared(step, previous, summary.sizes))
            usd += _price(step, edges[-1], read, []) + summary.output_tokens * step.rates.output
            peak, previous = max(peak, edges[-1]), previous[: summary.kept_pieces]
        edges, shared = _edges(step, step.sizes), _shared(step, previous, step.sizes)
        read = _read(step, edges, entries, shared)
        earlier_history, history = history, step.sizes[end_of_head(step.pieces) :]
        if step.borrows and history[: len(earlier_history)] == earlier_history:
            read = max(read, _read(step, edges, [], shared))
        stored = _stored(step, edges, now)
        usd += _price(step, edges[-1], read, stored)
        peak = max(peak, edges[-1])
        ends = {entry.end for entry in stored}
        entries = stored + [
            entry._replace(used=now) if abs(entry.tokens - read) <= read * 0.01 else entry
            for entry in entries
            if entry.end <= shared and entry.end not in ends and step.trace.caching != "implicit"
        ]
        previous = step.sizes
    return Outcome(usd, round(peak))


def end_of_head(pieces: list[Piece]) -> int:
    return next((at for at, piece in enumerate(pieces) if piece.section not in ("tools", "system")), len(pieces))


def _edges(step: Step, sizes: list[int]) -> list[float]:
    lead, scale = step.trace.lead_tokens, step.trace.scale
    return [lead + running * scale for running in accumulate(sizes, initial=0)]


def _shared(step: Step, previous: list[int], sizes: list[int]) -> int:
    return min(step.trace.shared_pieces, common_prefix(previous, sizes))


def _read(step: Step, edges: list[float], entries: list[_Entry], shared: int) -> float:
    trace = step.trace
    if trace.caching == "none" or step.cache.verdict == "unknown":
        return 0.0
    reach = edges[-1] if trace.caching == "implicit" else edges[step.breakpoints[-1][0]] if step.breakpoints else 0.0
    if not entries:
        read = _warm(step, edges)
    elif trace.caching == "implicit":
        read = max(edges[shared] if shared else 0.0, step.mended_tokens)
        if shared == trace.shared_pieces < len(step.sizes):
            # The cache matches into a changed block, as far as it did in fact.
            read = max(read, min(_warm(step, edges), edges[shared + 1]))
        read -= read % trace.step_tokens
    else:
        usable = sorted((entry.end for entry in entries if entry.end <= shared), reverse=True)
        read = next((edges[end] for end in usable if _is_found(step, end)), 0.0)
        mended = (
            min(entry.tokens, step.mended_tokens) for entry in entries if entry.tokens <= step.mended_tokens * 1.05
        )
        read = max(read, max(mended, default=0.0))
    read = min(read, reach)
    return read if read >= trace.min_tokens else 0.0


def _warm(step: Step, edges: list[float]) -> float:
    """Other conversations are taken to have the same remedy, so the warm prefix shrinks as this one does."""
    if not step.warm_tokens:
        return 0.0
    original = _edges(step, [piece.tokens for piece in step.pieces])
    end = min(bisect_left(original, step.warm_tokens), len(edges) - 1)
    return step.warm_tokens * edges[end] / max(1.0, original[end])


def _is_found(step: Step, entry_end: int) -> bool:
    end = min((end for end, _ in step.breakpoints if end >= entry_end), default=None)
    if end is None or step.look_back is None or end - entry_end < step.look_back:
        return end is not None
    runs = groupby(step.pieces[entry_end:end], key=lambda piece: piece.tool and piece.section)
    return sum(1 if is_tool_run else len(list(run)) for is_tool_run, run in runs) < step.look_back


def _stored(step: Step, edges: list[float], now: float) -> list[_Entry]:
    trace = step.trace
    points = ((len(step.sizes), trace.lifetime_s or 0.0),) if trace.caching == "implicit" else step.breakpoints
    return [
        _Entry(end, edges[end], now, lifetime_s or float("inf"))
        for end, lifetime_s in points
        if edges[end] >= trace.min_tokens
    ]


def _price(step: Step, total: float, read: float, stored: list[_Entry]) -> float:
    rates, long_s = step.rates, step.trace.long_lifetime_s or float("inf")
    charged = [] if step.trace.caching == "implicit" or step.cache.verdict == "unknown" else stored
    long_end = max([read, *(entry.tokens for entry in charged if long_s <= entry.lifetime_s < float("inf"))])
    written_end = max([read, *(entry.tokens for entry in charged)])
    return (
        read * rates.read
        + (long_end - read) * rates.write_long
        + (written_end - long_end) * rates.write
        + (total - written_end) * rates.input
    )
