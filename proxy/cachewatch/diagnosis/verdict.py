"""How a verdict is reached. docs/verdicts.md walks through an example.

1. Find the precedent, and which of its text recurs.
2. Ask the table of the cache what it holds for the request.
3. Set the three reads side by side. Usage decides whether there was a miss.
4. For a miss, name the culprits and price them. With no word of the cache, only predict them.
5. Commit the request to the table.
"""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from cachewatch.apis.reply import Usage
from cachewatch.cache.bill import Bill
from cachewatch.cache.lifetimes import has_longer_lifetime, with_longer_lifetime
from cachewatch.cache.rules import NEGLIGIBLE_TOKENS
from cachewatch.cache.table import Billed, Entry, Lookup, Match, Query, Table
from cachewatch.conversations.round import Round
from cachewatch.diagnosis import precedent as precedents
from cachewatch.diagnosis.acceptance import with_accepted
from cachewatch.diagnosis.aftermath import Aftermath, Break
from cachewatch.diagnosis.clocks import running_clock
from cachewatch.diagnosis.culprits import Blame, as_culprit, blame
from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.interim import kept_alive, narrowed
from cachewatch.diagnosis.obstacles import below_minimum
from cachewatch.diagnosis.precedent import Precedent, Relative
from cachewatch.diagnosis.queries import keys_of, overlapping, query_of, salts_of
from cachewatch.diagnosis.reads import Reads, expected_read, ideal_read
from cachewatch.diagnosis.rewrites import Rewrites
from cachewatch.diagnosis.ticking import are_gone, ticking_lines
from cachewatch.diagnosis.unreported import predicted_changes
from cachewatch.diagnosis.zero_reads import Streak, ZeroReadWatch
from cachewatch.records import CacheReport, Record, ZeroReadWarning

ZERO_READ_SHARE = 0.1
"""Of a very short prefix, a negligible read can be a real part."""


class Inquiry(Record, frozen=True):
    """Steps 1 and 2: what is known of a request before its bill is looked at."""

    new: Round
    previous: Relative | None
    precedent: Precedent | None
    query: Query
    lookup: Lookup
    salts: tuple[int, ...]

    @property
    def resent_tokens(self) -> int:
        """What the conversation's round before had already sent."""
        if self.previous is None or self.precedent is None:
            return 0
        recurrence = self.precedent.recurrence
        in_place = self.previous.round.layout.edges[recurrence.same]
        return min(in_place + recurrence.tokens_from(recurrence.same), self.new.layout.prompt_tokens)

    def usage_by_the_rules(self) -> Usage:
        """With no reply, the expected read is the bill."""
        bill = Bill.predicted(self.query, self.lookup.tokens, None)
        written, written_long = bill.written_end - bill.read_end, bill.long_end - bill.read_end
        return Usage(self.new.layout.total, bill.read_end, written, cache_write_long=written_long, reports_cache=True)


class Judgement(Record, frozen=True):
    inquiry: Inquiry
    reads: Reads
    report: CacheReport
    blame: Blame | None
    warning: ZeroReadWarning | None
    aftermath: Aftermath


