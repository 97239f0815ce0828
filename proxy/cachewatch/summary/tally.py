"""The Tally: everything a summary needs from any number of audits, in bounded space and with no prompt text."""

import msgspec
from msgspec import field

from cachewatch.records import Audit
from cachewatch.summary.counters import Cost, Distinct, add_counts
from cachewatch.summary.ledger import Basis, Ledger, basis_of
from cachewatch.summary.rows import earliest, latest
from cachewatch.vocabulary import Result

MAX_EXACT_CONVERSATIONS = 8192


class Tally(msgspec.Struct, omit_defaults=True):
    results: dict[Result, int] = {}
    reasons: dict[Result, str] = {}
    """For each result but `ok`, one reason as an example."""
    conversations: Distinct = field(default_factory=Distinct)
    first_seen: float | None = None
    last_seen: float | None = None
    ledgers: dict[Basis, Ledger] = {}
    """Billed, estimated and predicted figures are never added together."""
    forgotten: int = 0
    """Requests that could not be judged, because their conversation had been forgotten."""
    errors: dict[str, int] = {}
    """Calls that went wrong, audited or not."""
    usage_only: dict[Result, int] = {}
    """Requests that were not audited, but whose usage is in the spend."""
    unstored: Cost = field(default_factory=Cost)
    """Audits that never reached the history, and so are in no other figure."""

    def add(self, audit: Audit) -> None:
        self.results[audit.result] = self.results.get(audit.result, 0) + 1
        if audit.error:
            add_counts(self.errors, {audit.error: 1})
        if audit.result != "ok":
            if audit.reason:
                self.reasons[audit.result] = audit.reason
            if audit.is_usage_only:
                self.usage_only[audit.result] = self.usage_only.get(audit.result, 0) + 1
                self._ledger("billed").add(audit)
            return
        self.conversations.add(audit.conversation or audit.id, MAX_EXACT_CONVERSATIONS)
        self.first_seen = earliest(self.first_seen, audit.time)
        self.last_seen = latest(self.last_seen, audit.time)
        self.forgotten += audit.forgotten
        self._ledger(basis_of(audit)).add(audit)

    def merge(self, other: "Tally") -> None:
        add_counts(self.results, other.results)
        self.reasons |= other.reasons
        self.forgotten += other.forgotten
        add_counts(self.errors, other.errors)
        add_counts(self.usage_only, other.usage_only)
        self.unstored.merge(other.unstored)
        self.conversations.merge(other.conversations, MAX_EXACT_CONVERSATIONS)
        self.first_seen = earliest(self.first_seen, other.first_seen)
        self.last_seen = latest(self.last_seen, other.last_seen)
        for basis, ledger in other.ledgers.items():
            self._ledger(basis).merge(ledger)

    def _ledger(self, basis: Basis) -> Ledger:
        if basis not in self.ledgers:
            self.ledgers[basis] = Ledger()
        return self.ledgers[basis]

    @property
    def audited(self) -> int:
        return self.results.get("ok", 0)

    @property
    def main_basis(self) -> Basis:
        """The basis of most requests, which is the one that tables show. Billed wins a tie."""
        return max(
            self.ledgers, key=lambda basis: (self.ledgers[basis].spend.count, basis == "billed"), default="billed"
        )

    @property
    def main(self) -> Ledger:
        return self.ledgers.get(self.main_basis) or Ledger()
