"""Places each request among the conversations that are remembered.

Nearly every request is the plain next round of one, which a few keys find. Any other is compared with a handful of
look-alikes, roughly, and line by line only with the closest.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, tee
from typing import Generic

from cachewatch.apis.bookmarks import Bookmark
from cachewatch.conversations import kinship
from cachewatch.conversations.comparison import Comparison, as_compaction, compare, in_full
from cachewatch.conversations.index import Archive, Index, Notes, Stub, Tracked
from cachewatch.conversations.inheritance import (
    Counted,
    all_but_newest_results,
    cannot_have_called,
    inherited,
    of_unknown_others,
    sends_back_other_calls,
)
from cachewatch.conversations.keys import Keys, Namespace, ReplyKeys, page_keys, reply_key, root_key
from cachewatch.conversations.round import Round
from cachewatch.conversations.runs import RecentKin, run_of_session
from cachewatch.conversations.threads import ThreadKeys
from cachewatch.lru import Lru
from cachewatch.records import Record

MAX_CANDIDATES = 5
"""Per kind of key. Each costs a rough comparison."""
MAX_DIFFED = 2
MAX_REFUSED = 1000
CONVERSATION_BYTES = 24_000
BYTES_PER_BLOCK = 800
"""With its place in the round's lists, but without its facts."""

_Compared = dict[Tracked[Notes], Comparison]


class Placement(Record, Generic[Notes], frozen=True):
    new: Round
    keys: Keys
    conversation: str
    run: str
    parent: str | None
    number: int
    """Of the round in its conversation."""
    previous: tuple[Tracked[Notes], Comparison] | None = None
    """The conversation that the request continues."""
    relatives: Sequence[tuple[Tracked[Notes], Comparison]] = ()
    """Without one: the conversations that look like it, the latest first."""
    forgotten: Counted | None = None
    """The request continues a conversation whose sketch is gone."""


