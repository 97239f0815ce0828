"""Each remedy as a rewrite of a conversation's steps. None means that it does not apply to this provider."""

from collections.abc import Callable
from dataclasses import replace

from cachewatch.config import WhatIf
from cachewatch.records import Culprit, Piece
from cachewatch.vocabulary import WINDOW_KINDS
from cachewatch.whatif.replay import Step, Summary, end_of_head

Transform = Callable[[list[Step], WhatIf], list[Step] | None]

PLACEHOLDER_TOKENS = 10
WORTH_A_BREAK = 0.1
"""Clearing or compacting waits until it frees this share of its threshold."""

_CHANGES = ("tools_changed", "system_changed", "history_changed", "parameter_changed")


def stable_prefix(steps: list[Step], settings: WhatIf) -> list[Step]:
    def mend(step: Step) -> Step:
        causes = step.cache.causes
        if not any(map(_is_instability, causes)) or any(c.cause in ("model_changed", "scope_changed") for c in causes):
            return step
        tokens = min([step.cache.reusable_tokens, *(c.offset_tokens for c in causes if c.kind in WINDOW_KINDS)])
        warm = step.warm_tokens if any(c.cause in ("expired", "no_breakpoint") for c in causes) else tokens
        return replace(step, mended_tokens=tokens, warm_tokens=max(warm, step.warm_tokens))

    return list(map(mend, steps))


def _is_instability(culprit: Culprit) -> bool:
    return culprit.cause in _CHANGES and culprit.kind not in WINDOW_KINDS


def place_breakpoints(steps: list[Step], settings: WhatIf) -> list[Step] | None:
    if not any(step.trace.caching in ("explicit", "boundary") for step in steps):
        return None
    placed = []
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        head_end = end_of_head(step.pieces)
        stays = following.trace.shared_pieces if following and not following.mended_tokens else 0
        tail = (
            min(stays, len(step.pieces)) if stays > head_end and stays >= step.trace.shared_pieces else len(step.pieces)
        )
        lifetime_s = step.breakpoints[-1][1] if step.breakpoints else step.trace.lifetime_s or 0.0
        others = [
            c for c in step.cache.causes if c.cause not in ("no_breakpoint", "breakpoint_misplaced", "below_minimum")
        ]
        mendable = not others or (step.mended_tokens and all(map(_is_instability, others)))
        points = {end: lifetime_s for end in (head_end, tail) if end} | {e: s for e, s in step.breakpoints if e <= tail}
        warm = step.cache.reusable_tokens if mendable else step.warm_tokens
        placed.append(replace(step, breakpoints=tuple(sorted(points.items())), look_back=None, warm_tokens=warm))
    return placed


def stable_with_breakpoints(steps: list[Step], settings: WhatIf) -> list[Step] | None:
    """Where both faults are present, neither remedy shows its worth alone."""
    return place_breakpoints(stable_prefix(steps, settings), settings)


def longer_lifetime(steps: list[Step], settings: WhatIf) -> list[Step] | None:
    def lengthen(step: Step) -> Step:
        long_s = step.trace.long_lifetime_s
        if long_s is None:
            return step
        bridged = [c.cause == "expired" and (c.gap_s or 0) <= long_s for c in step.cache.causes] == [True]
        return replace(
            step,
            breakpoints=tuple((end, long_s) for end, _ in step.breakpoints),
            warm_tokens=step.cache.reusable_tokens if bridged else step.warm_tokens,
        )

    return list(map(lengthen, steps)) if any(step.trace.long_lifetime_s for step in steps) else None


def drop_unused_tools(steps: list[Step], settings: WhatIf) -> list[Step]:
    unused = {ballast.tool for ballast in steps[-1].audit.ballast_by_tool if ballast.kind == "unused_tools"}
    return [
        replace(step, sizes=[0 if p.section == "tools" and p.tool in unused else p.tokens for p in step.pieces])
        for step in steps
    ]


def cap_outputs(steps: list[Step], settings: WhatIf) -> list[Step]:
    # One scale for all rounds, or a capped result would seem to change.
    cap = round(settings.cap_output_tokens / (steps[-1].trace.scale or 1.0))
    return [
        replace(step, sizes=[cap if p.tokens > cap and p.section == "tool_results" else p.tokens for p in step.pieces])
        for step in steps
    ]


def rolling_window(steps: list[Step], settings: WhatIf) -> list[Step]:
    def roll(step: Step) -> Step:
        turns = _turns(step.pieces)
        if len(turns) <= settings.rolling_rounds:
            return step
        return replace(step, sizes=_blanked(step.sizes, turns[0], turns[-settings.rolling_rounds], 0))

    return list(map(roll, steps))


def compaction(steps: list[Step], settings: WhatIf) -> list[Step]:
    compacted, cut, summary = [], 0, 0
    for step in steps:
        head_end, turns = end_of_head(step.pieces), _turns(step.pieces)
        if _starts_over(step, cut):
            cut = 0
        sizes = _blanked(step.sizes, head_end, cut, summary) if cut > head_end else step.sizes
        freed = sum(sizes[head_end : turns[-1]]) * step.trace.scale - settings.summary_tokens if turns else 0
        if _tokens(step, sizes) > settings.compact_at_tokens and freed > settings.compact_at_tokens * WORTH_A_BREAK:
            cut, summary = turns[-1], round(settings.summary_tokens / step.trace.scale)
            shorter = _blanked(step.sizes, head_end, cut, summary)
            compacted.append(replace(step, sizes=shorter, summary=Summary(sizes, head_end, settings.summary_tokens)))
        else:
            compacted.append(replace(step, sizes=sizes))
    return compacted


def clearing(steps: list[Step], settings: WhatIf) -> list[Step]:
    def cleared(step: Step, cut: int) -> list[int]:
        old = [
            min(p.tokens, PLACEHOLDER_TOKENS) if p.section == "tool_results" else p.tokens for p in step.pieces[:cut]
        ]
        return old + step.sizes[cut:]

    rewritten, cut = [], 0
    for step in steps:
        if _starts_over(step, cut):
            cut = 0
        sizes = cleared(step, cut)
        if _tokens(step, sizes) > settings.clear_at_tokens:
            results = [at for at, piece in enumerate(step.pieces) if piece.section == "tool_results"]
            clearable = results[: max(0, len(results) - settings.clear_keep_results)]
            further = cleared(step, clearable[-1] + 1) if clearable else sizes
            if _tokens(step, sizes) - _tokens(step, further) > settings.clear_at_tokens * WORTH_A_BREAK:
                cut, sizes = clearable[-1] + 1, further
        rewritten.append(replace(step, sizes=sizes))
    return rewritten


def _starts_over(step: Step, cut: int) -> bool:
    """The agent itself cut its history, so earlier positions mean nothing."""
    event = step.audit.window and step.audit.window.event
    return cut > len(step.pieces) or bool(event and event.kind != "cleared")


def _tokens(step: Step, sizes: list[int]) -> float:
    return step.trace.lead_tokens + sum(sizes) * step.trace.scale


def _turns(pieces: list[Piece]) -> list[int]:
    return [at for at, piece in enumerate(pieces) if piece.opens_turn]


def _blanked(sizes: list[int], start: int, end: int, replacement: int) -> list[int]:
    return [*sizes[:start], replacement, *[0] * (end - start - 1), *sizes[end:]]
