"""The Tally: everything a summary needs from any number of audits, in bounded space and with no prompt text."""

import msgspec
from msgspec import field

from cachewatch.records import Audit
from cachewatch.summary.counters import Cost, Distinct, add_counts, merge_rows
from cachewatch.summary.ledger import Basis, Ledger, basis_of
from cachewatch.summary.rows import CandidateKind, Sender, SenderRow, earliest, latest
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
    unfetched: int = 0
    """Calls that started in the background, less those whose reply was fetched."""
    runs: Distinct = field(default_factory=Distinct)
    clients: set[str] = set()
    """Of audited requests. One that was not recognised is the empty name."""

    def __post_init__(self) -> None:
        if self.conversations.hashes and not self.runs.hashes:
            self._take_conversations_for_runs()

    def _take_conversations_for_runs(self) -> None:
        """A tally of schema 1 knows no runs, nor which conversations had which ballast."""
        self.runs.merge(self.conversations, MAX_EXACT_CONVERSATIONS)
        for ledger in self.ledgers.values():
            costs: list[tuple[CandidateKind, Cost]] = [*ledger.ballast.items(), ("polling", ledger.polling)]
            merge_rows(ledger.senders, {Sender(kind): SenderRow(cost, self.runs) for kind, cost in costs if cost.count})

    def add(self, audit: Audit) -> None:
        self.results[audit.result] = self.results.get(audit.result, 0) + 1
        if audit.background:
            self.unfetched += 1 if audit.background == "started" else -1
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
        self.runs.add(audit.run_id, MAX_EXACT_CONVERSATIONS)
        self.clients.add(audit.client or "")
        self.first_seen = earliest(self.first_seen, audit.time)
        self.last_seen = latest(self.last_seen, audit.time)
        self.forgotten += audit.forgotten
        self._ledger(basis_of(audit)).add(audit)

    def merge(self, other: "Tally") -> None:
        add_counts(self.results, other.results)
        self.reasons |= other.reasons
        self.forgotten += other.forgotten
        self.unfetched += other.unfetched
        add_counts(self.errors, other.errors)
        add_counts(self.usage_only, other.usage_only)
        self.unstored.merge(other.unstored)
        self.conversations.merge(other.conversations, MAX_EXACT_CONVERSATIONS)
        self.runs.merge(other.runs, MAX_EXACT_CONVERSATIONS)
        self.clients |= other.clients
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
        """The one that the headline and the tables show: billed if anything was, and else that of most requests."""
        if "billed" in self.ledgers:
            return "billed"
        return max(self.ledgers, key=lambda basis: self.ledgers[basis].spend.count, default="billed")

    @property
    def main(self) -> Ledger:
        return self.ledgers.get(self.main_basis) or Ledger()
