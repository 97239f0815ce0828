"""A round's shape without its text, written as edits of the round before so that a long loop stays small."""

from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.round import Round, opens_turn
from cachewatch.conversations.sequences import Run
from cachewatch.records import CacheReport, Edit, Piece, Rates, Trace

WHOLE_EVERY_ROUNDS = 100
"""So that a conversation stays readable after retention has removed its start."""


def trace_of(
    new: Round,
    previous: Comparison | None,
    number: int,
    tool_at: dict[int, str],
    cache: CacheReport,
    rates: Rates | None,
) -> Trace:
    """`previous` compares with the conversation's round before, if there is one."""
    layout, rules = new.layout, new.rules
    whole = previous is None or number % WHOLE_EVERY_ROUNDS == 1 or previous.old.model != new.model
    runs = [Run(0, 0, 0), *(run for run in previous.runs if run.length)] if previous and not whole else [Run(0, 0, 0)]

    def piece(index: int) -> Piece:
        block = new.blocks[index]
        tool = block.name if block.form in ("definition", "call") else tool_at.get(index, "")
        return Piece(block.section, layout.sizes[index], tool, opens_turn(new.blocks, index))

    stops = [*(run.new for run in runs[1:]), len(new.blocks)]
    edits = tuple(
        Edit(run.old, run.length, tuple(map(piece, range(run.new + run.length, stop))))
        for run, stop in zip(runs, stops, strict=True)
        if run.length or stop > run.new
    )
    return Trace(
        edits,
        whole,
        layout.scale,
        layout.edges[0],
        _shared_pieces(previous, cache) if previous else 0,
        tuple(new.breakpoints),
        rules.caching,
        rules.min_tokens,
        rules.exact_step_tokens,
        rules.look_back,
        new.default_lifetime_s,
        rules.long_lifetime_s,
        rates,
    )


def _shared_pieces(previous: Comparison, cache: CacheReport) -> int:
    new, causes = previous.new, {culprit.cause for culprit in cache.causes}
    if causes & {"model_changed", "scope_changed"}:
        return 0
    if "parameter_changed" in causes:
        return min(previous.shared, new.head_end) if cache.reusable_tokens > cache.lost_tokens else 0
    # A change that the provider read past, such as a line that it strips, broke nothing.
    harmless = cache.verdict == "hit" and all(change.offset < cache.reusable_tokens / 2 for change in previous.changes)
    return max(previous.shared, min(previous.known_end, len(previous.old.blocks))) if harmless else previous.shared
