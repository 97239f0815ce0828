"""A ledger's figures as the gate sees them: as if the accepted findings had been read from the cache."""

from collections import Counter
from collections.abc import Container, Iterable
from typing import NamedTuple

from cachewatch.summary.counters import Cost, total_of
from cachewatch.summary.ledger import Ledger
from cachewatch.summary.rows import FindingRow, Nature
from cachewatch.vocabulary import Cause, Kind

_Causes = dict[tuple[Nature, Cause, Kind | None], int]


class Gated(NamedTuple):
    cache_share: float
    lost: Cost
    causes: _Causes
    """Requests."""

    @classmethod
    def of(cls, ledger: Ledger, accepted: Container[str] | None, excused: Container[str]) -> "Gated":
        counted = {key: row for key, row in ledger.findings.items() if not _is_accepted(key[2], row, accepted)}
        lost = ledger.lost
        if len(counted) < len(ledger.findings):
            lost = total_of(row.cost for (nature, _, _), row in counted.items() if nature == "loss")
        forgiven_tokens = ledger.lost.tokens - lost.tokens
        share = (ledger.read_tokens + forgiven_tokens) / ledger.judged_tokens
        causes = {cause: cost.count for cause, cost in ledger.causes.items()}
        matching = [(key[0], row) for key, row in counted.items() if key[2] not in excused]
        if len(matching) < len(ledger.findings):
            causes = {cause: min(count, causes.get(cause, count)) for cause, count in _causes(matching).items()}
        # A culprit that hides behind another has lost nothing yet, like a note.
        free = {cause for cause, cost in ledger.causes.items() if cause[0] == "loss" and not cost.tokens}
        causes = {("note", *cause[1:]) if cause in free else cause: count for cause, count in causes.items()}
        return cls(share, lost, causes)


def _is_accepted(finding: str, row: FindingRow, accepted: Container[str] | None) -> bool:
    if accepted is None:
        return row.example is not None and row.example.accepted
    return finding in accepted


def _causes(rows: Iterable[tuple[Nature, FindingRow]]) -> _Causes:
    causes: Counter[tuple[Nature, Cause, Kind | None]] = Counter()
    for nature, row in rows:
        # A row of history schema 1 has only its example.
        of_example = {(row.example.cause, row.example.kind): row.cost.count} if row.example else {}
        for (cause, kind), requests in (row.causes or of_example).items():
            causes[nature, cause, kind] += requests
    return causes
