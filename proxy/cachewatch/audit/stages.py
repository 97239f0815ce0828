"""Runs the stages of an audit in order, and owns what they remember from one request to the next.

A request goes through these steps. Any of them may raise, and `auditor` contains that.

    read        its bytes become blocks, whose tokens are counted
    place       it becomes a Round under the rules of its upstream, and finds its conversation
    seal        the facts of its new blocks are worked out while their text is at hand
    inquire     the model of the cache says what it could have read
    judge       its usage is priced, and set against that
    describe    its sections, ballast and window are added, and its conversation remembers it

A call whose prompt was not recorded has nothing to read or compare. It gets a stand-in, and is placed by its names.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from cachewatch.apis.arguments import arguments_in
from cachewatch.apis.call import Call
from cachewatch.apis.identity import user_of
from cachewatch.apis.reply import Usage
from cachewatch.apis.request import ParseMemory
from cachewatch.audit.calls import (
    call_before,
    can_be_chained,
    forked_from,
    read_call,
    read_without_request,
)
from cachewatch.audit.contents import Contents, counted_by_round_before, describe_contents
from cachewatch.audit.destinations import KnownUpstreams, Upstream
from cachewatch.audit.reading import NotARound, Reading, read_exchange, recover_text
from cachewatch.audit.rounds import build_round, held_history
from cachewatch.audit.stand_ins import stand_in
from cachewatch.audit.trace import AgentSamples, trace_of
from cachewatch.cache.rules import Rulebook
from cachewatch.cache.table import ENTRY_BYTES, Table
from cachewatch.config import Config
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.index import Tracked
from cachewatch.conversations.sequel import as_sequel
from cachewatch.conversations.tracker import Placement, Tracker, skips_a_round
from cachewatch.diagnosis.aftermath import MAX_EARLIER_ENTRIES, Aftermath
from cachewatch.diagnosis.precedent import Relative
from cachewatch.diagnosis.verdict import Inquiry, Judge, Judgement
from cachewatch.diagnosis.zero_reads import ZeroReadWatch
from cachewatch.errors import NotAuditable
from cachewatch.exchange import Exchange
from cachewatch.prices.pricer import Charged, Pricer
from cachewatch.records import WHOLE_EVERY_ROUNDS, Audit, Record, TokenUsage
from cachewatch.sketches.archive import SketchArchive
from cachewatch.sketches.key import KeyedDigests
from cachewatch.sketches.packing import seal_all
from cachewatch.sketches.store import SketchStore
from cachewatch.tokens.encoder import encoding

Pauses = Callable[[Exchange, Callable[[], None]], Iterator[None]]
"""Waits before each item, for as long as an exchange may be early. It is given the way to save sketches meanwhile."""

CONVERSATION_ID_CHARS = 12
PIECE_DIGEST_BYTES = 6
FLEET_WHOLE_EVERY_ROUNDS = 10
"""In a fleet nearly every round is resumed. So an audit that is lost costs the replay up to this many rounds."""

# Shares of `limits.memory_bytes`. Conversations get what these leave.
TEXT_SHARE = 1 / 4
ITEM_SHARE = 1 / 8
BACKGROUND_SHARE = 1 / 8
TABLE_SHARE = 1 / 16
"""Conversations keep their own latest entries, so the table can be small."""
MIN_TABLE_ENTRIES = 2 * MAX_EARLIER_ENTRIES
"""Whatever the limit, all that one conversation restores must fit beside what its request stores."""


class _Notes(Record, frozen=True):
    """What a conversation carries from one round to the next."""

    aftermath: Aftermath
    contents: Contents

    @property
    def size_bytes(self) -> int:
        return self.contents.inventory.size_bytes + ENTRY_BYTES * len(self.aftermath.earlier_entries)


class _Placed(NamedTuple):
    reading: Reading
    upstream: Upstream
    placement: Placement[_Notes]
    previous: Relative | None
    """The round whose prompt the request goes on from."""


class Stages:
    """Each method that takes an `audit` returns it with what the stages have found."""

    def __init__(self, config: Config, store: SketchStore, pauses: Pauses | None) -> None:
        self._config, self._pauses = config, pauses
        self._store = store
        self._memory = ParseMemory(int(config.limits.memory_bytes * ITEM_SHARE))
        self._upstreams = KnownUpstreams(config, store)
        self._archive = SketchArchive(store, _Notes, self._memory.pool)
        self._tracker = Tracker(self._archive)
        self._table = Table(max(MIN_TABLE_ENTRIES, int(config.limits.memory_bytes * TABLE_SHARE / ENTRY_BYTES)))
        self._zero_reads = ZeroReadWatch(config.warnings.zero_reads, store)
        self._judge = Judge(self._table, self._zero_reads, config.accepted_reasons)
        self._keyed = KeyedDigests(store.key, "pieces", PIECE_DIGEST_BYTES)
        self._agents = AgentSamples(self._keyed)
        encoding()

    @property
    def rulebook(self) -> Rulebook:
        return self._upstreams.rulebook

    @property
    def memory_bytes(self) -> int:
        parsed = self._memory.pool.text_bytes + self._memory.items.size_bytes
        return parsed + self._tracker.index.size_bytes + self._table.size_bytes + self._store.memory_bytes

    @property
    def conversations(self) -> int:
        return self._store.conversations + self._tracker.index.only_in_memory

    @property
    def has_unsaved(self) -> bool:
        return self._store.is_shared and self._tracker.index.has_unsaved

    def save(self) -> None:
        if self._store.is_on_disk:
            self._tracker.index.save()

    def audit_exchange(self, exchange: Exchange, audit: Audit) -> Audit:
        return self._audit(self._placed_in_turn(self._read(exchange), audit.id), audit)

    def audit_call(self, call: Call, audit: Audit) -> Audit:
        placed = self._placed_by_usage(call, audit.id) or self._placed_in_turn(self._read_call(call), audit.id)
        return self._audit(placed, audit)

    def recall(self, call: Call, audit: Audit) -> None:
        """A later call is judged by this one's entries, streak and ballast, so it goes through every stage."""
        placed = self._placed_by_usage(call, audit.id) or self._placed(self._read_call(call), audit.id)
        previous = placed.placement.previous
        if previous and previous[0].latest.time == call.time:
            return  # Its conversation has it already.
        with self._zero_reads.muted():
            self._audit(placed, audit)
        # The audit is thrown away, so the next round's trace has to stand alone, as after a restart.
        self._tracker.index.mark_resumed(placed.placement.conversation)

    def place_failed(self, exchange: Exchange, audit: Audit) -> Audit:
        """The request is placed as if it had no reply, and is not remembered: the provider stored nothing."""
        unanswered = replace(exchange, status=None, outcome="complete", response_headers={}, response_body=b"")
        with suppress(NotAuditable, NotARound):
            reading, _, placement, _ = self._placed(self._read(unanswered), audit.id)
            self._tracker.expect_retry(placement)
            audit = replace(audit, api=reading.api.name, model=reading.model or None, upstream=reading.host)
            return replace(audit, conversation=placement.conversation, parent=placement.parent, round=placement.number)
        return audit

    def make_room(self, other_bytes: int) -> None:
        """`other_bytes` are held elsewhere, and count towards the same limit."""
        limit_bytes = self._config.limits.memory_bytes
        self._memory.pool.trim(int(limit_bytes * TEXT_SHARE))
        self._tracker.index.evict_while(lambda: self.memory_bytes + other_bytes > limit_bytes)

    def _read(self, exchange: Exchange) -> Reading:
        find_bookmarks = partial(self._tracker.bookmarks, (exchange.source, exchange.app))
        return self._counted(read_exchange(exchange, self._memory, self._config.limits.body_bytes, find_bookmarks))

    def _read_call(self, call: Call) -> Reading:
        return self._counted(read_call(call, self._memory, self._config.limits.body_bytes))

    def _counted(self, reading: Reading) -> Reading:
        self._archive.count_tokens(reading.unsealed)
        return self._upstreams.with_real_model(reading)

    def _audit(self, placed: _Placed, audit: Audit) -> Audit:
        reading, upstream, placement, _ = placed
        # Not sooner: a sketch that was read back brings the facts of the rounds that went to other replicas.
        seal_all(reading.unsealed)
        inquiry = self._upstreams.learn(upstream, self._inquire(placed))
        charged, judgement = self._charge_and_judge(reading, upstream, inquiry)
        audit = _with_verdict(audit, reading, placement, charged, judgement)
        if self._config.history.store_user:
            audit = replace(audit, user=audit.user or user_of(reading.request) or None)
        self._note_kin(reading, placement)
        return self._describe_and_remember(audit, placement, charged, judgement)

    def _note_kin(self, reading: Reading, placement: Placement[_Notes]) -> None:
        if reading.identity.session or reading.prompt.stands_in:
            return  # Its client names the run, or it has no text to find its kin by.
        arguments = arguments_in(reading.events) if reading.reply.called else ""
        duration_s = reading.exchange.duration_s
        self._tracker.kin.note(placement.new, placement.conversation, placement.run, arguments, duration_s)

    def _placed_in_turn(self, reading: Reading, audit_id: str) -> _Placed:
        """Another replica may be about to save the round before."""
        placed = self._placed(reading, audit_id)
        if self._pauses and self._store.is_shared and not self._store.is_away and skips_a_round(placed.placement):
            for _ in self._pauses(reading.exchange, self.save):
                placed = self._placed(reading, audit_id, placed.upstream)
                if not skips_a_round(placed.placement):
                    break
        return placed

    def _placed(self, reading: Reading, audit_id: str, upstream: Upstream | None = None) -> _Placed:
        exchange, continues = reading.exchange, reading.prompt.continues
        upstream = upstream or self._upstreams.of(reading)
        earlier = self._tracker.by_reply((exchange.source, exchange.app), continues) if continues else None
        held = held_history(earlier.latest) if earlier else []
        if earlier and not held and not earlier.latest.prompt.continues:
            # It follows an empty warm-up, so the request is the whole prompt.
            reading = replace(reading, prompt=replace(reading.prompt, continues=""))
        new = build_round(reading, upstream.rules, upstream.server, held)
        new_id = audit_id[:CONVERSATION_ID_CHARS]
        placement = self._tracker.place(new, new_id, partial(recover_text, reading, self._memory))
        previous = _relative(placement.previous[0], as_sequel(placement.previous[1])) if placement.previous else None
        return _Placed(reading, upstream, placement, previous)

    def _placed_by_usage(self, call: Call, audit_id: str) -> _Placed | None:
        """None unless usage alone has to judge the call."""
        usage = call.reply.usage
        if usage is None or not can_be_chained(call):
            return None
        reading = read_without_request(call)
        upstream = self._upstreams.of(reading)
        previous = call_before(self._tracker.index, call, usage, reading.model)
        earlier = previous or forked_from(self._tracker.index, call)
        new, comparison = stand_in(call, usage, reading, upstream.rules, earlier.latest if earlier else None, audit_id)
        placement = self._tracker.place_by_name(new, audit_id[:CONVERSATION_ID_CHARS], previous)
        return _Placed(reading, upstream, placement, _relative(earlier, comparison) if earlier and comparison else None)

    def _inquire(self, placed: _Placed) -> Inquiry:
        placement, previous = placed.placement, placed.previous
        if previous:
            return self._judge.inquire(previous.comparison.new, placement.conversation, previous, ())
        relatives = [_relative(*relative) for relative in placement.relatives]
        return self._judge.inquire(placement.new, placement.conversation, None, relatives)

    def _charge_and_judge(self, reading: Reading, upstream: Upstream, inquiry: Inquiry) -> tuple[Charged, Judgement]:
        new = inquiry.new
        predicted = reading.exchange.status is None
        usage = inquiry.usage_by_the_rules() if predicted else new.reply.usage
        pricer = Pricer.of(self._config.models, reading.origin, new)
        charged = pricer.charge(usage or Usage(new.layout.total), new, reading.exchange.request_headers)
        tells_of_cache = predicted or upstream.server.reports_cache or new.rules.ignores_markers
        if not tells_of_cache or new.rules.caching == "none":
            usage = None
        is_whole_stream = usage is None and reading.events.is_stream and reading.error is None
        return charged, self._judge.judge(inquiry, usage, charged.bill, is_whole_stream)

    def _describe_and_remember(
        self, audit: Audit, placement: Placement[_Notes], charged: Charged, judgement: Judgement
    ) -> Audit:
        previous = placement.previous[0] if placement.previous else None
        earlier = previous.notes.contents if previous else None
        counted = self._tracker.counted_elsewhere(placement) or counted_by_round_before(
            judgement.inquiry, previous.latest if previous else None, earlier
        )
        audit, contents = describe_contents(audit, judgement, charged, earlier, counted, self._config)
        notes = _Notes(judgement.aftermath, contents)
        self._tracker.record(judgement.inquiry.new, placement, notes, notes.size_bytes)
        is_whole, agent = self._needs_whole_trace(placement), self._agents.of(placement.new)
        trace = trace_of(judgement, is_whole, contents.inventory.tool_at, charged.bill.rates, self._keyed, agent)
        return replace(audit, trace=trace, forgotten=self._tracker.may_lack_round_before(placement))

    def _needs_whole_trace(self, placement: Placement[_Notes]) -> bool:
        """A process that was killed may have stored a sketch and not its audit, so a resumed trace stands alone."""
        if self._store.is_shared:
            return placement.number % FLEET_WHOLE_EVERY_ROUNDS == 1
        is_resumed = placement.previous is not None and placement.previous[0].is_resumed
        return is_resumed or placement.number % WHOLE_EVERY_ROUNDS == 1


