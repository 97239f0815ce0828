"""The Summary: a Tally as people and the JSON formats see it. Every output draws on it, so they cannot disagree."""

from datetime import datetime
from typing import get_args

from msgspec import field
from msgspec.structs import asdict

from cachewatch.records import Record
from cachewatch.summary.candidates import Candidate, rank_candidates
from cachewatch.summary.carriers import Carrier, ballast_total, carriers_by_server, carriers_by_tool
from cachewatch.summary.counters import Cost, total_of
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.figures import Figure, moment
from cachewatch.summary.findings import Finding, rank_findings
from cachewatch.summary.folding import FoldedCandidates, FoldedFindings, fold_candidates, fold_findings
from cachewatch.summary.inserts import InsertFigures, describe_inserts
from cachewatch.summary.ledger import Basis, Ledger
from cachewatch.summary.notes import caveats
from cachewatch.summary.sources import with_sources
from cachewatch.summary.standings import Standings
from cachewatch.summary.tally import Tally
from cachewatch.summary.tools import Tools, describe_tools
from cachewatch.text import dollars, plural
from cachewatch.vocabulary import (
    OMISSIONS,
    SECTIONS,
    STATES,
    VERDICTS,
    Cause,
    FindingState,
    Kind,
    Omission,
    Result,
    Section,
    Verdict,
    WindowState,
)


class SectionFigures(Record, frozen=True):
    read: int
    written: int
    uncached: int
    cost: Figure


class CauseFigures(Record, frozen=True):
    cause: Cause
    kind: Kind | None
    lost: Figure


class EventFigures(Record, frozen=True):
    kind: Kind
    trigger: str | None
    cost: Figure
    """Its tokens are those freed, and its dollars what the cache lost."""

    @property
    def sentence(self) -> str:
        what = self.kind.replace("_", " ").capitalize() + (f" ({self.trigger})" if self.trigger else "")
        often = "once" if self.cost.requests == 1 else f"{self.cost.requests:,} times"
        return f"{what} {often}: {plural(self.cost.tokens, 'token')} freed. Cache cost: {self.cost.dollars}."


class Headline(Record, frozen=True):
    basis: Basis
    spend: Figure
    """Its tokens are input tokens; its dollars include the output."""
    cache_share: float | None
    lost: Figure
    deliberate: Figure
    ballast: Figure


class Totals(Headline, frozen=True):
    output_tokens: int
    resent_tokens: int
    verdicts: dict[Verdict, int]
    causes: list[CauseFigures]
    models: dict[str, Figure]
    sections: dict[Section, SectionFigures]
    candidates: list[Candidate]
    ballast_by_server: list[Carrier]
    ballast_by_tool: list[Carrier]
    tools: Tools
    window_states: dict[WindowState, int]
    window_events: list[EventFigures]
    inserts: list[InsertFigures] = field(default_factory=list)
    assumed: Figure = Figure()
    """The part of the spend whose prices are those of a predecessor."""
    omitted: dict[Omission, Figure] = field(default_factory=dict)
    """The parts of the spend whose telemetry leaves out something that is billed. They can overlap."""


class Summary(Record, frozen=True):
    results: dict[Result, int]
    conversations: int
    conversations_exact: bool
    first_seen: datetime | None
    last_seen: datetime | None
    runs_per_month: int
    notes: list[str]
    findings: list[Finding]
    main_basis: Basis
    billed: Totals
    estimated: Totals | None
    predicted: Totals | None
    errors: dict[str, int] = field(default_factory=dict)
    forgotten: int = 0
    unstored: int = 0
    runs: int = 0
    spend_per_run_usd: float | None = None

    @property
    def main(self) -> Totals:
        totals: Totals = getattr(self, self.main_basis)
        return totals

    @property
    def shown_findings(self) -> FoldedFindings:
        return fold_findings(self.findings, self.main.spend)

    @property
    def shown_candidates(self) -> FoldedCandidates:
        return fold_candidates(self.main.candidates, self.main.spend)

    def findings_of(self, nature: str) -> list[Finding]:
        """The open ones that get a card."""
        return [finding for finding in self.findings_in("open") if finding.nature == nature]

    def findings_in(self, state: FindingState) -> list[Finding]:
        return [finding for finding in self.shown_findings.listed if finding.state == state]

    @property
    def spend_label(self) -> str:
        marks: list[str] = [] if self.main_basis == "billed" else [self.main_basis]
        if assumed := self.main.assumed.requests:
            marks.append("assumed" if assumed == self.main.spend.requests else "partly assumed")
        return f"Spend ({', '.join(marks)})" if marks else "Spend"

    @property
    def per_run(self) -> str:
        return f"{dollars(self.spend_per_run_usd)} a run" if self.runs > 1 and self.spend_per_run_usd else ""

    @property
    def audited(self) -> int:
        return self.results.get("ok", 0)

    @property
    def reach(self) -> str:
        about = "" if self.conversations_exact else "about "
        reach = f"{plural(self.audited, 'request')} in {about}{plural(self.conversations, 'conversation')}"
        return reach if self.runs == self.conversations else f"{reach} of {about}{plural(self.runs, 'run')}"


