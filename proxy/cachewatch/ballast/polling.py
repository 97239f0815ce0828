"""Rounds that ask the same thing again, add almost nothing and resend everything.

In a *polling loop* the model repeats a call. In *idle heartbeats* a timer repeats a message, and the model its answer.
"""

from dataclasses import dataclass

from cachewatch.apis.blocks import Block
from cachewatch.apis.lines import lines_of
from cachewatch.config import Ballast
from cachewatch.conversations.outline import outline_of
from cachewatch.conversations.round import Round

RESENT_PER_NEW_TOKEN = 20
"""Below this, a small round is just a short conversation."""


@dataclass(frozen=True, slots=True)
class Polling:
    calls: frozenset[int] = frozenset()
    """What this round and the one before asked, since a wait and a check often alternate."""
    latest: frozenset[int] = frozenset()
    rounds: int = 0
    is_woken: bool = False
    """A message starts the rounds, not only a call."""

    def after(self, new: Round, fresh_from: int, ends_in_output: bool, settings: Ballast) -> "Polling":
        """`ends_in_output` tells that the last user message is a tool's output."""
        fresh = new.blocks[fresh_from:]
        added = new.layout.prompt_tokens - new.layout.edges[fresh_from]
        if added > settings.polling_max_new_tokens or new.layout.prompt_tokens < RESENT_PER_NEW_TOKEN * added:
            return Polling()
        # A run of small edits uses one tool too, but with other arguments each time.
        asked = frozenset(block.content for block in fresh if block.form == "call")
        is_woken = not asked and not ends_in_output
        if not asked:
            said = [block for block in fresh if block.form == "text" and (is_woken or block.role == "assistant")]
            asked = frozenset(map(_wording, said))
        if not asked:
            return Polling()
        if asked <= self.calls:
            return Polling(asked | self.latest, asked, self.rounds + 1, is_woken or self.is_woken)
        return Polling(asked | self.latest, asked, 1, is_woken)


def _wording(block: Block) -> int:
    """The same for texts that differ only in a time, an id or a number."""
    shapes = outline_of(block).shapes
    lines = enumerate(lines_of(block).digests)
    return hash(tuple(shapes[number].words if number in shapes else digest for number, digest in lines))
