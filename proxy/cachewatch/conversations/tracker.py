"""Keeps the latest round of each conversation, within a memory budget, and places each request among them."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, TypeVar

from cachewatch.conversations import kinship
from cachewatch.conversations.comparison import Comparison, as_compaction, compare
from cachewatch.conversations.index import Index, Keys
from cachewatch.conversations.round import Round, opens_turn

Notes = TypeVar("Notes")

MAX_CANDIDATES = 5
"""Per kind of key. Each costs a comparison."""
CONVERSATION_BYTES = 12_000
BYTES_PER_BLOCK = 490
"""A round's own lists. The blocks themselves are counted by their pool."""


@dataclass(eq=False, slots=True)
class Tracked(Generic[Notes]):
    """A conversation."""

    id: str
    parent: str | None
    latest: Round
    notes: Notes
    """What the stages after this one carry from round to round."""
    rounds: int = 0
    last_seen: int = 0
    """By the tracker's count of requests, since a recording may have no times."""
    keys: set[int] = field(default_factory=set)
    size_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Placement(Generic[Notes]):
    new: Round
    keys: Keys
    conversation: str
    parent: str | None
    number: int
    """Of the round in its conversation."""
    previous: tuple[Tracked[Notes], Comparison] | None = None
    """The conversation that the request continues."""
    relatives: Sequence[tuple[Tracked[Notes], Comparison]] = ()
    """If it starts one: the conversations that look like it, the latest first."""


class Tracker(Generic[Notes]):
    def __init__(self) -> None:
        self.size_bytes = 0
        self._requests = 0
        self._conversations: OrderedDict[Tracked[Notes], None] = OrderedDict()
        self._index: Index[Tracked[Notes]] = Index()

    def __len__(self) -> int:
        return len(self._conversations)

    def place(self, new: Round, new_id: str) -> Placement[Notes]:
        """`new_id` is for the conversation, should the request start one."""
        keys = Keys(new)
        compared: dict[Tracked[Notes], Comparison] = {}
        previous = self._next_round_of(keys, new, compared) or _closest_predecessor(compared)
        if previous:
            number = previous.rounds + 1
            return Placement(new, keys, previous.id, previous.parent, number, (previous, compared[previous]))
        relatives = sorted(compared.items(), key=lambda relative: -relative[0].last_seen)
        parent = self._named_parent(new) or _parent_by_content(relatives)
        return Placement(new, keys, new_id, parent.id if parent else None, 1, relatives=relatives)

    def _next_round_of(
        self, keys: Keys, new: Round, compared: dict[Tracked[Notes], Comparison]
    ) -> Tracked[Notes] | None:
        """Stops at a conversation that fits so well that no other can fit better. Notes each comparison on the way."""
        exact = self._extended(keys, new)
        if exact and exact.latest.history:
            compared[exact] = compare(exact.latest, new)
            if _is_next_round(compared[exact]):
                return exact
        for probe in (keys.near(), keys.shared()):
            candidates = (candidate for candidate in self._index.find(probe) if candidate not in compared)
            for candidate in islice(candidates, MAX_CANDIDATES):
                comparison = compared[candidate] = compare(candidate.latest, new)
                if _is_next_round(comparison) and kinship.continues(comparison):
                    return candidate
        return None

    def _extended(self, keys: Keys, new: Round) -> Tracked[Notes] | None:
        """The conversation that the request only adds to."""
        found = (tracked for tracked in self._index.find(keys.exact()) if kinship.may_be_same(tracked.latest, new))
        longest = next(found, None)
        if longest is None or (longest.latest.model == new.model and len(longest.latest.blocks) < len(new.blocks)):
            return longest
        # What looks like a retry or a change of model may be another run of the same task.
        runs = (longest, *islice(found, MAX_CANDIDATES))
        return max(runs, key=lambda run: (run.latest.model == new.model, run.last_seen))

    def _named_parent(self, new: Round) -> Tracked[Notes] | None:
        names = (name for name in (new.identity.parent, new.identity.session) if name)
        return next(self._index.find(hash((new.namespace, "root", name)) for name in names), None)

    def by_reply(self, namespace: tuple[str, str], reply_id: str) -> Tracked[Notes] | None:
        return next(self._index.find([hash((namespace, "reply", reply_id))]), None)

    def record(self, new: Round, placement: Placement[Notes], notes: Notes, notes_bytes: int) -> None:
        if placement.previous:
            conversation = placement.previous[0]
        else:
            conversation = Tracked(placement.conversation, placement.parent, new, notes)
        keys = placement.keys.filed() | _names(new, conversation.parent)
        self._index.unfile(conversation, conversation.keys - keys)
        self._index.file(conversation, keys)
        size = CONVERSATION_BYTES + BYTES_PER_BLOCK * len(new.blocks) + len(new.reply.output or b"") + notes_bytes
        self.size_bytes += size - conversation.size_bytes
        self._requests += 1
        conversation.latest, conversation.notes = new, notes
        conversation.keys, conversation.size_bytes = keys, size
        conversation.rounds, conversation.last_seen = placement.number, self._requests
        self._conversations[conversation] = None
        self._conversations.move_to_end(conversation)

    def evict_while(self, over_budget: Callable[[], bool]) -> None:
        """Oldest first. The latest conversation stays whatever its size."""
        while len(self._conversations) > 1 and over_budget():
            conversation, _ = self._conversations.popitem(last=False)
            self._index.unfile(conversation, conversation.keys)
            self.size_bytes -= conversation.size_bytes
            del conversation  # Frees its blocks before the budget is checked again.


