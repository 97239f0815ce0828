"""Whether a rewrite of the history is deliberate. It is, if it is rare and frees a real share of the prompt.

What the rewrite is called plays no part: a summary in every round is a loss, and one large trim is not.
"""

from cachewatch.cache.rules import NEGLIGIBLE_TOKENS
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.round import next_turn
from cachewatch.diagnosis.recurrence import Recurrence
from cachewatch.records import Record

RARE_ROUNDS = 5
"""A rewrite is rare if the history was left alone for this many rounds before it, or always."""
REAL_SHARE = 0.2
"""Of the prompt. Freeing less does not put the next rewrite off for long."""


class Rewrites(Record, frozen=True):
    """How a conversation has been making room, up to and with its latest round."""

    quiet_rounds: int = RARE_ROUNDS
    is_deliberate: bool = False
    """Of the latest round."""
    dropped_tokens: int = 0
    """Since the last deliberate rewrite. Keeping the history would mean reading these in each round."""

    def after(self, comparison: Comparison, recurrence: Recurrence) -> "Rewrites":
        freed = _freed_tokens(comparison, recurrence)
        if freed < NEGLIGIBLE_TOKENS:
            return Rewrites(self.quiet_rounds + 1, False, self.dropped_tokens)
        is_large = freed >= REAL_SHARE * comparison.old.layout.prompt_tokens
        if is_large and self.quiet_rounds >= RARE_ROUNDS and not _only_thinking_left(comparison):
            return Rewrites(0, True, 0)
        return Rewrites(0, False, self.dropped_tokens + freed)


def _freed_tokens(comparison: Comparison, recurrence: Recurrence) -> int:
    """How much smaller the earlier history has become, with whatever stands in for it."""
    old, new = comparison.old, comparison.new
    cleared_by_provider = new.reply.cleared_tokens - old.reply.cleared_tokens
    if all(change.level != "messages" for change in comparison.changes):
        return cleared_by_provider
    newest_turn = next_turn(new.blocks, comparison.known_end)
    was = old.layout.prompt_tokens - old.head_tokens
    now = new.layout.edges[newest_turn] - new.head_tokens + recurrence.tokens_from(newest_turn)
    return max(was - now, cleared_by_provider)


def _only_thinking_left(comparison: Comparison) -> bool:
    """Providers drop thinking at each user turn, whether or not room is needed."""
    blocks = [change.block for change in comparison.changes if change.level == "messages"]
    return bool(blocks) and all(block is not None and block.form == "thinking" for block in blocks)
