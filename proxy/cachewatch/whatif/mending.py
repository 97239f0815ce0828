"""Remedies for a prompt that changes: each sends the earlier text again, in place of the text that replaced it.

Once a round has been mended, the later rounds must go on from the mended prompt. A *stand-in* records that some
pieces as they were sent are now other pieces. For a clock in the system prompt:

    as sent   system(10:00) task      system(10:01) task call result      system(10:02) task call result ...
    mended    system(10:00) task      system(10:00) task call result      system(10:00) task call result ...

The text that did change is still paid for, behind the last breakpoint.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cachewatch.records import Carried, Piece
from cachewatch.vocabulary import Cause
from cachewatch.whatif.replay import Situation
from cachewatch.whatif.steps import Step, resized

STABLE = ("stable_prefix", "stable_first")
"""Both end the changes of a round. Which of them is advised depends on the culprit."""
GROWTH_BEFORE_TRIM = 2
"""Trimming in steps lets the history grow to this many times the size that the agent keeps."""
MAX_STAND_INS = 4

_BREAK_ALL: tuple[Cause, ...] = ("model_changed", "scope_changed", "parameter_changed")
_BREAK_HEAD: tuple[Cause, ...] = (*_BREAK_ALL, "tools_changed", "system_changed")
_BREAK_HISTORY: tuple[Cause, ...] = (*_BREAK_ALL, "history_changed")
_BREAK_NOTHING: tuple[Cause, ...] = ("expired", "concurrent", "unexplained")
"""Time is in the loan, and the provider's own misses are no part of a replay."""

HasRoom = Callable[[Step, int], bool]
"""Whether a step may carry a history of so many estimated tokens."""


def stable_prefix(situation: Situation) -> list[Step]:
    if not _is_needed(situation, "stable_prefix"):
        return situation.steps
    return mend(situation.steps, STABLE)


def stable_first(situation: Situation) -> list[Step] | None:
    return mend(situation.steps, STABLE) if _is_needed(situation, "stable_first") else None


def one_cache(situation: Situation) -> list[Step] | None:
    return mend(situation.steps, ("one_cache",)) if _is_needed(situation, "one_cache") else None


def keep_history(situation: Situation) -> list[Step] | None:
    remedies = ("trim_in_steps", "keep_history")
    return mend(situation.steps, remedies) if any(step.needs(*remedies) for step in situation.steps) else None


def trim_in_steps(situation: Situation) -> list[Step] | None:
    def is_still_short(step: Step, history_tokens: int) -> bool:
        as_sent = _tokens(step.pieces[step.head_end :])
        return history_tokens <= GROWTH_BEFORE_TRIM * as_sent and _fits_window(step, history_tokens)

    return mend(situation.steps, ("trim_in_steps",), is_still_short) if _is_needed(situation, "trim_in_steps") else None


def _is_needed(situation: Situation, remedy: str) -> bool:
    return any(step.needs(remedy) for step in situation.steps)


def _tokens(pieces: list[Piece]) -> int:
    return sum([piece.tokens for piece in pieces])


def _fits_window(step: Step, history_tokens: int) -> bool:
    window = step.audit.window
    if window is None or window.size_tokens is None:
        return True
    tokens = (_tokens(step.pieces[: step.head_end]) + history_tokens) * step.trace.scale
    return step.trace.lead_tokens + tokens <= window.size_tokens


class _StandIn(NamedTuple):
    sent: list[Piece]
    mended: list[Piece]


def mend(steps: list[Step], remedies: tuple[str, ...], has_room: HasRoom = _fits_window) -> list[Step]:
    """Ends the faults that these remedies are for, and leaves the others."""
    return list(_Mender(remedies, has_room).mended(steps))