class Judge:
    def __init__(self, table: Table, zero_reads: ZeroReadWatch, accepted: Container[str] = ()) -> None:
        self._table = table
        self._zero_reads = zero_reads
        self._accepted = accepted

    def inquire(self, new: Round, sender: str, previous: Relative | None, relatives: Sequence[Relative]) -> Inquiry:
        """`previous` is the conversation's round before. Without one, `relatives` are the look-alikes, latest first."""
        if new.prompt.interim:
            new = narrowed(new, previous)
        precedent = precedents.of_next_round(previous) if previous else precedents.of_first_round(new, relatives)
        salts = salts_of(new)
        query = query_of(new, sender, keys_of(new, salts, previous.keys_of_shared_blocks if previous else []))
        if precedent is None:
            return Inquiry(new, previous, None, query, self._table.lookup(query), salts)
        relative = precedent.relative
        query = overlapping(query, new, relative.round, relative.aftermath.keys)
        aftermath = kept_alive(relative.aftermath, new) if new.prompt.interim else relative.aftermath
        return Inquiry(new, previous, precedent, query, self._look_up_after(aftermath, query), salts)

    def _look_up_after(self, aftermath: Aftermath, query: Query) -> Lookup:
        """Earlier entries matter unless the request can read on from where that round ended."""
        self._table.restore(aftermath.entries.items())
        lookup = self._table.lookup(query)
        if lookup.found and lookup.found.blocks >= len(aftermath.keys) - 1:
            return lookup
        self._table.restore(aftermath.earlier_entries.items())
        return self._table.lookup(query)

    def judge(self, inquiry: Inquiry, usage: Usage | None, bill: Bill, is_whole_stream: bool = False) -> Judgement:
        """Steps 3 to 5. `usage` is None where the reply says nothing of the cache."""
        if usage:
            inquiry = self._without_lost_entries(inquiry, bill.read_end)
        new, precedent, lookup = inquiry.new, inquiry.precedent, inquiry.lookup
        expected = expected_read(precedent, lookup, bill.read_end, new.rules) if usage else lookup.tokens
        reads = Reads(ideal_read(precedent, lookup, expected), expected, bill.read_end, new.rules)
        if precedent and are_gone(precedent.relative.aftermath.ticking, new):
            reads = replace(reads, ideal=expected)
        rewrites = _rewrites(inquiry)
        report, found = _unknown(new, reads, bill), None
        if usage:
            report = replace(report, longer_lifetime_usd=self._longer_lifetime_saving(inquiry, bill))
            if precedent and reads.is_miss:
                evidence = Evidence(precedents.with_diff(precedent), reads, inquiry.query, lookup, self._table)
                found = blame(evidence, bill, rewrites)
                report = _as_miss(report, reads, found, bill)
            else:
                report = _without_miss(report, new, usage, bill)
        elif precedent and inquiry.query.rules.caching != "none":
            predicted = replace(reads, billed=reads.expected)
            if predicted.is_miss:
                evidence = Evidence(precedents.with_diff(precedent), predicted, inquiry.query, lookup, self._table)
                report = replace(report, causes=predicted_changes(evidence, rewrites, is_whole_stream))
        report = with_accepted(report, self._accepted)
        streak = precedent.relative.aftermath.streak if precedent else Streak()
        streak, warning = self._zero_reads.observe(new.namespace[0], streak, report)
        aftermath = Aftermath(
            keys=inquiry.query.keys,
            entries=self._commit(inquiry, usage, bill),
            read_tokens=reads.billed,
            paid_tokens=max(bill.written_end, reads.ideal),
            rewrites=rewrites,
            streak=streak,
            last_break=_last_break(inquiry, found),
            earlier_entries=_earlier_entries(inquiry),
            ticking=ticking_lines(new, precedent.relative.round if precedent else None, report),
        )
        return Judgement(inquiry, reads, report, found, warning, aftermath)

    def _commit(self, inquiry: Inquiry, usage: Usage | None, bill: Bill) -> dict[int, Entry]:
        new = inquiry.new
        if new.prompt.is_warm_up and not bill.written_end:
            return {}
        return self._table.commit(inquiry.query, inquiry.lookup, _billed(new, usage), new.is_measured)

    def _without_lost_entries(self, inquiry: Inquiry, billed: int) -> Inquiry:
        """After a change, a request falls back on older entries. If those were gone, the loss is still the change's."""
        found, previous = inquiry.lookup.found, inquiry.previous
        if found is None or previous is None or not previous.comparison.changes:
            return inquiry
        if _was_read(found, billed, inquiry.new):
            return inquiry
        query = replace(inquiry.query, only_keys=previous.aftermath.entries)
        lookup = self._table.lookup(query)
        if lookup.found and not _was_read(lookup.found, billed, inquiry.new):
            return inquiry  # The latest entries were gone too, so the request would have missed without the change.
        return replace(inquiry, query=query, lookup=lookup)

    def _longer_lifetime_saving(self, inquiry: Inquiry, bill: Bill) -> float | None:
        """This request's part of the remedy of that name: the same table and the same prices, asked twice."""
        query = inquiry.query
        if not has_longer_lifetime(query.rules, query.lifetime_s) or bill.rates is None:
            return None
        longer = with_longer_lifetime(query.breakpoints, query.rules)
        held = inquiry.lookup
        if held.blocked:
            held = self._table.lookup(query, least_lifetime_s=query.rules.long_lifetime_s or 0)
        as_sent = Bill.predicted(query, inquiry.lookup.tokens, bill.rates)
        remedied = Bill.predicted(replace(query, breakpoints=longer), held.tokens, bill.rates)
        return bill.known(as_sent.total_usd - remedied.total_usd)


