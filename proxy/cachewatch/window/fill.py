"""How full the context window is, how fast it fills, and what the agent did to make room."""

from cachewatch.cache.bill import Bill
from cachewatch.config import Window
from cachewatch.conversations.comparison import Change, Comparison
from cachewatch.conversations.round import SUMMARY_WITHIN_BLOCKS, Round
from cachewatch.records import CacheReport, SectionTokens, WindowEvent, WindowReport
from cachewatch.vocabulary import WINDOW_KINDS, Section, WindowState
from cachewatch.window.breakdown import sections_in_window

GROWTH_ROUNDS = 5


def used_tokens(new: Round) -> int:
    """Usage summed over a server-side loop is not the size of the context."""
    usage = new.reply.usage
    return (usage and usage.context_tokens) or new.layout.prompt_tokens


def recent_sizes(earlier: tuple[int, ...], used: int, event: WindowEvent | None) -> tuple[int, ...]:
    """After a compaction the earlier sizes move down with it, so that the drop is not taken for a trend."""
    shift = event.tokens_freed if event and event.kind != "window_rolled" else 0
    return (*(size - shift for size in earlier[-GROWTH_ROUNDS:]), used)


def report_window(
    sizes: tuple[int, ...],
    window: int | None,
    sections: dict[Section, SectionTokens],
    bill: Bill,
    event: WindowEvent | None,
    settings: Window,
) -> WindowReport:
    used = sizes[-1]
    growth = round((used - sizes[0]) / (len(sizes) - 1)) if len(sizes) > 1 else 0
    ranked = sections_in_window(((name, tokens.total) for name, tokens in sections.items()), used)
    from_cache = round(bill.read_end / bill.total, 4) if bill.total else 0.0
    if window is None:
        return WindowReport(used, from_cache=from_cache, sections=ranked, growth_tokens=growth, event=event)
    fill, free = used / window, max(0, window - used)
    state = _state(fill, settings)
    rounds_left = free // growth if growth > 0 else None
    return WindowReport(used, window, round(100 * fill, 1), free, state, from_cache, ranked, growth, rounds_left, event)


def _state(fill: float, settings: Window) -> WindowState:
    if fill >= settings.full:
        return "full"
    return "near" if fill >= settings.near else "ok"


def _makes_room(change: Change) -> bool:
    return change.kind in WINDOW_KINDS or bool(change.kind == "removed" and change.block and change.block.media)


def _compacted_from(round_: Round) -> int:
    return round_.reply.usage.compacted_from if round_.reply.usage else 0


def find_event(new: Round, comparison: Comparison | None, cache: CacheReport, bill: Bill) -> WindowEvent | None:
    """`comparison` is with the round before, if there is one."""
    if sent_tokens := _compacted_from(new):
        rewrite = bill.known(bill.above_read_usd(bill.read_end, bill.total))
        trigger = new.identity.compaction_trigger if new.prompt.stands_in else "auto"
        return WindowEvent("compacted", max(0, sent_tokens - used_tokens(new)), rewrite, trigger)
    if comparison is None:
        return None
    event = _event_between(comparison, cache, bill)
    # The client only catches up with a compaction that the round before has told of.
    is_told = event is not None and event.kind == "compacted" and _compacted_from(comparison.old) > 0
    return None if is_told else event


def _event_between(comparison: Comparison, cache: CacheReport, bill: Bill) -> WindowEvent | None:
    old, new = comparison.old, comparison.new
    changes = [change for change in comparison.changes if _makes_room(change)]
    freed = sum(change.freed_tokens for change in changes)
    kinds = {change.kind for change in changes}
    blamed = (c for c in cache.causes if c.cause == "history_changed" and c.kind in WINDOW_KINDS | kinds)
    lost = sum(culprit.lost_usd or 0.0 for culprit in blamed)
    if "compacted" in kinds:
        # The whole new history is paid for afresh, the summary included.
        rewrite = bill.known(bill.above_read_usd(bill.read_end, max(bill.read_end, new.layout.prompt_tokens)))
        on_server = any(block.form == "summary" for block in new.history[:SUMMARY_WITHIN_BLOCKS])
        trigger = new.identity.compaction_trigger or ("auto" if on_server and not old.asks_for_summary else None)
        return WindowEvent("compacted", max(0, freed), rewrite, trigger)
    if freed > 0:
        return WindowEvent("window_rolled" if "window_rolled" in kinds else "cleared", freed, bill.known(lost))
    if new.reply.cleared_tokens > old.reply.cleared_tokens:
        return WindowEvent("cleared", new.reply.cleared_tokens - old.reply.cleared_tokens, bill.known(lost), "auto")
    return None