class Tracker(Generic[Notes]):
    def __init__(self, archive: Archive[Notes]) -> None:
        self.index = Index(archive)
        self.kin = RecentKin()
        self._archive = archive
        self._requests = archive.last_seen()
        self._ids_of_refused: Lru[int, str] = Lru(MAX_REFUSED)

    def bookmarks(self, namespace: Namespace, pages: Iterable[int]) -> Iterator[Bookmark]:
        keys, same_keys = tee(page_keys(namespace, pages))
        for tracked in chain(self.index.in_memory(keys), self.index.anywhere(same_keys)):
            if tracked.latest.bookmark:
                yield tracked.latest.bookmark

    def by_reply(self, namespace: Namespace, reply_id: str) -> Tracked[Notes] | None:
        return next(self.index.anywhere([reply_key(namespace, reply_id)]), None)

    def place(self, new: Round, new_id: str, recover_text: Callable[[], None]) -> Placement[Notes]:
        """`new_id` is for the conversation, should the request start one. Only a wide search needs all its text."""
        keys = Keys(new)
        if new.is_bare_warm_up and (aside := self._beside_its_thread(keys, new, new_id)):
            return aside
        compared: _Compared[Notes] = {}
        previous = self._extended(keys, new, compared) or _next_round_of(
            self.index.at_hand(keys.earlier_tips()), new, compared
        )
        if previous is None:
            recover_text()
            previous = self._search(keys, new, compared)
        if previous:
            run, number = previous.run or previous.id, previous.rounds + 1
            return Placement(new, keys, previous.id, run, previous.parent, number, (previous, compared[previous]))
        relatives = sorted(compared.items(), key=lambda relative: -relative[0].last_seen)
        if forgotten := self._forgotten(keys, new):
            return _after_stub(new, keys, *forgotten, relatives)
        if warmed := self._warmed_up_for(keys, new):
            others = [relative for relative in relatives if relative[0] is not warmed]
            return Placement(new, keys, warmed.id, warmed.run, warmed.parent, warmed.rounds + 1, None, others)
        conversation = self._ids_of_refused.get(keys.tip) or new_id
        run, parent = self._run_and_parent(new, relatives)
        return Placement(new, keys, conversation, run or conversation, parent, 1, None, relatives)

    def _beside_its_thread(self, keys: Keys, new: Round, new_id: str) -> Placement[Notes] | None:
        """The warm-up of a resumed conversation is a side call, like a request for a title."""
        for tracked in self.index.anywhere(keys.of_name()):
            if kinship.warms_up_for(tracked.latest, new):
                comparison = compare(tracked.latest, new, roughly=True)
                run = tracked.run or tracked.id
                return Placement(new, ReplyKeys(new), new_id, run, tracked.id, 1, None, [(tracked, comparison)])
        return None

    def _warmed_up_for(self, keys: Keys, new: Round) -> Tracked[Notes] | None:
        """A fork goes on in the conversation that its warm-up began, but is judged as the first round that it is."""
        if not new.has_turn:
            return None
        return next((it for it in self.index.anywhere(keys.of_name()) if it.latest.is_bare_warm_up), None)

    def _forgotten(self, keys: Keys, new: Round) -> tuple[Stub, Counted] | None:
        lengths = keys.earlier_ends()
        for key, stub in self._archive.stubs(lengths).items():
            end = new.head_end + lengths[key]
            is_another_run = end == len(new.blocks) and stub.rounds == 1
            if not is_another_run and not self.index.knows(stub.id):
                return stub, Counted(end, stub.called)
        for stub in self._archive.stubs(keys.of_name()).values():
            if kinship.opens_with_summary(new) and not self.index.knows(stub.id):
                return stub, all_but_newest_results(new) or Counted(new.head_end, ())
        return None

    def place_by_name(self, new: Round, new_id: str, previous: Tracked[Notes] | None) -> Placement[Notes]:
        """For a round that stands in for a prompt, where there is nothing to search by or to compare."""
        keys, identity = ThreadKeys(new), new.identity
        if previous:
            followed = previous, Comparison(previous.latest, new, 0)
            return Placement(new, keys, previous.id, previous.run, previous.parent, previous.rounds + 1, followed)
        for stub in self._archive.stubs(keys.of_stubs()).values():
            if not self.index.knows(stub.id):
                return _after_stub(new, keys, stub, Counted(0, stub.called), ())
        is_main = identity.thread == identity.session and not identity.parent
        if not is_main and (parent := self._named_parent(new)):
            return Placement(new, keys, new_id, parent.run or parent.id, parent.id, 1)
        return Placement(new, keys, new_id, run_of_session(new) or new_id, None, 1)

    def _run_and_parent(
        self, new: Round, relatives: Sequence[tuple[Tracked[Notes], Comparison]]
    ) -> tuple[str, str | None]:
        """Of a new conversation. The run is empty if it starts one that has no name."""
        if named := self._named_parent(new):
            return named.run or named.id, named.id
        parent = _parent_by_content(relatives)
        if run := run_of_session(new):
            return run, parent.id if parent else None
        if parent:
            return parent.run or parent.id, parent.id
        return self.kin.run_and_parent(new)

    def may_lack_round_before(self, placement: Placement[Notes]) -> bool:
        """Its sketch is gone, or lies with another replica that has not saved it or cannot be asked."""
        if placement.forgotten:
            return True
        if placement.previous:
            return self._archive.is_shared and skips_a_round(placement)
        # Many a first request has turns of its own, such as examples.
        return self._archive.is_away and skips_a_round(placement)

    def counted_elsewhere(self, placement: Placement[Notes]) -> Counted | None:
        """By rounds other than the one before: those of a parent, and those whose sketch was lost or is late."""
        if placement.forgotten:
            return placement.forgotten
        new = placement.new
        old = placement.previous[0].latest if placement.previous else None
        if (old is None or cannot_have_called(old, new)) and (counted := of_unknown_others(new)):
            return counted
        if new.prompt.stands_in:
            return None
        if self._may_follow_lost_rounds(placement) and (counted := all_but_newest_results(new)):
            return counted
        if placement.previous:
            return self._counted_by_forks(placement, *placement.previous)
        if not new.has_turn:
            return None
        relatives = [self._named_parent(new), *self._of_lineage(placement), *(it for it, _ in placement.relatives)]
        return inherited(new, [tracked.latest for tracked in relatives if tracked])

    def _counted_by_forks(
        self, placement: Placement[Notes], own: Tracked[Notes], comparison: Comparison
    ) -> Counted | None:
        """Forks without names can swap conversations, so a call that one never made may be another's."""
        if not sends_back_other_calls(comparison):
            return None
        forks = [tracked.latest for tracked in self._of_lineage(placement) if tracked is not own]
        counted = inherited(placement.new, forks)
        return counted if counted.blocks > comparison.known_end else None

    def _of_lineage(self, placement: Placement[Notes]) -> Iterator[Tracked[Notes]]:
        return islice(self.index.anywhere(placement.keys.lineages()), MAX_CANDIDATES)

    def _may_follow_lost_rounds(self, placement: Placement[Notes]) -> bool:
        if placement.previous is None:
            return self.may_lack_round_before(placement)
        tracked, comparison = placement.previous
        if not (tracked.is_resumed or self._archive.is_shared) or not skips_a_round(placement):
            return False
        # A client may make up a model's turn, or part one reply's calls. Further calls take further replies.
        sent_back = sum(block.form == "call" for block in placement.new.blocks[comparison.known_end :])
        return sent_back > max(1, len(tracked.latest.reply.called))

    def expect_retry(self, placement: Placement[Notes]) -> None:
        """A conversation whose first request was refused keeps that id when the request is sent again."""
        if placement.number == 1:
            self._ids_of_refused.setdefault(placement.keys.tip, placement.conversation)

    def _extended(self, keys: Keys, new: Round, compared: _Compared[Notes]) -> Tracked[Notes] | None:
        """The conversation at hand to which the request only adds one turn."""
        found = (tracked for tracked in self.index.at_hand(keys.exact()) if kinship.may_be_same(tracked.latest, new))
        longest = next(found, None)
        if longest is None or not longest.latest.history:
            return None
        if longest.latest.model != new.model or len(longest.latest.blocks) == len(new.blocks):
            # What looks like a retry or a change of model may be another run of the same task.
            runs = (longest, *islice(found, MAX_CANDIDATES))
            longest = max(runs, key=lambda run: (run.latest.model == new.model, run.last_seen))
        compared[longest] = compare(longest.latest, new)
        return longest if _is_next_round(compared[longest]) else None

    def _search(self, keys: Keys, new: Round, compared: _Compared[Notes]) -> Tracked[Notes] | None:
        for probe in (keys.near(), keys.shared()):
            if previous := _next_round_of(self.index.anywhere(probe), new, compared):
                return previous
        return _closest_predecessor(compared)

    def _named_parent(self, new: Round) -> Tracked[Notes] | None:
        identity = new.identity
        is_subagent = bool(identity.parent) or identity.thread not in ("", identity.session)
        for name in filter(None, (identity.parent, identity.session)):
            if found := next(self.index.anywhere([root_key(new.namespace, name)]), None):
                return found
            # One request without tools may be the session's title, sent ahead of its main conversation.
            toolless = self.index.anywhere([root_key(new.namespace, name, has_tools=False)])
            candidates = [it for it in islice(toolless, MAX_CANDIDATES) if is_subagent or it.rounds > 1]
            if candidates:
                return max(candidates, key=lambda tracked: tracked.rounds)
        return None

    def record(self, new: Round, placement: Placement[Notes], notes: Notes, notes_bytes: int) -> None:
        """The round's blocks must be sealed."""
        if self._archive.is_shared:
            self._requests = max(self._requests, self._archive.last_seen())
        self._requests = max(self._requests, placement.previous[0].last_seen if placement.previous else 0) + 1
        self._ids_of_refused.discard(placement.keys.tip)
        facts_bytes = sum([len(block.facts) for block in new.blocks])
        ends = placement.keys.ends()
        tracked = Tracked(
            id=placement.conversation,
            parent=placement.parent,
            latest=new,
            notes=notes,
            rounds=placement.number,
            last_seen=self._requests,
            keys=placement.keys.filed(placement.parent).union(ends),
            tip=placement.keys.tip,
            run=placement.run,
            ends=ends,
            size_bytes=CONVERSATION_BYTES + BYTES_PER_BLOCK * len(new.blocks) + facts_bytes + notes_bytes,
        )
        self.index.put(tracked)