def _names(new: Round, parent: str | None) -> set[int]:
    """The keys by which a later request can name this conversation."""
    keys = set()
    if new.prompt.server_keeps_reply:
        for reply_id in filter(None, (new.reply.id, new.prompt.server_thread)):
            keys.add(hash((new.namespace, "reply", reply_id)))
    # The main conversation of a session is the one with tools that nothing else started.
    identity = new.identity
    name = identity.thread or identity.session
    if name and new.tools_end and (identity.thread or identity.parent or not parent):
        keys.add(hash((new.namespace, "root", name)))
    return keys


def _is_next_round(comparison: Comparison) -> bool:
    """The same history and one more turn at most."""
    blocks = comparison.new.blocks
    turns = sum(opens_turn(blocks, index) for index in range(comparison.known_end, len(blocks)))
    return turns <= 1 and all(change.level != "messages" for change in comparison.changes)


def _closest_predecessor(compared: dict[Tracked[Notes], Comparison]) -> Tracked[Notes] | None:
    """Among the conversations whose history the request has rewritten, the one of which most is left."""
    compacted = [tracked for tracked, comparison in compared.items() if kinship.is_compaction(comparison)]
    continued = [tracked for tracked, comparison in compared.items() if kinship.continues(comparison)]

    def closeness(tracked: Tracked[Notes]) -> tuple[int, bool]:
        old = tracked.latest
        return sum(map(compared[tracked].survives, range(old.head_end, len(old.blocks)))), old.asks_for_summary

    best = max(continued + compacted, key=closeness, default=None)
    if best is not None and best in compacted:
        as_compaction(compared[best])
    return best


def _parent_by_content(relatives: Sequence[tuple[Tracked[Notes], Comparison]]) -> Tracked[Notes] | None:
    for tracked, comparison in relatives:
        if kinship.summarises(comparison):
            return tracked
    forked = [relative for relative in relatives if kinship.is_fork(relative[1]) and _has_more_turns(relative[1])]
    closest = max(forked, key=lambda relative: kinship.shared_history(relative[1]), default=None)
    return closest[0] if closest else None


def _has_more_turns(comparison: Comparison) -> bool:
    """Requests that only share examples are no family."""
    shared = kinship.shared_history(comparison)
    rest = comparison.old.history[shared:] + comparison.new.history[shared:]
    return any(block.role == "assistant" for block in rest)
