"""Two summaries side by side. All is per run, since the two sides seldom have as many."""

from collections.abc import Iterator
from operator import attrgetter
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
    compared = [
        ComparedFinding(_change(old, new), _lost(old), _lost(new), shown) for old, new, shown in _paired(before, after)
    ]
    compared.sort(key=_rank)
    return BeforeAfter(_side(before, subjects[0]), _side(after, subjects[1]), compared)


def _rank(compared: ComparedFinding) -> tuple[bool, int, tuple[float, int]]:
    return compared.finding.state == "accepted", get_args(Change).index(compared.change), compared.finding.cost.rank


def _paired(before: Summary, after: Summary) -> Iterator[tuple[Finding | None, Finding | None, Finding]]:
    """(before, after, the one to show). An id changes with the app or a rewording, so what is left pairs by kind."""
    was, now = ([finding for finding in side.findings if finding.nature != "deliberate"] for side in (before, after))
    for identity in (attrgetter("id", "nature"), attrgetter("id"), attrgetter("cause", "kind", "path")):
        waiting = {identity(finding): finding for finding in reversed(was)}
        pairs = [(waiting.pop(identity(new), None), new) for new in now]
        yield from ((old, new, new) for old, new in pairs if old)
        paired = {id(old) for old, _ in pairs}
        was, now = [old for old in was if id(old) not in paired], [new for old, new in pairs if not old]
    yield from ((None, new, new) for new in now)
    yield from ((old, None, old) for old in was)


def _lost(finding: Finding | None) -> PerRun:
    """Per run that has it, so that other traffic does not dilute it."""
    return _per_run(finding.cost, finding.runs) if finding else PerRun()


def _change(before: Finding | None, after: Finding | None) -> Change:
    if before is None or after is None:
        return "gone" if before else "new"
    old, new = _lost(before), _lost(after)
    was, now = (old.usd, new.usd) if old.usd and new.usd else (old.tokens, new.tokens)
    if now > was * (1 + MATERIAL_CHANGE):
        return "worse"
    return "better" if now < was * (1 - MATERIAL_CHANGE) else "same"


def _per_run(figure: Figure, runs: int) -> PerRun:
    runs = max(1, runs)
    return PerRun(round(figure.tokens / runs), None if figure.usd is None else round(figure.usd / runs, 8))


def _side(summary: Summary, subject: str) -> Side:
    totals = summary.main
    return Side(
        subject=subject,
        basis=totals.basis,
        runs=summary.runs,
        requests=totals.spend.requests,
        cache_share=totals.cache_share,
        spend_per_run=_per_run(totals.spend, summary.runs),
        lost_per_run=_per_run(totals.lost, summary.runs),
        ballast_per_run=_per_run(totals.ballast, summary.runs),
        sections_per_run={section: _per_run(it.cost, summary.runs) for section, it in totals.sections.items()},
        notes=summary.notes,
    )
