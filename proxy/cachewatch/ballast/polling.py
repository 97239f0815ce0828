"""Polling loops: rounds that ask the same thing again, add almost nothing and resend everything."""

from dataclasses import dataclass

from cachewatch.config import Ballast
from cachewatch.conversations.round import Round

RESENT_PER_NEW_TOKEN = 20
"""Below this, a small round is just a short conversation."""


@dataclass(frozen=True, slots=True)
class Polling:
    calls: frozenset[int] = frozenset()
    """Of this round and the one before, since a wait and a check often alternate."""
    latest: frozenset[int] = frozenset()
    rounds: int = 0

    def after(self, new: Round, fresh_from: int, settings: Ballast) -> "Polling":
        fresh = new.blocks[fresh_from:]
        added = new.layout.prompt_tokens - new.layout.edges[fresh_from]
        calls = [block for block in fresh if block.form == "call"]
        if (
            not calls
            or added > settings.polling_max_new_tokens
            or new.layout.prompt_tokens < RESENT_PER_NEW_TOKEN * added
        ):
            return Polling()
        # A run of small edits uses one tool too, but with other arguments each time.
        asked = frozenset(call.content for call in calls)
        return Polling(asked | self.latest, asked, self.rounds + 1 if asked <= self.calls else 1)
