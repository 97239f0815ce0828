"""Runs the stages in order, and is the one place where a failed audit is contained."""

import secrets
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b

from msgspec.structs import replace

from cachewatch.apis.reply import Usage
from cachewatch.apis.request import ParseMemory
from cachewatch.audit.contents import Contents, describe_contents
from cachewatch.audit.destinations import Upstream, Upstreams
from cachewatch.audit.ids import Ids
from cachewatch.audit.reading import NotARound, Reading, read_exchange
from cachewatch.audit.rounds import build_round, held_history
from cachewatch.audit.trace import trace_of
from cachewatch.cache.table import ENTRY_BYTES, Table
from cachewatch.config import Config
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.round import Round
from cachewatch.conversations.sequel import as_sequel
from cachewatch.conversations.tracker import Placement, Tracked, Tracker
from cachewatch.diagnosis.aftermath import Aftermath
from cachewatch.diagnosis.precedent import Relative
from cachewatch.diagnosis.verdict import Inquiry, Judge, Judgement
from cachewatch.diagnosis.zero_reads import ZeroReadWatch
from cachewatch.errors import OverLimit, Unparsed, locate
from cachewatch.exchange import Exchange
from cachewatch.prices.pricer import Charged, Pricer
from cachewatch.records import Audit, TokenUsage
from cachewatch.tokens.encoder import encoding
from cachewatch.vocabulary import Result

CONVERSATION_ID_CHARS = 12
TABLE_SHARE = 1 / 8
"""Of the memory budget. Conversations keep their own latest entries, so the table can be small."""


@dataclass(frozen=True, slots=True)
class _Notes:
    """What a conversation carries from one round to the next."""

    aftermath: Aftermath
    contents: Contents


class Auditor:
    """Feed it exchanges in the order in which they ended."""

    def __init__(self, config: Config | None = None) -> None:
        self._config = config = config or Config()
        self._ids = Ids()
        self._memory = ParseMemory(config.limits.memory_bytes * 3 // 4)
        self._upstreams = Upstreams(config)
        self._tracker: Tracker[_Notes] = Tracker()
        self._table = Table(max(1, int(config.limits.memory_bytes * TABLE_SHARE / ENTRY_BYTES)))
        self._judge = Judge(self._table, ZeroReadWatch(config.warnings.zero_reads))
        self._keyed = partial(_keyed_digest, secrets.token_bytes(16))
        encoding()

    @property
    def memory_bytes(self) -> int:
        return self._memory.pool.size_bytes + self._tracker.size_bytes + self._table.size_bytes

    @property
    def conversations(self) -> int:
        return len(self._tracker)

    def audit(self, exchange: Exchange) -> Audit:
        """Never raises: `result` and `reason` say what kept an exchange from being audited."""
        audit = replace(Audit.about(exchange), id=self._ids.of(exchange))
        result: Result
        try:
            audit = self._audit(read_exchange(exchange, self._memory, self._config.limits.body_bytes), audit)
        except NotARound as error:
            result, reason = "ignored", str(error)
        except OverLimit as error:
            result, reason = "skipped", str(error)
        except Unparsed as error:
            result, reason = "unparsed", str(error)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A tokenizer panic is no Exception.
            result, reason = "failed", locate(error)
        else:
            self._tracker.evict_while(lambda: self.memory_bytes > self._config.limits.memory_bytes)
            return audit if self._config.excerpts else audit.without_text()
        return replace(audit, result=result, reason=reason)

    def _audit(self, reading: Reading, audit: Audit) -> Audit:
        reading = self._upstreams.with_real_model(reading)
        upstream = self._upstreams.of(reading)
        placement = self._tracker.place(self._round(reading, upstream), audit.id[:CONVERSATION_ID_CHARS])
        inquiry = self._upstreams.learn(upstream, self._inquire(placement))
        charged, judgement = self._charge_and_judge(reading, upstream, inquiry)
        audit = _with_verdict(audit, reading, placement, charged, judgement)
        return self._describe_and_remember(audit, placement, charged, judgement)

    def _round(self, reading: Reading, upstream: Upstream) -> Round:
        exchange, continues = reading.exchange, reading.prompt.continues
        earlier = self._tracker.by_reply((exchange.source, exchange.app), continues) if continues else None
        held = held_history(earlier.latest, reading.api, self._memory) if earlier else []
        return build_round(reading, upstream.rules, upstream.server, held)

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
        pricer = Pricer(self._config.models, reading.origin, new)
        charged = pricer.charge(usage or Usage(new.layout.total), reading.exchange.request_headers)
        tells_of_cache = predicted or upstream.server.reports_cache or new.rules.ignores_markers
        if not tells_of_cache or new.rules.caching == "none":
            usage = None
        return charged, self._judge.judge(inquiry, usage, charged.bill)

    def _describe_and_remember(
        self, audit: Audit, placement: Placement[_Notes], charged: Charged, judgement: Judgement
    ) -> Audit:
        earlier = placement.previous[0].notes.contents if placement.previous else None
        bill = charged.bill
        audit, contents = describe_contents(audit, judgement, bill, earlier, charged.window_tokens, self._config)
        notes = _Notes(judgement.aftermath, contents)
        self._tracker.record(judgement.inquiry.new, placement, notes, contents.inventory.size_bytes)
        trace = trace_of(judgement, placement.number, contents.inventory.tool_at, bill.rates, self._keyed)
        return replace(audit, trace=trace)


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
        warning=judgement.warning,
    )


def _keyed_digest(key: bytes, digest: int) -> int:
    return int.from_bytes(blake2b(digest.to_bytes(8), key=key, digest_size=6).digest())