def _after_stub(
    new: Round, keys: Keys, stub: Stub, counted: Counted, relatives: Sequence[tuple[Tracked[Notes], Comparison]]
) -> Placement[Notes]:
    return Placement(new, keys, stub.id, stub.run or stub.id, stub.parent, stub.rounds + 1, None, relatives, counted)


def skips_a_round(placement: Placement[Notes]) -> bool:
    """The request follows a reply of the model whose own request is not known."""
    new = placement.new
    if placement.previous is None:
        return new.has_turn or bool(new.prompt.continues)
    if new.prompt.continues:
        return False  # It names the round before.
    comparison = placement.previous[1]
    # A reply goes on after the result of a tool that the provider ran.
    replies = [start for start in comparison.added_turns if not new.blocks[start - 1].by_provider]
    return len(replies) > 1 and not _changes_history(comparison)


def _next_round_of(found: Iterable[Tracked[Notes]], new: Round, compared: _Compared[Notes]) -> Tracked[Notes] | None:
    """Stops at a conversation that fits so well that no other can fit better. Notes each comparison on the way."""
    candidates = islice((tracked for tracked in found if tracked not in compared), MAX_CANDIDATES)
    for candidate in _latest_first_if_repeated(candidates, new):
        old = candidate.latest
        # Where the history only grew, nothing but the head is left to diff.
        has_grown = new.blocks[new.head_end : new.head_end + len(old.blocks) - old.head_end] == old.history
        comparison = compared[candidate] = compare(old, new, roughly=not has_grown)
        if has_grown and _is_next_round(comparison) and kinship.continues(comparison):
            return candidate
    return None


