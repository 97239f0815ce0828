"""A conversation as the steps of a replay, and the ways in which a remedy can alter one."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from cachewatch.cache.rules import Rules
from cachewatch.cache.table import Breakpoints
from cachewatch.records import Audit, Loan, Piece, Rates, Trace
from cachewatch.vocabulary import Caching, Cause
from cachewatch.whatif import schema_1
from cachewatch.whatif.shapes import rebuild


class Step(Struct, frozen=True):
    """One request, as it was or as a remedy would have it. Pieces with equal digests are the same to the cache."""

    audit: Audit
    trace: Trace
    rates: Rates | None
    """None where the bill is not known. The request still uses the cache, and is left out of the sums."""
    rules: Rules
    pieces: list[Piece]
    head_end: int
    breakpoints: Breakpoints
    time: float | None
    first_byte_s: float | None
    loans: Sequence[Loan]
    faults: Sequence[tuple[Cause, str]]
    """The cause of each culprit, with the remedy for it."""
    inner_tokens: int = 0
    tail_tokens: int = 0
    """Text that a remedy moved behind the last breakpoint, by the estimate."""
    output_tokens: int = 0
    """Of a call that a remedy adds."""

    def needs(self, *remedies: str) -> bool:
        return any(remedy in remedies for _, remedy in self.faults)

    @property
    def lifetime_s(self) -> float | None:
        """Of the longest prefix that it stores."""
        return (self.breakpoints[-1][1] if self.breakpoints else None) or self.rules.lifetime_s

    def marked_at(self, *ends: int) -> "Step":
        """With more breakpoints, where the cache takes them."""
        if not self.rules.needs_markers:
            return self
        added = {end: self.lifetime_s or 0.0 for end in ends if end}
        return replace(self, breakpoints=sorted((added | dict(self.breakpoints)).items()))

    def spliced(self, start: int, end: int, pieces: list[Piece]) -> "Step":
        """With other pieces in place of some. A breakpoint among those moves to the end of the new ones."""
        shift = len(pieces) - (end - start)
        moved = {}
        for blocks, lifetime_s in self.breakpoints:
            moved[blocks if blocks <= start else max(blocks, end) + shift] = lifetime_s
        return replace(
            self,
            pieces=[*self.pieces[:start], *pieces, *self.pieces[end:]],
            breakpoints=[(blocks, lifetime_s) for blocks, lifetime_s in moved.items() if blocks],
            loans=[loan for loan in self.loans if loan.pieces <= start],
            inner_tokens=0,
        )


def resized(piece: Piece, tokens: int) -> Piece:
    return replace(piece, tokens=tokens, digest=hash((piece.digest, -1)))


def steps_of(audits: Iterable[Audit]) -> list[Step]:
    steps: list[Step] = []
    for audit, pieces in rebuild(audits):
        if audit.trace is None or audit.cache is None:
            continue
        previous = steps[-1] if steps and (steps[-1].audit.round or 0) + 1 == audit.round else None
        trace = audit.trace if audit.trace.salts else schema_1.upgraded(audit, audit.trace, pieces, previous is None)
        head_end = _end_of(pieces, ("tools", "system"))
        pieces = _salted(pieces, trace.salts, head_end)
        loans = trace.loans
        if previous:
            pieces = _as_matched(pieces, previous.pieces, trace.shared_pieces)
        elif trace.shared_pieces and audit.cache.verdict == "hit":
            loans = (*loans, Loan(trace.shared_pieces))  # The round before is no longer stored, but it was sent.
        is_billed = audit.usage is not None or audit.cache.predicted
        caching = "none" if is_billed and audit.cache.verdict == "unknown" else trace.caching
        steps.append(
            Step(
                audit=audit,
                trace=trace,
                rates=trace.rates if is_billed else None,
                rules=_rules(caching, *(getattr(trace, name) for name in _RULE_FIELDS)),
                pieces=pieces,
                head_end=head_end,
                breakpoints=trace.breakpoints if caching != "none" else (),
                time=audit.time,
                first_byte_s=audit.first_byte_s,
                loans=loans,
                faults=_faults(audit),
                inner_tokens=trace.inner_tokens,
            )
        )
    return steps


def _faults(audit: Audit) -> list[tuple[Cause, str]]:
    if audit.cache is None or audit.cache.verdict != "miss":
        return []
    is_schema_1 = audit.trace is not None and not audit.trace.salts
    return [
        (culprit.cause, (schema_1.remedy_for(culprit) if is_schema_1 else culprit.remedy) or "")
        for culprit in audit.cache.causes
    ]


def _end_of(pieces: list[Piece], sections: tuple[str, ...]) -> int:
    return next((at for at, piece in enumerate(pieces) if piece.section not in sections), len(pieces))


def _salted(pieces: list[Piece], salts: Sequence[int], head_end: int) -> list[Piece]:
    """The scope, the model and the parameters become part of the first piece of the level that they break."""
    pieces = list(pieces)
    for start, salt in zip((0, _end_of(pieces, ("tools",)), head_end), salts, strict=False):
        if start < len(pieces):
            pieces[start] = replace(pieces[start], digest=hash((pieces[start].digest, salt)))
    return pieces


def _as_matched(pieces: list[Piece], previous: list[Piece], shared: int) -> list[Piece]:
    """Makes exactly as many pieces equal to the round before as the cache matched, which usage may have corrected."""
    shared = min(shared, len(previous), len(pieces))
    pieces[:shared] = previous[:shared]
    if shared < min(len(previous), len(pieces)) and pieces[shared].digest == previous[shared].digest:
        pieces[shared] = resized(pieces[shared], pieces[shared].tokens)
    return pieces


_RULE_FIELDS = ("min_tokens", "step_tokens", "look_back", "joins_tool_runs", "lifetime_s", "long_lifetime_s")


@lru_cache(maxsize=64)
def _rules(
    caching: str,
    min_tokens: int,
    block_tokens: int,
    look_back: int | None,
    joins_tool_runs: bool,
    lifetime_s: float | None,
    long_lifetime_s: float | None,
) -> Rules:
    return Rules(
        cast(Caching, caching),
        min_tokens,
        block_tokens,
        look_back=look_back,
        joins_tool_runs=joins_tool_runs,
        lifetime_s=lifetime_s,
        long_lifetime_s=long_lifetime_s,
    )