def _relative(conversation: Tracked[_Notes], comparison: Comparison) -> Relative:
    return Relative(conversation.id, comparison, conversation.notes.aftermath)


def _with_verdict(
    audit: Audit, reading: Reading, placement: Placement[_Notes], charged: Charged, judgement: Judgement
) -> Audit:
    new, bill = judgement.inquiry.new, charged.bill
    usage = new.reply.usage
    return replace(
        audit,
        api=new.api,
        model=new.model or None,
        upstream=new.host,
        outcome="stream_error" if new.reply.failed else audit.outcome,
        error=reading.error,
        client=new.identity.client or None,
        session=new.identity.session or None,
        reply_id=reading.reply.id or None,
        run=placement.run,
        conversation=placement.conversation,
        parent=placement.parent,
        round=placement.number,
        estimated_input_tokens=new.layout.estimate,
        usage=usage and TokenUsage(usage.input_total, usage.cache_read, usage.cache_write, usage.output),
        estimated=usage is None,
        cache=replace(judgement.report, predicted=reading.exchange.status is None),
        resent_tokens=judgement.inquiry.resent_tokens,
        input_usd=bill.known(bill.total_usd),
        cost_usd=charged.cost_usd,
        assumed_from=charged.assumed_from,
        fell_back_from=new.requested_model if new.reply.is_fallback else None,
        warning=judgement.warning,
    )
