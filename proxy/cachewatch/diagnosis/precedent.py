"""The *precedent* of a request: the earlier request whose text it sends again.

In a conversation that is the round before. A request that starts one looks among the recent requests of the same
agent, on the same cache. Another agent is no precedent, even if the two have some tools or a preamble in common:
nobody would call a subagent's first request a miss.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from cachewatch.cache.rules import MARGIN_TOKENS
from cachewatch.conversations import kinship
from cachewatch.conversations.comparison import Comparison, in_full
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.aftermath import Aftermath
from cachewatch.diagnosis.queries import scope_of
from cachewatch.diagnosis.recurrence import Recurrence, in_other_conversation, in_round_before
from cachewatch.records import Record

RECENT_S = 3600.0
"""A new conversation after a longer silence is cold: no lifetime worth buying would have bridged it."""
MAX_PEERS = 3
"""How many of an agent's latest requests must agree on the fixed text of a first message."""


class Relative(Record, frozen=True):
    """The latest round of a conversation, beside the request in hand."""

    conversation: str
    comparison: Comparison
    aftermath: Aftermath

    @property
    def round(self) -> Round:
        return self.comparison.old

    @property
    def only_warmed_connection(self) -> bool:
        """A warm-up need not store anything, and then leaves nothing to read."""
        return self.round.prompt.is_warm_up and not self.aftermath.paid_tokens

    @property
    def keys_of_shared_blocks(self) -> list[int]:
        if self.round.head_end != self.comparison.new.head_end:
            return []
        return self.aftermath.keys[: self.comparison.shared + 1]


class Precedent(Record, frozen=True):
    relative: Relative
    recurrence: Recurrence
    carries_history: bool
    """The request goes on from the relative's whole history, rather than only opening like it."""

    @property
    def is_forked(self) -> bool:
        """The request starts a conversation from a part of the relative's history."""
        return not self.carries_history and self.recurrence.blocks > self.recurrence.new.opening_end


def of_next_round(previous: Relative) -> Precedent | None:
    if previous.only_warmed_connection:
        return None
    return Precedent(previous, in_round_before(previous.comparison), carries_history=True)


def of_first_round(new: Round, relatives: Sequence[Relative]) -> Precedent | None:
    """`relatives` are the latest first."""
    for relative in relatives:
        if kinship.summarises(relative.comparison) or kinship.warms_up_for(relative.round, new):
            return Precedent(relative, in_round_before(relative.comparison), carries_history=True)
    eligible = [relative for relative in relatives if _is_recent(relative, new) and _shares_cache(relative, new)]
    peers = [relative.round for relative in eligible if kinship.has_same_head(relative.comparison)][:MAX_PEERS]
    best = None
    for relative in eligible:
        recurrence = in_other_conversation(relative.round, new, peers)
        # Between two that are about as close, the later one is likelier to be in the cache still.
        is_closer = best is None or recurrence.tokens > best.recurrence.tokens + MARGIN_TOKENS
        if is_closer and _is_same_agent(relative.round, recurrence):
            best = Precedent(relative, recurrence, carries_history=False)
    return best


def with_diff(precedent: Precedent) -> Precedent:
    """Look-alikes are compared roughly. Only a miss needs the lines that differ, and only of its precedent."""
    relative = replace(precedent.relative, comparison=in_full(precedent.relative.comparison))
    return replace(precedent, relative=relative)


def _is_recent(relative: Relative, new: Round) -> bool:
    old = relative.round
    if old.time is None or new.time is None:
        return True
    if old.time > new.time:
        # It began later and ended sooner. If it read from the cache, it may have read what this request wrote.
        return old.time - new.time <= RECENT_S and relative.aftermath.read_tokens < MARGIN_TOKENS
    longest_lifetime_s = max((lifetime_s for _, lifetime_s in old.breakpoints), default=0)
    return new.time - old.time <= max(RECENT_S, longest_lifetime_s)


def _shares_cache(relative: Relative, new: Round) -> bool:
    old = relative.round
    if relative.only_warmed_connection or old.model != new.model or scope_of(old) != scope_of(new):
        return False
    if any(side.prompt.continues and not side.held for side in (old, new)):
        return False  # What the server holds of its history is not known.
    # A key for each session is common advice. Only a fork is expected to keep its parent's.
    if old.routing != new.routing and not kinship.is_fork(relative.comparison):
        return False
    return all(old.parameters.get(name) == new.parameters.get(name) for name in _head_parameters(new))


def _head_parameters(new: Round) -> list[str]:
    return [name for name, level in new.rules.parameters.items() if level != "messages"]


def _is_same_agent(old: Round, recurrence: Recurrence) -> bool:
    """It has the same tools, and either text in common beyond them or no system prompt to speak of."""
    new = recurrence.new
    tools = [{block.name for block in side.blocks[: side.tools_end]} for side in (old, new)]
    if tools[0] != tools[1]:
        return False
    if "tools" in new.prompt.unrecorded and bool(old.identity.parent) != bool(new.identity.parent):
        return False  # A subagent often has its parent's system prompt, and differs in the tools.
    system_tokens = max(side.head_tokens - side.layout.edges[side.tools_end] for side in (old, new))
    return system_tokens < MARGIN_TOKENS or recurrence.tokens_from(new.tools_end) >= MARGIN_TOKENS
