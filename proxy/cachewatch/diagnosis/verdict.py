"""Usage decides whether the cache was missed and by how much. Why is the business of `culprits`."""

from msgspec.structs import replace

from cachewatch.apis.reply import Usage
from cachewatch.cache.bill import Bill
from cachewatch.cache.servers import Server
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.kinship import SAME_AGENT_SIMILARITY, summarises
from cachewatch.conversations.round import Round, opens_turn
from cachewatch.diagnosis import culprits
from cachewatch.diagnosis.evidence import MATERIAL_TOKENS, Evidence
from cachewatch.records import CacheReport

ZERO_READ_TOKENS = 128
"""Servers that match token by token read a chat template's opening even when all else is lost."""
FRESH_START_AFTER_S = 3600.0
"""A new conversation after a longer silence is cold: no lifetime worth buying would have bridged it."""
ESTIMATE_ERROR = 0.15
"""Of a stretch whose size rests on the estimate rather than on usage."""


def judge(new: Round, usage: Usage | None, bill: Bill, server: Server, evidence: Evidence | None) -> CacheReport:
    report = CacheReport("unknown", lost_usd=bill.known(0.0), provider_diagnosis=new.reply.diagnosis)
    if usage is None or not (usage.reports_cache or server.reports_cache) or new.rules.caching == "none":
        return report
    untouched = not usage.cache_read and not usage.cache_write
    if untouched and new.layout.prompt_tokens < new.rules.min_tokens:
        return _uncacheable(report, new, new.layout.prompt_tokens)
    if evidence and _is_miss(evidence):
        causes = culprits.find(evidence, bill)
        deliberate = all(culprit.deliberate for culprit in causes)
        return replace(
            report,
            verdict="miss",
            lost_tokens=evidence.lost,
            lost_usd=bill.known(bill.above_read_usd(evidence.read, evidence.reusable)),
            causes=causes,
            reusable_tokens=evidence.reusable,
            zero_read=not deliberate and evidence.read < min(ZERO_READ_TOKENS, evidence.reusable / 10),
        )
    if untouched and new.rules.caching == "explicit" and 0 < new.marked_tokens < new.rules.min_tokens:
        return _uncacheable(report, new, new.marked_tokens)
    was_read = bill.read_end >= min(ZERO_READ_TOKENS, new.layout.prompt_tokens / 2)
    return replace(report, verdict="hit" if was_read else "cold", reusable_tokens=bill.read_end)


def _uncacheable(report: CacheReport, new: Round, tokens: int) -> CacheReport:
    return replace(report, verdict="uncacheable", causes=(culprits.too_short(new, tokens),))


def reusable_tokens(comparison: Comparison, continues: bool) -> int:
    """What a healthy cache would have read: the earlier request's content that is still there."""
    old, new = comparison.old, comparison.new
    if old.prompt.is_warm_up and not (old.reply.usage and (old.reply.usage.cache_write or old.reply.usage.cache_read)):
        return 0
    tokens = comparison.kept_tokens if continues or summarises(comparison) else comparison.common_tokens
    if new.prompt.restored and not old.prompt.restored:
        # The signatures are gone for good, so no request could have read the turns that carried them.
        tokens = min([tokens, *(change.old_offset for change in comparison.changes if change.level == "messages")])
    if comparison.changes and new.breakpoints and not comparison.adds_turn:
        tokens = _before_branch(comparison, tokens)
    tokens = min(tokens, new.layout.prompt_tokens)
    return tokens - tokens % new.rules.exact_step_tokens


def _before_branch(comparison: Comparison, tokens: int) -> int:
    """Two answers to one model turn share that turn, but no request ended with it, so it was never stored."""
    old, new = comparison.old, comparison.new
    blocks, edges = new.blocks, new.layout.edges
    start = next((at for at in reversed(range(new.head_end, len(blocks))) if opens_turn(blocks, at)), len(blocks))
    end = next((at for at in range(start, len(blocks)) if blocks[at].role != "assistant"), len(blocks))
    parts_there = any(change.index >= end for change in comparison.changes) and tokens - edges[end] < MATERIAL_TOKENS
    stored = any(start < marked <= comparison.shared for marked, _ in old.breakpoints)
    return min(tokens, edges[start]) if parts_there and not stored else tokens


def _is_miss(evidence: Evidence) -> bool:
    old, new, rules = evidence.old, evidence.new, evidence.new.rules
    if evidence.reusable < rules.min_tokens or evidence.lost <= 0:
        return False
    if not evidence.continues and (evidence.gap_s or 0) > max(FRESH_START_AFTER_S, evidence.lifetime_s or 0):
        return False
    if evidence.read < ZERO_READ_TOKENS:
        return evidence.lost >= max(evidence.material, ZERO_READ_TOKENS)
    if evidence.comparison.head_similarity < SAME_AGENT_SIMILARITY and evidence.read >= 0.9 * new.head_tokens:
        return False  # Agents that take turns on one history each read their own prefix, and never the other's.
    exact = old.reply.usage is not None and not old.reply.usage.summed
    estimated = min(evidence.reusable, old.layout.prompt_tokens - evidence.reusable) if exact else evidence.reusable
    if new.reply.usage and new.reply.usage.summed:
        estimated = evidence.reusable
    slack = ESTIMATE_ERROR * estimated + rules.step_tokens * (rules.step_tokens > rules.exact_step_tokens)
    # All that was stored came back, so the only question is whether more should have been marked.
    needed = 2 * MATERIAL_TOKENS if evidence.read_all_stored else MATERIAL_TOKENS
    return evidence.lost >= needed + slack


def predicted_usage(new: Round, comparison: Comparison | None) -> Usage:
    """What the rules say would be billed, for a request that was never sent."""
    rules, total = new.rules, new.layout.total
    read = 0
    if comparison and comparison.old.model == new.model:
        old = comparison.old
        if rules.caching == "implicit":
            read = min((change.offset for change in comparison.changes), default=new.layout.edges[comparison.shared])
            read -= read % rules.exact_step_tokens
        elif new.breakpoints:
            reach = min(comparison.shared, new.breakpoints[-1][0])
            read = max((new.layout.edges[end] for end, _ in old.breakpoints if end <= reach), default=0)
    read *= read >= rules.min_tokens
    stored = new.marked_tokens * (new.marked_tokens >= rules.min_tokens)
    return Usage(total, read, max(0, stored - read), reports_cache=True)


def longer_lifetime_usd(new: Round, bill: Bill, report: CacheReport) -> float | None:
    """The longer lifetime saves what expired within it, and makes every other write dearer."""
    rates, longer_s = bill.rates, new.rules.long_lifetime_s
    if rates is None or longer_s is None or report.verdict == "unknown":
        return None
    first = report.causes[0] if report.causes else None
    bridged = first and len(report.causes) == 1 and first.cause == "expired" and (first.gap_s or 0) <= longer_s
    rescued_end = bill.read_end + (report.lost_tokens if bridged else 0)
    still_written = max(0, bill.written_end - max(bill.long_end, rescued_end))
    return bill.known(
        bill.above_read_usd(bill.read_end, rescued_end) - still_written * (rates.write_long - rates.write)
    )