def summarise(
    tally: Tally, runs_per_month: int, excerpts: Excerpts | None = None, standings: Standings | None = None
) -> Summary:
    ranked, search_notes = with_sources(rank_findings(tally, excerpts), excerpts)
    findings = map((standings or Standings()).applied_to, ranked)
    ledgers: dict[Basis, Ledger] = {"billed": Ledger(), **tally.ledgers}
    totals = {basis: _totals(basis, ledger, runs_per_month) for basis, ledger in ledgers.items()}
    return Summary(
        results=tally.results,
        conversations=tally.conversations.count,
        conversations_exact=tally.conversations.exact,
        first_seen=moment(tally.first_seen),
        last_seen=moment(tally.last_seen),
        runs_per_month=runs_per_month,
        notes=[*caveats(tally), *search_notes],
        findings=sorted(findings, key=lambda finding: get_args(FindingState).index(finding.state)),
        main_basis=tally.main_basis,
        billed=totals["billed"],
        estimated=totals.get("estimated"),
        predicted=totals.get("predicted"),
        errors=tally.errors,
        forgotten=tally.forgotten,
        unstored=tally.unstored.count,
        runs=tally.runs.count,
        spend_per_run_usd=spend_per_run_usd(tally),
    )


def spend_per_run_usd(tally: Tally) -> float | None:
    usd = Figure.of(tally.main.spend).usd
    return None if usd is None or not tally.runs.count else round(usd / tally.runs.count, 8)


def headline(basis: Basis, ledger: Ledger) -> Headline:
    return Headline(
        basis=basis,
        spend=Figure.of(ledger.spend),
        cache_share=ledger.cache_share,
        lost=Figure.of(ledger.lost),
        deliberate=Figure.of(ledger.misses.get("deliberate") or Cost()),
        ballast=ballast_total(ledger),
    )


def _totals(basis: Basis, ledger: Ledger, runs_per_month: int) -> Totals:
    causes = [
        CauseFigures(cause, kind, Figure.of(cost))
        for (nature, cause, kind), cost in ledger.causes.items()
        if nature == "loss"
    ]
    models = {model: Figure.of(cost) for model, cost in ledger.models.items()}
    return Totals(
        **asdict(headline(basis, ledger)),
        output_tokens=ledger.output_tokens,
        resent_tokens=ledger.resent_tokens,
        verdicts={verdict: ledger.verdicts[verdict] for verdict in VERDICTS if verdict in ledger.verdicts},
        causes=sorted(causes, key=lambda cause: cause.lost.rank),
        models=dict(sorted(models.items(), key=lambda item: item[1].rank)),
        sections={section: _section(ledger, section) for section in SECTIONS if section in ledger.sections},
        candidates=rank_candidates(ledger, runs_per_month),
        ballast_by_server=carriers_by_server(ledger),
        ballast_by_tool=carriers_by_tool(ledger),
        tools=describe_tools(ledger),
        window_states=ledger.window_states,
        window_events=[EventFigures(*key, Figure.of(cost)) for key, cost in ledger.window_events.items()],
        inserts=describe_inserts(ledger),
        assumed=Figure.of(total_of(ledger.assumed.values())),
        omitted={omission: Figure.of(ledger.omitted[omission]) for omission in OMISSIONS if omission in ledger.omitted},
    )


def _section(ledger: Ledger, section: Section) -> SectionFigures:
    read, written, uncached = (ledger.states[section, state] for state in STATES)
    return SectionFigures(read, written, uncached, Figure.of(ledger.sections[section]))
