"""Runs the stages in order, and is the one place where a failed audit is contained."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from cachewatch.apis.arguments import arguments_in
from cachewatch.apis.call import Call
from cachewatch.apis.identity import user_of
from cachewatch.apis.reply import Usage
from cachewatch.apis.request import ParseMemory
from cachewatch.audit.background import BackgroundCalls
from cachewatch.audit.calls import address_of_call, audit_about, can_be_chained, read_call, read_without_request
from cachewatch.audit.contents import Contents, describe_contents
from cachewatch.audit.destinations import Upstream, Upstreams
from cachewatch.audit.ids import Ids
from cachewatch.audit.reading import FailedCall, NotARound, Reading, StillRunning, read_exchange, recover_text
from cachewatch.audit.reply_only import with_reply, with_usage
from cachewatch.audit.rounds import build_round, held_history
from cachewatch.audit.stand_ins import stand_in
from cachewatch.audit.trace import trace_of
from cachewatch.cache.table import ENTRY_BYTES, Table
from cachewatch.config import Config
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.index import Tracked
from cachewatch.conversations.sequel import as_sequel
from cachewatch.conversations.threads import continued_by, fork_key, thread_key
from cachewatch.conversations.tracker import Placement, Tracker
from cachewatch.diagnosis.aftermath import Aftermath
from cachewatch.diagnosis.precedent import Relative
from cachewatch.diagnosis.verdict import Inquiry, Judge, Judgement
from cachewatch.diagnosis.zero_reads import ZeroReadWatch
from cachewatch.errors import NotAuditable, OverLimit, Unparsed, locate
from cachewatch.exchange import Exchange
from cachewatch.prices.pricer import Charged, Pricer
from cachewatch.records import WHOLE_EVERY_ROUNDS, Audit, TokenUsage
from cachewatch.sketches.archive import SketchArchive
from cachewatch.sketches.key import KeyedDigests
from cachewatch.sketches.packing import seal_all
from cachewatch.sketches.store import SketchStore
from cachewatch.tokens.encoder import encoding
from cachewatch.vocabulary import Result

CONVERSATION_ID_CHARS = 12
PIECE_DIGEST_BYTES = 6

# Shares of `limits.memory_bytes`. Conversations get what these leave.
TEXT_SHARE = 1 / 4
ITEM_SHARE = 1 / 8
BACKGROUND_SHARE = 1 / 8
TABLE_SHARE = 1 / 16
"""Conversations keep their own latest entries, so the table can be small."""


@dataclass(frozen=True, slots=True)
class _Notes:
    """What a conversation carries from one round to the next."""

    aftermath: Aftermath
    contents: Contents


class Auditor:
    """Feed it exchanges in the order in which they ended. Without a store, it writes nothing to disk."""

    def __init__(self, config: Config | None = None, store: SketchStore | None = None) -> None:
        self._config = config = config or Config()
        self._store = store = store or SketchStore(config)
        self._ids = Ids()
        self._memory = ParseMemory(int(config.limits.memory_bytes * ITEM_SHARE))
        background_bytes = int(config.limits.memory_bytes * BACKGROUND_SHARE)
        self._background = BackgroundCalls(background_bytes, config.limits.body_bytes)
        self._upstreams = Upstreams(config, store)
        self._archive = SketchArchive(store, _Notes, self._memory.pool)
        self._tracker = Tracker(self._archive)
        self._table = Table(max(1, int(config.limits.memory_bytes * TABLE_SHARE / ENTRY_BYTES)))
        self._judge = Judge(self._table, ZeroReadWatch(config.warnings.zero_reads, store), config.accepted_reasons)
        self._keyed = KeyedDigests(store.key, "pieces", PIECE_DIGEST_BYTES)
        encoding()

    @property
    def memory_bytes(self) -> int:
        parsed = self._memory.pool.text_bytes + self._memory.items.size_bytes + self._background.size_bytes
        return parsed + self._tracker.index.size_bytes + self._table.size_bytes + self._store.memory_bytes

    @property
    def conversations(self) -> int:
        """That are remembered, in memory or in the store."""
        return self._store.conversations + self._tracker.index.only_in_memory

    @property
    def has_unsaved(self) -> bool:
        """A fleet's store takes them once it is back, or once another replica has let go of them."""
        return self._store.is_shared and self._tracker.index.has_unsaved

    def save(self) -> None:
        """Hands the store all that it lacks, so that another process can carry on from here."""
        if self._store.is_on_disk:
            self._tracker.index.save()

    def audit(self, exchange: Exchange) -> Audit:
        """Never raises: `result` and `reason` say what kept an exchange from being audited."""
        call = self._ended_by(exchange)
        if call is None:
            return self._contained(exchange)
        if call.request_body:
            audit = self._contained(call)
        else:
            audit = self.count(call, "skipped", "the request of a call in the background was not kept")
        return replace(audit, background="fetched")

    def _contained(self, exchange: Exchange) -> Audit:
        audit = replace(Audit.about(exchange), id=self._ids.of(exchange))
        try:
            try:
                audit = self._audit(self._read(exchange), audit)
            except FailedCall as failure:
                audit = self._in_its_conversation(replace(audit, error=failure.error), exchange)
                raise
            except StillRunning as running:
                self._background.hold(exchange, running.reply_id)
                audit = replace(audit, background="started")
                raise
            finally:
                self._make_room()
        except NotARound as error:
            return replace(audit, result="ignored", reason=str(error))
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A tokenizer panic is no Exception.
            audit = _not_audited(audit, error)
        else:
            return audit if self._config.excerpts else audit.without_text()
        return self._with_usage(audit, exchange)

    def audit_call(self, call: Call) -> Audit:
        """The same for a call that did not pass through the relay. Never raises."""
        audit = audit_about(call, self._config.history.store_user)
        try:
            try:
                if call.reply.usage and can_be_chained(call):
                    audit = self._audit_by_usage(call, call.reply.usage, audit)
                else:
                    reading = read_call(call, self._memory, self._config.limits.body_bytes)
                    audit = self._audit(self._sealed(reading), audit)
            finally:
                self._make_room()
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            audit = _not_audited(audit, error)
        else:
            return audit if self._config.excerpts else audit.without_text()
        with suppress(Exception):
            reply = dataclasses.replace(call.reply, model=call.reply.model or call.model)
            return with_reply(audit, address_of_call(call), reply, self._upstreams.rulebook, self._config)
        return audit

    def count(self, exchange: Exchange, result: Result, reason: str) -> Audit:
        """For an exchange whose request was not kept. Never raises."""
        audit = replace(Audit.about(exchange), id=self._ids.of(exchange), result=result, reason=reason)
        return self._with_usage(audit, exchange)

    def _ended_by(self, exchange: Exchange) -> Exchange | None:
        try:
            return self._background.ended_by(exchange)
        except Exception:  # A fetch that cannot be read ends nothing, and the next one may.
            return None

    def _with_usage(self, audit: Audit, exchange: Exchange) -> Audit:
        try:
            return with_usage(audit, exchange, self._upstreams.rulebook, self._config)
        except FailedCall as call:
            return replace(audit, error=call.error)
        except StillRunning as running:
            self._background.hold(replace(exchange, request_body=b""), running.reply_id)
            return replace(audit, result="ignored", reason=str(running), background="started")
        except Exception:  # The audit already says that something is wrong, and the reply may be what is.
            return audit

    def _in_its_conversation(self, audit: Audit, exchange: Exchange) -> Audit:
        """The request is placed as if it had no reply, and is not remembered: the provider stored nothing."""
        unanswered = replace(exchange, status=None, outcome="complete", response_headers={}, response_body=b"")
        with suppress(NotAuditable, NotARound):
            reading = self._read(unanswered)
            placement = self._place(reading, self._upstreams.of(reading), audit.id[:CONVERSATION_ID_CHARS])
            self._tracker.expect_retry(placement)
            audit = replace(audit, api=reading.api.name, model=reading.model or None, upstream=reading.host)
            return replace(audit, conversation=placement.conversation, parent=placement.parent, round=placement.number)
        return audit

    def _make_room(self) -> None:
        limit_bytes = self._config.limits.memory_bytes
        self._memory.pool.trim(int(limit_bytes * TEXT_SHARE))
        self._tracker.index.evict_while(lambda: self.memory_bytes > limit_bytes)

    def _read(self, exchange: Exchange) -> Reading:
        find_bookmarks = partial(self._tracker.bookmarks, (exchange.source, exchange.app))
        return self._sealed(read_exchange(exchange, self._memory, self._config.limits.body_bytes, find_bookmarks))

    def _sealed(self, reading: Reading) -> Reading:
        unsealed = [block for block in reading.blocks if not block.facts]
        self._archive.count_tokens(unsealed)
        seal_all(unsealed)
        return self._upstreams.with_real_model(reading)

    def _audit(self, reading: Reading, audit: Audit) -> Audit:
        upstream = self._upstreams.of(reading)
        placement = self._place(reading, upstream, audit.id[:CONVERSATION_ID_CHARS])
        inquiry = self._upstreams.learn(upstream, self._inquire(placement))
        charged, judgement = self._charge_and_judge(reading, upstream, inquiry)
        audit = _with_verdict(audit, reading, placement, charged, judgement)
        if self._config.history.store_user:
            audit = replace(audit, user=audit.user or user_of(reading.request) or None)
        self._note_kin(reading, placement)
        return self._describe_and_remember(audit, placement, charged, judgement)

    def _audit_by_usage(self, call: Call, usage: Usage, audit: Audit) -> Audit:
        reading = read_without_request(call)
        upstream = self._upstreams.of(reading)
        previous = self._call_before(call, usage, reading.model)
        earlier = previous or self._forked_from(call)
        new, comparison = stand_in(call, usage, reading, upstream.rules, earlier.latest if earlier else None, audit.id)
        placement = self._tracker.place_by_name(new, audit.id[:CONVERSATION_ID_CHARS], previous)
        relative = _relative(earlier, comparison) if earlier and comparison else None
        inquiry = self._upstreams.learn(upstream, self._judge.inquire(new, placement.conversation, relative, ()))
        charged, judgement = self._charge_and_judge(reading, upstream, inquiry)
        audit = _with_verdict(audit, reading, placement, charged, judgement)
        return self._describe_and_remember(audit, placement, charged, judgement)

    def _call_before(self, call: Call, usage: Usage, model: str) -> Tracked[_Notes] | None:
        index, identity = self._tracker.index, call.identity
        key = thread_key((call.source, call.app), identity.session, identity.thread)
        for candidates in (index.at_hand([key]), index.anywhere([key])):
            if found := continued_by(candidates, identity, model, usage.input_total, call.time):
                return found
        return None

    def _forked_from(self, call: Call) -> Tracked[_Notes] | None:
        if not call.forks:
            return None
        return next(self._tracker.index.anywhere([fork_key((call.source, call.app), call.identity.parent)]), None)

    def _note_kin(self, reading: Reading, placement: Placement[_Notes]) -> None:
        if reading.identity.session:
            return  # Its client names the run.
        arguments = arguments_in(reading.events) if reading.reply.called else ""
        duration_s = reading.exchange.duration_s
        self._tracker.kin.note(placement.new, placement.conversation, placement.run, arguments, duration_s)

    def _place(self, reading: Reading, upstream: Upstream, new_id: str) -> Placement[_Notes]:
        exchange, continues = reading.exchange, reading.prompt.continues
        earlier = self._tracker.by_reply((exchange.source, exchange.app), continues) if continues else None
        new = build_round(reading, upstream.rules, upstream.server, held_history(earlier.latest) if earlier else [])
        return self._tracker.place(new, new_id, partial(recover_text, reading, self._memory))

    def _inquire(self, placement: Placement[_Notes]) -> Inquiry:
        if placement.previous:
            conversation, comparison = placement.previous
            previous = _relative(conversation, as_sequel(comparison))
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
        counted = placement.forgotten.history_blocks if placement.forgotten else 0
        audit, contents = describe_contents(audit, judgement, charged, earlier, counted, self._config)
        notes = _Notes(judgement.aftermath, contents)
        self._tracker.record(judgement.inquiry.new, placement, notes, contents.inventory.size_bytes)
        # A process that was killed may have stored a sketch and not its audit, so a resumed trace stands alone.
        is_whole = placement.number % WHOLE_EVERY_ROUNDS == 1 or (previous is not None and previous.is_resumed)
        trace = trace_of(judgement, is_whole, contents.inventory.tool_at, charged.bill.rates, self._keyed)
        return replace(audit, trace=trace, forgotten=self._tracker.may_lack_round_before(placement))


def _not_audited(audit: Audit, error: BaseException) -> Audit:
    if isinstance(error, OverLimit):
        return replace(audit, result="skipped", reason=str(error))
    if isinstance(error, Unparsed):
        return replace(audit, result="unparsed", reason=str(error))
    return replace(audit, result="failed", reason=locate(error))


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
