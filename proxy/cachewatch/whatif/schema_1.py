"""What the replay needs and a trace of history schema 1 lacks, worked out from the rest of its audit."""

from itertools import accumulate

from msgspec.structs import replace

from cachewatch.cache.rules import MARGIN_TOKENS
from cachewatch.records import Audit, Carried, Culprit, Loan, Piece, Trace
from cachewatch.vocabulary import WINDOW_KINDS, Cause

_REMEDIES: dict[Cause, str] = {
    "tools_changed": "stable_prefix",
    "system_changed": "stable_prefix",
    "history_changed": "stable_prefix",
    "parameter_changed": "stable_prefix",
    "model_changed": "one_cache",
    "scope_changed": "one_cache",
    "expired": "longer_lifetime",
    "no_breakpoint": "breakpoints",
    "breakpoint_misplaced": "breakpoints",
    "below_minimum": "breakpoints",
}


def remedy_for(culprit: Culprit) -> str | None:
    if culprit.deliberate:
        return None
    return "trim_in_steps" if culprit.kind in WINDOW_KINDS else _REMEDIES.get(culprit.cause)


def upgraded(audit: Audit, trace: Trace, pieces: list[Piece], is_first: bool) -> Trace:
    """These traces say nothing of other conversations, so a read beyond the round before is taken as a loan."""
    if audit.cache is None:
        return trace
    sizes = accumulate((piece.tokens for piece in pieces), initial=0)
    edges = [trace.lead_tokens + round(size * trace.scale) for size in sizes]

    read = audit.cache.reusable_tokens - audit.cache.lost_tokens
    shared_tokens = 0 if is_first else edges[min(trace.shared_pieces, len(pieces))]
    loans = []
    if read - shared_tokens >= MARGIN_TOKENS or (read and audit.cache.verdict == "miss"):
        loans.append(Loan.of_read(edges, read, in_whole_pieces=trace.caching != "implicit"))
    carried = None
    if audit.cache.verdict == "miss":
        end = Loan.of_read(edges, audit.cache.reusable_tokens, in_whole_pieces=True).pieces
        gap_s = next((culprit.gap_s for culprit in audit.cache.causes if culprit.cause == "expired"), None)
        used_at = None if gap_s is None or audit.time is None else audit.time - gap_s
        donor = Loan(end, used_at=used_at, lifetime_s=trace.lifetime_s) if is_first else None
        carried = Carried(end, donor=donor)
        if donor and used_at is not None:
            loans.append(donor)
    return replace(trace, loans=tuple(loans), carried=carried)
