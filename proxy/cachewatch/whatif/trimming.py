"""Remedies that make the prompt smaller."""

from collections.abc import Callable, Iterator
from itertools import islice

from msgspec.structs import replace

from cachewatch.conversations.sequences import common_prefix
from cachewatch.records import Piece
from cachewatch.whatif.replay import Situation
from cachewatch.whatif.steps import Step, resized

PLACEHOLDER_TOKENS = 10
WORTH_A_BREAK = 0.1
"""Clearing or compacting waits until it frees this share of its threshold."""


def drop_unused_tools(situation: Situation) -> list[Step]:
    last = situation.steps[-1].audit
    unused = {ballast.tool for ballast in last.ballast_by_tool if ballast.kind == "unused_tools"}
    unused.difference_update(situation.called_tools)

    def dropped(piece: Piece) -> Piece:
        return resized(piece, 0) if piece.section == "tools" and piece.tool in unused else piece

    steps = list(_each_piece(situation.steps, dropped))
    return [new if new is old else _without_tool_prompt(new) for old, new in zip(situation.steps, steps, strict=True)]


def _without_tool_prompt(step: Step) -> Step:
    """The provider's own words about tools go with the last tool."""
    if any(piece.tokens for piece in step.pieces[: step.head_end] if piece.section == "tools"):
        return step
    return replace(step, trace=replace(step.trace, lead_tokens=0))


def cap_outputs(situation: Situation) -> list[Step]:
    # One scale for all rounds, or a capped result would seem to change.
    cap = round(situation.settings.cap_output_tokens / (situation.steps[-1].trace.scale or 1.0))

    def capped(piece: Piece) -> Piece:
        is_own_result = piece.section == "tool_results" and not piece.by_provider
        return resized(piece, cap) if is_own_result and piece.tokens > cap else piece

    return list(_each_piece(situation.steps, capped))


def _each_piece(steps: list[Step], rewrite: Callable[[Piece], Piece]) -> Iterator[Step]:
    sent: list[Piece] = []
    rewritten: list[Piece] = []
    for step in steps:
        shared = common_prefix(sent, step.pieces)
        sent, rewritten = step.pieces, [*rewritten[:shared], *map(rewrite, step.pieces[shared:])]
        yield step if rewritten == sent else replace(step, pieces=rewritten)


def rolling_window(situation: Situation) -> list[Step]:
    return [_rolled(step, situation.settings.rolling_rounds) for step in situation.steps]


def _rolled(step: Step, rounds: int) -> Step:
    latest_turns = list(islice(_turns_from_the_end(step.pieces), rounds + 1))
    if len(latest_turns) <= rounds:
        return step
    first_turn = next(at for at in range(step.head_end, len(step.pieces)) if step.pieces[at].opens_turn)
    return step.spliced(first_turn, latest_turns[rounds - 1], [])


def compaction(situation: Situation) -> list[Step]:
    settings = situation.settings
    compacted: list[Step] = []
    cut, summary = 0, Piece("injected", 0)
    for step in situation.steps:
        if _starts_over(step, cut):
            cut = 0
        current = step.spliced(step.head_end, cut, [summary]) if cut > step.head_end else step
        last_turn = next(_turns_from_the_end(step.pieces), None)
        if last_turn is not None and _tokens(current) > settings.compact_at_tokens:
            next_summary = Piece("injected", round(settings.summary_tokens / step.trace.scale), digest=len(compacted))
            shorter = step.spliced(step.head_end, last_turn, [next_summary])
            if _tokens(current) - _tokens(shorter) > settings.compact_at_tokens * WORTH_A_BREAK:
                compacted.append(_summary_call(current, compacted, settings.summary_tokens))
                cut, summary, current = last_turn, next_summary, shorter
        compacted.append(current)
    return compacted


def _summary_call(step: Step, earlier: list[Step], output_tokens: int) -> Step:
    """It reads what the round before stored, and writes nothing: that history is about to go."""
    end = min(len(earlier[-1].pieces), len(step.pieces)) if earlier else step.head_end
    unmarked = replace(step, breakpoints=(), output_tokens=output_tokens, first_byte_s=None)
    return unmarked.marked_at(step.head_end, end) if step.breakpoints else unmarked


def clearing(situation: Situation) -> list[Step]:
    settings = situation.settings
    if all(_tokens(step) <= settings.clear_at_tokens for step in situation.steps):
        return situation.steps
    rewritten, cut = [], 0
    for step, all_cleared in zip(situation.steps, _each_piece(situation.steps, _cleared), strict=True):
        if _starts_over(step, cut):
            cut = 0
        current = _cleared_up_to(step, all_cleared, cut)
        if _tokens(current) > settings.clear_at_tokens:
            further_cut = _end_of_old_results(step.pieces, settings.clear_keep_results)
            further = _cleared_up_to(step, all_cleared, further_cut)
            if _tokens(current) - _tokens(further) > settings.clear_at_tokens * WORTH_A_BREAK:
                cut, current = further_cut, further
        rewritten.append(current)
    return rewritten


def _cleared(piece: Piece) -> Piece:
    is_clearable = piece.section == "tool_results" and piece.tokens > PLACEHOLDER_TOKENS
    return resized(piece, PLACEHOLDER_TOKENS) if is_clearable else piece


def _cleared_up_to(step: Step, all_cleared: Step, cut: int) -> Step:
    if not cut:
        return step
    loans = [loan for loan in step.loans if loan.pieces <= step.head_end]
    return replace(step, pieces=all_cleared.pieces[:cut] + step.pieces[cut:], loans=loans)


def _end_of_old_results(pieces: list[Piece], kept: int) -> int:
    latest_first = (at for at in reversed(range(len(pieces))) if pieces[at].section == "tool_results")
    return next(islice(latest_first, kept, None), -1) + 1


def _starts_over(step: Step, cut: int) -> bool:
    """The agent itself cut its history, so earlier positions mean nothing."""
    event = step.audit.window and step.audit.window.event
    return cut > len(step.pieces) or bool(event and event.kind != "cleared")


def _tokens(step: Step) -> float:
    return step.trace.lead_tokens + sum([piece.tokens for piece in step.pieces]) * step.trace.scale


def _turns_from_the_end(pieces: list[Piece]) -> Iterator[int]:
    return (at for at in reversed(range(len(pieces))) if pieces[at].opens_turn)