def _was_read(found: Match, billed: int, new: Round) -> bool:
    return found.tokens - billed < found.error_tokens + new.rules.tolerance_tokens


def _earlier_entries(inquiry: Inquiry) -> dict[int, Entry]:
    """A new conversation takes over only what it shares. The rest would pass from one stranger to the next."""
    if inquiry.precedent is None:
        return {}
    entries = inquiry.precedent.relative.aftermath.all_entries()
    if inquiry.precedent.carries_history:
        return entries
    return {key: entries[key] for key in inquiry.query.keys if key in entries}


def _rewrites(inquiry: Inquiry) -> Rewrites:
    precedent = inquiry.precedent
    if precedent is None:
        return Rewrites()
    earlier = precedent.relative.aftermath.rewrites
    if inquiry.previous:
        return earlier.after(inquiry.previous.comparison, precedent.recurrence)
    return earlier if precedent.is_forked else Rewrites()


def _last_break(inquiry: Inquiry, found: Blame | None) -> Break | None:
    if inquiry.previous is None:
        return None
    if found and found.changes:
        return Break(found.changes, inquiry.previous.comparison.known_end)
    return inquiry.previous.aftermath.last_break


def _unknown(new: Round, reads: Reads, bill: Bill) -> CacheReport:
    return CacheReport(
        "unknown",
        lost_usd=bill.known(0.0),
        provider_diagnosis=new.reply.diagnosis,
        ideal_tokens=max(reads.ideal, reads.expected, reads.billed),
        expected_tokens=reads.expected,
    )


def _as_miss(report: CacheReport, reads: Reads, found: Blame, bill: Bill) -> CacheReport:
    is_deliberate = all(culprit.deliberate for culprit in found.culprits)
    return replace(
        report,
        verdict="miss",
        causes=found.culprits,
        lost_tokens=reads.lost,
        lost_usd=bill.known(found.lost_usd),
        reusable_tokens=reads.billed + reads.lost,
        zero_read=not is_deliberate and reads.read_nothing and reads.billed < ZERO_READ_SHARE * reads.ideal,
    )


def _without_miss(report: CacheReport, new: Round, usage: Usage, bill: Bill) -> CacheReport:
    cacheable_tokens = new.layout.prompt_tokens
    if new.rules.caching == "explicit" and new.breakpoints and cacheable_tokens >= new.rules.min_tokens:
        cacheable_tokens = new.marked_tokens
    if cacheable_tokens < new.rules.min_tokens and not usage.cache_read and not usage.cache_write:
        note = as_culprit(new, below_minimum(new, cacheable_tokens))
        return replace(report, verdict="uncacheable", causes=(note,))
    was_read = bill.read_end >= min(NEGLIGIBLE_TOKENS, new.layout.prompt_tokens / 2)
    clock = running_clock(new)
    notes = (as_culprit(new, clock, lost_usd=bill.known(0.0)),) if clock else ()
    return replace(report, verdict="hit" if was_read else "cold", reusable_tokens=bill.read_end, causes=notes)


def _billed(new: Round, usage: Usage | None) -> Billed | None:
    if usage is None or new.reply.usage is None:
        return None
    short_lifetime = usage.cache_write > 0 and usage.cache_write_long == 0
    return Billed(usage.cache_read, usage.cache_write, short_lifetime)
