"""Two summaries side by side. All is per run, since the two sides seldom have as many."""

from collections.abc import Hashable
from typing import Literal, get_args

from cachewatch.records import Record
from cachewatch.summary.figures import Figure
from cachewatch.summary.findings import Finding
from cachewatch.summary.ledger import Basis
from cachewatch.summary.totals import Summary
from cachewatch.vocabulary import Section

Change = Literal["new", "worse", "same", "better", "gone"]

MATERIAL_CHANGE = 0.1
"""Two runs of one agent differ a little anyway."""


class PerRun(Record, frozen=True):
    tokens: int = 0
    usd: float | None = 0.0


class Side(Record, frozen=True):
    subject: str
    basis: Basis
    runs: int
    requests: int
    cache_share: float | None
    spend_per_run: PerRun
    lost_per_run: PerRun
    ballast_per_run: PerRun
    sections_per_run: dict[Section, PerRun]
    notes: list[str]


class ComparedFinding(Record, frozen=True):
    change: Change
    before_per_run: PerRun
    after_per_run: PerRun
    finding: Finding
    """As it is after, or else as it was."""


class BeforeAfter(Record, frozen=True):
    before: Side
    after: Side
    findings: list[ComparedFinding]

    @property
    def no_worse(self) -> set[str]:
        """The ids of the findings that are no regression."""
        regressions = {it.finding.id for it in self.findings if it.change in ("new", "worse")}
        return {it.finding.id for it in self.findings} - regressions


def before_and_after(before: Summary, after: Summary, subjects: tuple[str, str]) -> BeforeAfter:
    apps_of_both = {finding.app for finding in before.findings} & {finding.app for finding in after.findings}
    was, now = (_by_identity(summary, apps_of_both) for summary in (before, after))
    compared = []
    for identity, findings in (was | now).items():
        old, new = _lost_per_run(was.get(identity, []), before), _lost_per_run(now.get(identity, []), after)
        change = _change(old, new)
        if identity not in was or identity not in now:
            change = "gone" if identity in was else "new"
        for finding in findings:
            compared.append(ComparedFinding(change, old, new, finding))
    compared.sort(key=_rank)
    return BeforeAfter(_side(before, subjects[0]), _side(after, subjects[1]), compared)


def _rank(compared: ComparedFinding) -> tuple[bool, int, tuple[float, int]]:
    return compared.finding.state == "accepted", get_args(Change).index(compared.change), compared.finding.cost.rank


def _by_identity(summary: Summary, apps_of_both: set[str]) -> dict[Hashable, list[Finding]]:
    """An id depends on the app. Where the sides have different apps, what a finding is stands for it."""
    findings: dict[Hashable, list[Finding]] = {}
    for finding in summary.findings:
        if finding.nature != "deliberate":
            identity = finding.id if finding.app in apps_of_both else (finding.cause, finding.kind, finding.path)
            findings.setdefault(identity, []).append(finding)
    return findings


def _lost_per_run(findings: list[Finding], summary: Summary) -> PerRun:
    prices = [finding.cost.usd for finding in findings if finding.cost.usd is not None]
    usd = sum(prices) if len(prices) == len(findings) else None
    return _per_run(Figure(tokens=sum(finding.cost.tokens for finding in findings), usd=usd), summary)


def _change(old: PerRun, new: PerRun) -> Change:
    was, now = (old.usd, new.usd) if old.usd and new.usd else (old.tokens, new.tokens)
    if now > was * (1 + MATERIAL_CHANGE):
        return "worse"
    return "better" if now < was * (1 - MATERIAL_CHANGE) else "same"


def _per_run(figure: Figure, summary: Summary) -> PerRun:
    runs = max(1, summary.runs)
    return PerRun(round(figure.tokens / runs), None if figure.usd is None else round(figure.usd / runs, 8))


def _side(summary: Summary, subject: str) -> Side:
    totals = summary.main
    return Side(
        subject=subject,
        basis=totals.basis,
        runs=summary.runs,
        requests=totals.spend.requests,
        cache_share=totals.cache_share,
        spend_per_run=_per_run(totals.spend, summary),
        lost_per_run=_per_run(totals.lost, summary),
        ballast_per_run=_per_run(totals.ballast, summary),
        sections_per_run={section: _per_run(it.cost, summary) for section, it in totals.sections.items()},
        notes=summary.notes,
    )