def _latest_first_if_repeated(candidates: Iterator[Tracked[Notes]], new: Round) -> Iterable[Tracked[Notes]]:
    """What looks like a retry of an earlier run may be the next round of another run of the same task."""
    first = list(islice(candidates, 1))
    if first and new.has_turn and first[0].latest.history == new.history:
        return sorted([*first, *candidates], key=lambda tracked: -tracked.last_seen)
    return chain(first, candidates)


def _is_next_round(comparison: Comparison) -> bool:
    """The same history and one more turn at most."""
    return len(comparison.added_turns) <= 1 and not _changes_history(comparison)


def _changes_history(comparison: Comparison) -> bool:
    return any(change.level == "messages" for change in comparison.changes)


def _closest_predecessor(compared: _Compared[Notes]) -> Tracked[Notes] | None:
    """Among the conversations whose history the request has rewritten, the one of which most is left."""

    def closeness(tracked: Tracked[Notes]) -> tuple[int, bool]:
        old = tracked.latest
        return sum(map(compared[tracked].survives, range(old.head_end, len(old.blocks)))), old.asks_for_summary

    diffs_left = MAX_DIFFED
    rivals = (comparison for comparison in compared.values() if kinship.may_be_same(comparison.old, comparison.new))
    longest_shared = max((comparison.shared for comparison in rivals), default=0)
    for tracked in sorted(compared, key=closeness, reverse=True):
        if not _may_precede(compared[tracked]) or _is_outdone(compared[tracked], longest_shared):
            continue
        if compared[tracked].is_rough:
            if not diffs_left:
                continue
            diffs_left -= 1
            compared[tracked] = in_full(compared[tracked])
        if kinship.is_compaction(compared[tracked]):
            as_compaction(compared[tracked])
            return tracked
        if kinship.continues(compared[tracked]):
            return tracked
    return None


def _is_outdone(comparison: Comparison, longest_shared: int) -> bool:
    """Another conversation has already sent replies of the request that this one never had."""
    sent_elsewhere = comparison.new.blocks[comparison.shared : longest_shared]
    replies = {block for block in sent_elsewhere if block.role == "assistant"}
    return bool(replies) and not replies.issubset(comparison.old.blocks)


def _may_precede(comparison: Comparison) -> bool:
    """Whether a diff could show it to be the round before. Most requests with no model turn are one-shot calls."""
    old, new = comparison.old, comparison.new
    if not kinship.may_be_same(old, new):
        return False
    if not comparison.is_rough or new.has_turn:
        return True
    keeps_last_block = bool(old.history) and comparison.survives(len(old.blocks) - 1)
    return keeps_last_block or kinship.continues(comparison) or kinship.is_compaction(comparison)


def _parent_by_content(relatives: Sequence[tuple[Tracked[Notes], Comparison]]) -> Tracked[Notes] | None:
    for tracked, comparison in relatives:
        if kinship.summarises(comparison):
            return tracked
    forked = [relative for relative in relatives if kinship.is_fork(relative[1]) and _has_more_turns(relative[1])]
    closest = max(forked, key=lambda relative: kinship.shared_history(relative[1]), default=None)
    if closest:
        return closest[0]
    return next((tracked for tracked, comparison in relatives if kinship.quotes_latest_turns(comparison)), None)


def _has_more_turns(comparison: Comparison) -> bool:
    """Requests that only share examples are no family."""
    shared = kinship.shared_history(comparison)
    rest = comparison.old.history[shared:] + comparison.new.history[shared:]
    return any(block.role == "assistant" for block in rest)
