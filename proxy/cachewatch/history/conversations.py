"""A stored conversation as one line of a list, and its replay through the what-if remedies."""

from datetime import datetime
from typing import Any

from msgspec.structs import asdict, replace

from cachewatch.config import WhatIf
from cachewatch.history.reader import Reader, StoredConversation
from cachewatch.records import Audit, PositionReport, Record, WindowReport
from cachewatch.summary.figures import moment
from cachewatch.summary.totals import Headline, Summary, headline
from cachewatch.whatif.remedies import WhatIfReport, compare

MAX_REPLAYED_ROUNDS = 10_000
MAX_REPLAYED_BLOCKS = 10_000_000
"""Summed over the rounds. These two keep one replay to seconds, and to about 200 MB."""

_SECOND_CHOICES = {"longer_lifetime": "keep_warm", "trim_in_steps": "keep_history"}
"""Another remedy for the same fault. A finding shows it where the first would lose money and it would not."""


class Conversation(Record, frozen=True):
    id: str
    source: str
    app: str
    parent: str | None
    model: str | None
    requests: int
    first_seen: datetime | None
    last_seen: datetime | None
    totals: Headline
    window: WindowReport | None
    position: PositionReport | None
    """Window and position are those of the latest round."""
    errors: int = 0
    """Error replies and cut streams."""

    @property
    def name(self) -> str:
        """An id means nothing outside the history, so a recording's conversation goes by its source."""
        return self.id if self.source == Audit().source else self.source


class Replay(Record, frozen=True):
    report: WhatIfReport | None = None
    note: str | None = None
    """What was left out, if anything."""

    def fields(self) -> dict[str, Any] | None:
        return None if self.report is None else asdict(self.report) | {"note": self.note}

    def beside_findings(self, summary: Summary) -> Summary:
        """Each loss shows what its remedy comes to, so that a finding and the what-if table cannot disagree unsaid."""
        remedies = {remedy.name: remedy for remedy in self.report.remedies} if self.report else {}
        findings = []
        for finding in summary.findings:
            remedy = remedies.get(finding.remedy or "") if finding.nature == "loss" else None
            if remedy:
                second = remedies.get(_SECOND_CHOICES.get(remedy.name, ""))
                if second and remedy.saved_usd < 0 < second.saved_usd:
                    remedy = second
                finding = replace(
                    finding, remedy=remedy.name, remedy_title=remedy.title, remedy_saved_usd=remedy.saved_usd
                )
            findings.append(finding)
        return replace(summary, findings=findings)


def describe_conversation(reader: Reader, stored: StoredConversation) -> Conversation:
    tally = stored.tally
    last = next(iter(reader.rounds(stored.id, 1)), Audit())
    return Conversation(
        id=stored.id,
        source=last.source,
        app=stored.app,
        parent=stored.parent,
        model=stored.model,
        requests=tally.audited,
        first_seen=moment(tally.first_seen),
        last_seen=moment(tally.last_seen),
        totals=headline(tally.main_basis, tally.main),
        window=last.window,
        position=last.position,
        errors=sum(reader.count_errors(stored.id).values()),
    )


def replay_whole(reader: Reader, stored: StoredConversation, settings: WhatIf) -> Replay:
    """The one replay of a conversation, for the page, the API and the report."""
    rounds = _within_budget(reader.rounds(stored.id, MAX_REPLAYED_ROUNDS))
    report, requests = compare(rounds, settings, reader.lent_pieces(stored.id)), stored.tally.audited
    if report is None or len(rounds) == requests:
        return Replay(report)
    return Replay(report, f"Only the last {len(rounds):,} of {requests:,} rounds were replayed and projected.")


def _within_budget(audits: list[Audit]) -> list[Audit]:
    """The latest rounds that fit, from a whole trace on."""
    start, blocks = len(audits), 0
    for index in reversed(range(len(audits))):
        trace = audits[index].trace
        if trace is None:
            continue
        blocks += sum(edit.length + len(edit.pieces) for edit in trace.edits)
        if blocks > MAX_REPLAYED_BLOCKS and start < len(audits):
            break
        if trace.whole:
            start = index
    return audits[start:]
