"""Keeps the latest round of each conversation, within a memory budget, and places each request among them."""

from collections import OrderedDict
from collections.abc import Callable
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
CONVERSATION_BYTES = 9000
BYTES_PER_BLOCK = 450
"""A round's own lists. The blocks themselves are counted by their pool."""


@dataclass(eq=False, slots=True)
class Tracked(Generic[Notes]):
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
    keys: Keys
    relative: Tracked[Notes] | None = None
    comparison: Comparison | None = None
    """With the latest round of `relative`: the request whose cache this one could have read."""
    continues: bool = False
    parent: str | None = None


class Tracker(Generic[Notes]):
    def __init__(self) -> None:
        self.size_bytes = 0
        self._requests = 0
        self._conversations: OrderedDict[Tracked[Notes], None] = OrderedDict()
        self._index: Index[Tracked[Notes]] = Index()

    def __len__(self) -> int:
        return len(self._conversations)

    def place(self, new: Round) -> Placement[Notes]:
        keys = Keys(new)
        exact = self._extended(keys, new)
        compared: dict[Tracked[Notes], Comparison] = {}
        if exact and exact.latest.history:
            compared[exact] = compare(exact.latest, new)
            if _is_next_round(compared[exact]):
                return Placement(keys, exact, compared[exact], continues=True)
        for probe in (keys.near(), keys.shared()):
            for candidate in islice((c for c in self._index.find(probe) if c not in compared), MAX_CANDIDATES):
                comparison = compared[candidate] = compare(candidate.latest, new)
                if _is_next_round(comparison) and kinship.continues(comparison):
                    return Placement(keys, candidate, comparison, continues=True)
        compactions = {c for c, comparison in compared.items() if kinship.is_compaction(comparison)}
        successors = [c for c, comparison in compared.items() if c in compactions or kinship.continues(comparison)]
        if successors:
            best = max(successors, key=lambda c: (_closeness(compared[c]), c.latest.asks_for_summary))
            if best in compactions:
                as_compaction(compared[best])
            return Placement(keys, best, compared[best], continues=True)
        return self._start(keys, new, compared)

    def _extended(self, keys: Keys, new: Round) -> Tracked[Notes] | None:
        """The conversation that the request only adds to."""
        found = (c for c in self._index.find(keys.exact()) if kinship.may_be_same(c.latest, new))
        longest = next(found, None)
        if longest is None or (longest.latest.model == new.model and len(longest.latest.blocks) < len(new.blocks)):
            return longest
        # What looks like a retry or a change of model may be another run of the same task.
        runs = (longest, *islice(found, MAX_CANDIDATES))
        return max(runs, key=lambda c: (c.latest.model == new.model, c.last_seen))

    def _start(self, keys: Keys, new: Round, compared: dict[Tracked[Notes], Comparison]) -> Placement[Notes]:
        summarised = next((c for c, comparison in compared.items() if kinship.summarises(comparison)), None)
        donors = [c for c, comparison in compared.items() if kinship.could_share_cache(comparison)]
        donor = max(donors, key=lambda c: _usefulness(compared[c]), default=None) or summarised
        forked = donor if donor and kinship.is_fork(compared[donor]) and _has_more_turns(compared[donor]) else None
        parent = self._named_parent(new) or summarised or forked
        return Placement(keys, donor, compared[donor] if donor else None, parent=parent.id if parent else None)

    def _named_parent(self, new: Round) -> Tracked[Notes] | None:
        names = (name for name in (new.identity.parent, new.identity.session) if name)
        return next(self._index.find(hash((new.namespace, "root", name)) for name in names), None)

    def by_reply(self, namespace: tuple[str, str], reply_id: str) -> Tracked[Notes] | None:
        return next(self._index.find([hash((namespace, "reply", reply_id))]), None)

    def record(
        self, new: Round, placement: Placement[Notes], new_id: str, notes: Notes, notes_bytes: int
    ) -> Tracked[Notes]:
        conversation = placement.relative if placement.continues else None
        conversation = conversation or Tracked(new_id, placement.parent, new, notes)
        keys = placement.keys.filed()
        if new.prompt.server_keeps_reply:
            keys.update(
                hash((new.namespace, "reply", name)) for name in (new.reply.id, new.prompt.server_thread) if name
            )
        # The main conversation of a session is the one with tools that nothing else started.
        name = new.identity.thread or new.identity.session
        if name and new.tools_end and (new.identity.thread or new.identity.parent or not conversation.parent):
            keys.add(hash((new.namespace, "root", name)))
        self._index.unfile(conversation, conversation.keys - keys)
        self._index.file(conversation, keys)
        size = CONVERSATION_BYTES + BYTES_PER_BLOCK * len(new.blocks) + len(new.reply.output or b"") + notes_bytes
        self.size_bytes += size - conversation.size_bytes
        conversation.latest, conversation.notes, conversation.keys, conversation.size_bytes = new, notes, keys, size
        conversation.rounds += 1
        conversation.last_seen = self._requests = self._requests + 1
        self._conversations[conversation] = None
        self._conversations.move_to_end(conversation)
        return conversation

    def evict_while(self, over_budget: Callable[[], bool]) -> None:
        """Oldest first. The latest conversation stays whatever its size."""
        while len(self._conversations) > 1 and over_budget():
            conversation, _ = self._conversations.popitem(last=False)
            self._index.unfile(conversation, conversation.keys)
            self.size_bytes -= conversation.size_bytes
            del conversation  # Frees its blocks before the budget is checked again.


def _is_next_round(comparison: Comparison) -> bool:
    """The same history and one more turn at most: no other conversation can fit better."""
    blocks = comparison.new.blocks
    turns = sum(opens_turn(blocks, index) for index in range(comparison.known_end, len(blocks)))
    return turns <= 1 and all(change.level != "messages" for change in comparison.changes)


def _closeness(comparison: Comparison) -> int:
    old = comparison.old
    return sum(map(comparison.survives, range(old.head_end, len(old.blocks))))


def _usefulness(comparison: Comparison) -> tuple[int, float]:
    """Estimates of one prefix differ by a few tokens from round to round; then the latest is the best."""
    return round(comparison.common_tokens / 256), comparison.old.time or 0.0


def _has_more_turns(comparison: Comparison) -> bool:
    """Requests that only share examples are no family."""
    old, new = comparison.old, comparison.new
    return any(block.role == "assistant" for block in old.blocks[comparison.shared :] + new.blocks[comparison.shared :])
