"""What a round takes over from the round before, because its own request and reply say it less well."""

from msgspec.structs import replace

from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.round import Round
from cachewatch.tokens.layout import Layout, calibrated, scaled_like


def as_sequel(comparison: Comparison) -> Comparison:
    old, new = comparison.old, comparison.new
    # A reply may omit a header or the model's name, as a cut one does. That is no change.
    scope = old.scope | new.scope if old.host == new.host else new.scope
    names_no_model = not (old.reply.model and new.reply.model)
    model = old.model if names_no_model and old.requested_model == new.requested_model else new.model
    layout = _layout(comparison) if old.model == model else new.layout
    changes = [
        replace(change, offset=change.offset + layout.edges[change.index] - new.layout.edges[change.index])
        for change in comparison.changes
    ]
    return replace(comparison, new=replace(new, model=model, scope=scope, layout=layout), changes=changes)


def _layout(comparison: Comparison) -> Layout:
    old, new = comparison.old, comparison.new
    if any(side.reply.usage and side.reply.usage.compacted_from for side in (old, new)):
        return new.layout  # The sizes of a history that the provider replaced say nothing of another round.
    only_appends = comparison.shared == len(old.blocks) and old.is_measured and new.is_measured
    reported = _reasoning_sizes(old, new, comparison.known_end)
    layout = calibrated(new.layout, old.layout, comparison.runs, only_appends, reported)
    return layout if new.reply.usage or not old.layout.scale else scaled_like(layout, old.layout)


def _reasoning_sizes(old: Round, new: Round, start: int) -> dict[int, int]:
    """Encrypted reasoning says nothing of its size, but the reply that produced it reported that."""
    reasoning_tokens = old.reply.usage.reasoning if old.reply.usage else 0
    opaque = [
        index
        for index in range(start, len(new.blocks))
        if new.blocks[index].form == "thinking" and new.blocks[index].opaque_chars and not new.blocks[index].chars
    ]
    if not reasoning_tokens or not opaque:
        return {}
    return dict.fromkeys(opaque, reasoning_tokens // len(opaque))
