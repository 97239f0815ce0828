"""Remedies that move, add or drop cache markers."""

import dataclasses

from msgspec.structs import replace

from cachewatch.whatif.mending import STABLE, mend
from cachewatch.whatif.replay import Situation
from cachewatch.whatif.steps import Step


def place_breakpoints(situation: Situation) -> list[Step] | None:
    steps = situation.steps
    if not any(step.rules.needs_markers or step.needs("breakpoints") for step in steps):
        return None
    if not _lacks_markers(steps) or _shares_nothing(situation):
        return steps
    return _well_marked(mend(steps, ("breakpoints",)), situation.lent_pieces)


def stable_with_breakpoints(situation: Situation) -> list[Step] | None:
    """Where both faults are present, neither remedy shows its worth alone."""
    steps = situation.steps
    if not _lacks_markers(steps) or not any(step.needs(*STABLE) for step in steps):
        return None
    return _well_marked(mend(steps, (*STABLE, "breakpoints")), situation.lent_pieces)


def _shares_nothing(situation: Situation) -> bool:
    """A lone request that repeats no other, and that no other repeats. A marker would only add a write."""
    steps = situation.steps
    return len(steps) == 1 and not steps[0].faults and not situation.lent_pieces


def _lacks_markers(steps: list[Step]) -> bool:
    return any(step.needs("breakpoints") or (step.rules.needs_markers and not step.breakpoints) for step in steps)


def _well_marked(steps: list[Step], lent_pieces: int) -> list[Step]:
    """On the head, on the end of the request before and on the end of this one."""
    marked, previous_end = [], 0
    for step in steps:
        if step.rules.caching == "none" and any(other.needs("breakpoints") for other in steps):
            # The request had switched it off.
            step = replace(step, rules=dataclasses.replace(step.rules, caching="implicit"))
        end = len(step.pieces)
        if len(steps) == 1:
            end = min(end, lent_pieces)  # Of a one-shot request, only what others repeat is ever read.
        marked.append(step.marked_at(step.head_end, min(previous_end, end), end))
        previous_end = end
    return marked


def drop_unread(situation: Situation) -> list[Step] | None:
    """A marker that moves along with a history is kept if it was ever read: nobody knows which round is the last."""
    steps, baseline = situation.steps, situation.baseline
    knows_loans = all(step.trace.salts for step in steps)
    if baseline.reads_own_history or not knows_loans or any(step.trace.markers_are_assumed for step in steps):
        return None
    read_pieces = max(baseline.read_pieces, situation.lent_pieces)
    if all(end <= read_pieces for step in steps for end, _ in step.breakpoints):
        return None
    return [
        replace(step, breakpoints=[(end, lifetime_s) for end, lifetime_s in step.breakpoints if end <= read_pieces])
        for step in steps
    ]
