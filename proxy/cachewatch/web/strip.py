"""A request's prompt as runs of billed tokens in cache order."""

from collections import deque
from collections.abc import Sequence
from itertools import accumulate

from cachewatch.records import Audit, Record
from cachewatch.vocabulary import Section
from cachewatch.whatif.shapes import rebuild

MAX_SEGMENTS = 400
"""About one for every three pixels. Past it, small neighbours are drawn as one."""


class Segment(Record, frozen=True):
    start: int
    tokens: int
    section: Section
    tool: str
    blocks: int


class Pin(Record, frozen=True):
    offset_tokens: int
    lifetime_s: float


class Strip(Record, frozen=True):
    tokens: int
    segments: list[Segment]
    breakpoints: list[Pin]
    breakpoints_are_assumed: bool = False
    """The source did not record markers, so the audit took them to be well placed."""


def lay_out(rounds: Sequence[Audit]) -> Strip | None:
    """The strip of the last of `rounds`, or None if a round that it builds on is missing."""
    start = max((index for index, audit in enumerate(rounds) if audit.trace and audit.trace.whole), default=0)
    last = deque(rebuild(rounds[start:]), maxlen=1)
    if not last or last[0][0] is not rounds[-1] or (trace := rounds[-1].trace) is None:
        return None
    pieces = last[0][1]
    edges = [
        trace.lead_tokens + round(end * trace.scale) for end in accumulate((it.tokens for it in pieces), initial=0)
    ]
    tokens = max(rounds[-1].input_tokens, edges[-1])
    # What comes ahead of the first block is the provider's framing of it, unless the audit says otherwise.
    lead: Section = pieces[0].section if pieces and "unseen" not in rounds[-1].sections else "unseen"
    blocks = [
        Segment(0, trace.lead_tokens, lead, "", 1),
        *(Segment(edges[n], edges[n + 1] - edges[n], it.section, it.tool, 1) for n, it in enumerate(pieces)),
        Segment(edges[-1], tokens - edges[-1], "unseen", "", 1),
    ]
    breakpoints = [Pin(edges[min(covered, len(pieces))], lifetime) for covered, lifetime in trace.breakpoints]
    segments = _coarsened([block for block in blocks if block.tokens], tokens)
    return Strip(tokens, segments, breakpoints, trace.markers_are_assumed and bool(breakpoints))


def _coarsened(blocks: list[Segment], tokens: int) -> list[Segment]:
    if len(blocks) <= MAX_SEGMENTS:
        return blocks
    groups: dict[int, list[Segment]] = {}
    for block in blocks:
        groups.setdefault(block.start * MAX_SEGMENTS // tokens, []).append(block)
    segments = []
    for group in groups.values():
        largest = max(group, key=lambda block: block.tokens)
        segments.append(
            Segment(group[0].start, sum(block.tokens for block in group), largest.section, largest.tool, len(group))
        )
    return segments