class _Mender:
    def __init__(self, remedies: tuple[str, ...], has_room: HasRoom) -> None:
        self._remedies = remedies
        self._has_room = has_room
        self._heads: deque[_StandIn] = deque(maxlen=MAX_STAND_INS)
        self._histories: deque[_StandIn] = deque(maxlen=MAX_STAND_INS)

    def mended(self, steps: list[Step]) -> Iterator[Step]:
        previous = None
        for step in steps:
            carried = step.trace.carried
            if carried and carried.donor:
                previous = self._open_with_stable_text(step, carried)
            elif carried and previous:
                previous = self._go_on_from(previous, step, carried)
            else:
                previous = self._with_stand_ins(step)
            yield previous

    def _mends(self, step: Step, causes: tuple[Cause, ...]) -> bool:
        """Whether the step has faults of these causes, and all of them are ended."""
        remedies = [remedy for cause, remedy in step.faults if cause in causes]
        return bool(remedies) and all(remedy in self._remedies for remedy in remedies)

    def _open_with_stable_text(self, step: Step, carried: Carried) -> Step:
        """A first round: what recurs comes first and ends at a breakpoint, where another conversation had stored it."""
        causes = tuple(cause for cause, _ in step.faults if cause not in _BREAK_NOTHING)
        if carried.donor is None or not self._mends(step, causes):
            return step
        head_end, end = step.head_end, max(carried.pieces, step.head_end)
        opening = step.pieces[:end]
        for index, fresh_tokens in carried.fresh_tokens:
            opening[index] = resized(opening[index], opening[index].tokens - fresh_tokens)
        opening.append(Piece("user", sum(tokens for _, tokens in carried.fresh_tokens)))
        self._heads.appendleft(_StandIn(step.pieces[:head_end], opening[:head_end]))
        self._histories.appendleft(_StandIn(step.pieces[head_end:end], opening[head_end:]))
        # What varies follows the breakpoint, also one that ended the same block before.
        split = step.spliced(end, end, opening[end:]).marked_at(carried.pieces)
        return replace(split, pieces=[*opening, *step.pieces[end:]], loans=[*split.loans, carried.donor])

    def _go_on_from(self, previous: Step, step: Step, carried: Carried) -> Step:
        head_end, fresh = step.head_end, dict(carried.fresh_tokens)
        changed_tokens = 0
        if self._mends(step, _BREAK_HEAD):
            self._heads.appendleft(_StandIn(step.pieces[:head_end], previous.pieces[: previous.head_end]))
            changed_tokens += sum(tokens for index, tokens in fresh.items() if index < head_end)
        if self._mends(step, _BREAK_HISTORY):
            end = max([head_end, carried.pieces, *(index + 1 for index in fresh)])
            history = previous.pieces[previous.head_end :]
            # Text that came back in a new message is already in the history that is kept.
            for index in range(max(head_end, carried.pieces), end):
                history.append(resized(step.pieces[index], fresh[index]) if index in fresh else step.pieces[index])
            if self._has_room(step, _tokens(history) + _tokens(step.pieces[end:])):
                self._histories.appendleft(_StandIn(step.pieces[head_end:end], history))
                changed_tokens += sum(tokens for index, tokens in fresh.items() if head_end <= index < carried.pieces)
            else:
                self._histories.clear()
        elif any(cause == "history_changed" for cause, _ in step.faults):
            self._histories.clear()
        mended = self._with_stand_ins(step)
        return replace(mended, tail_tokens=changed_tokens) if changed_tokens else mended

    def _with_stand_ins(self, step: Step) -> Step:
        head_end, mended = step.head_end, step
        for sent, history in self._histories:
            if step.pieces[head_end : head_end + len(sent)] == sent:
                mended = step.spliced(head_end, head_end + len(sent), history)
                break
        for sent, head in self._heads:
            if step.pieces[:head_end] == sent:
                return _with_head(mended, head)
        return mended


def _with_head(step: Step, head: list[Piece]) -> Step:
    """Breakpoints and loans keep their places, as far as the head has them."""
    if len(head) == step.head_end:
        return replace(step, pieces=[*head, *step.pieces[step.head_end :]], inner_tokens=0)
    return replace(step.spliced(0, step.head_end, head), head_end=len(head))
