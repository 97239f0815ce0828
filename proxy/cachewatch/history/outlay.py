"""Spend, loss and share from cache alone, for lists and charts that need hundreds of sums.

Most of a stored audit or tally is about tools and ballast. The structs here name only the fields that these three
figures rest on, so the decoder skips the rest. The adding is still the Tally's, so they agree with every report.
"""

import msgspec
from msgspec import field
from msgspec.structs import asdict

from cachewatch.databases import Database
from cachewatch.history.codec import unpack
from cachewatch.records import Audit, CacheReport, Record, SectionTokens, TokenUsage
from cachewatch.summary.counters import Cost, Distinct
from cachewatch.summary.figures import Figure
from cachewatch.summary.ledger import Basis, Ledger
from cachewatch.summary.rows import Nature
from cachewatch.summary.tally import Tally
from cachewatch.vocabulary import Result, Section


class Outlay(Record, frozen=True):
    basis: Basis
    requests: int
    spend: Figure
    lost: Figure
    cache_share: float | None
    is_assumed: bool
    """Some of the prices are those of a model's predecessor."""

    @classmethod
    def of(cls, tally: Tally) -> "Outlay":
        main = tally.main
        spend, lost = Figure.of(main.spend), Figure.of(main.lost)
        return cls(tally.main_basis, tally.audited, spend, lost, main.cache_share, bool(main.assumed))


class _BriefLedger(msgspec.Struct):
    spend: Cost = field(default_factory=Cost)
    read_tokens: int = 0
    judged_tokens: int = 0
    misses: dict[Nature, Cost] = {}
    assumed: dict[tuple[str, str], Cost] = {}


class _BriefTally(msgspec.Struct):
    results: dict[Result, int] = {}
    ledgers: dict[Basis, _BriefLedger] = {}

    def as_tally(self) -> Tally:
        fields = asdict(self)
        fields["ledgers"] = {basis: Ledger(**asdict(ledger)) for basis, ledger in self.ledgers.items()}
        return Tally(**fields)


class _BriefTallyWithRuns(_BriefTally):
    """Its thousands of hashes are most of the work. A tally of schema 1 has its conversations for runs."""

    conversations: Distinct = field(default_factory=Distinct)
    runs: Distinct = field(default_factory=Distinct)


class _BriefAudit(msgspec.Struct):
    id: str = ""
    result: Result = "ok"
    time: float | None = None
    conversation: str | None = None
    run: str | None = None
    usage: TokenUsage | None = None
    estimated: bool = False
    sections: dict[Section, SectionTokens] = {}
    cache: CacheReport | None = None
    cost_usd: float | None = None
    assumed_from: str | None = None


def brief_tally(blob: bytes) -> Tally:
    return unpack(blob, _BriefTally).as_tally()


def brief_tally_with_runs(blob: bytes) -> Tally:
    return unpack(blob, _BriefTallyWithRuns).as_tally()


def brief_audit(blob: bytes) -> Audit:
    brief = unpack(blob, _BriefAudit)
    if brief.usage:
        brief.sections = {}  # They only stand in for a missing usage, and are slow to add.
    return Audit(**asdict(brief))


def fill_lost_usd(db: Database) -> None:
    """For the conversations of schema 1, so that they can be sorted by their loss too."""
    rows = db.execute("SELECT id, tally FROM conversations")
    losses = [(brief_tally(blob).main.lost.usd, conversation) for conversation, blob in rows]
    for loss in losses:
        db.execute("UPDATE conversations SET lost_usd = ? WHERE id = ?", loss)
