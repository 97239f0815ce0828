"""Rounds that ask the same thing again, add almost nothing and resend everything.

In a *polling loop* the model repeats a call. In *idle heartbeats* a timer repeats a message, and the model its answer.
"""

from msgspec.structs import replace

from cachewatch.apis.blocks import Block
from cachewatch.apis.lines import lines_of
from cachewatch.config import Ballast
from cachewatch.conversations.outline import outline_of
from cachewatch.conversations.round import Round
from cachewatch.records import Record

RESENT_PER_NEW_TOKEN = 20
"""Below this, a small round is just a short conversation."""
MIN_BEAT_S = 30
"""Messages that differ in a number and come faster than this are a batch of work, not a timer."""


class Polling(Record, frozen=True):
    calls: frozenset[int] = frozenset()
    """What this round and the one before asked, since a wait and a check often alternate."""
    latest: frozenset[int] = frozenset()
    rounds: int = 0
    is_woken: bool = False
    """A message starts the rounds, not only a call."""
    time: float | None = None

    def after(self, new: Round, fresh_from: int, ends_in_output: bool, settings: Ballast) -> "Polling":
        """`ends_in_output` tells that the last user message is a tool's output."""
        return replace(self._counted(new, fresh_from, ends_in_output, settings), time=new.time)

    def _counted(self, new: Round, fresh_from: int, ends_in_output: bool, settings: Ballast) -> "Polling":
        fresh = new.blocks[fresh_from:]
        added = new.layout.prompt_tokens - new.layout.edges[fresh_from]
        if added > settings.polling_max_new_tokens or new.layout.prompt_tokens < RESENT_PER_NEW_TOKEN * added:
            return Polling()
        # A run of small edits uses one tool too, but with other arguments each time.
        asked = frozenset(block.content for block in fresh if block.form == "call")
        is_woken = not asked and not ends_in_output
        if not asked:
            said = [block for block in fresh if block.form == "text" and (is_woken or block.role == "assistant")]
            is_hurried = new.time is not None and self.time is not None and new.time - self.time < MIN_BEAT_S
            # A timer's message may carry the time, but an answer that differs at all has done something.
            asked = frozenset(it.content if is_hurried or it.role == "assistant" else _wording(it) for it in said)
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
