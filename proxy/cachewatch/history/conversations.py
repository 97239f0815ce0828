"""A stored conversation as one line of a list, and its replay through the what-if remedies."""

from collections.abc import Collection
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from msgspec import field
from msgspec.structs import asdict, replace

from cachewatch.config import WhatIf
from cachewatch.diagnosis.choices import NOTHING_PAYS, ONLY_TOGETHER, Fix, first_choice, second_choice
from cachewatch.history.reader import Reader, StoredConversation
from cachewatch.records import Audit, PositionReport, Record, WindowReport
from cachewatch.summary.figures import moment
from cachewatch.summary.findings import Finding
from cachewatch.summary.totals import Headline, Summary, headline
from cachewatch.text import dollars
from cachewatch.vocabulary import TELEMETRY_SOURCE
from cachewatch.whatif.remedies import PAIR, PAIRED, Remedy, WhatIfReport, compare

MAX_REPLAYED_ROUNDS = 10_000
MAX_REPLAYED_BLOCKS = 10_000_000
"""Summed over the rounds. These two keep one replay to seconds, and to about 200 MB."""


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
    run: str = ""
    session: str | None = None
    user: str | None = None
    tags: dict[str, list[str]] = field(default_factory=dict)
    """Every value that one of its requests had."""
    assumed_from: str | None = None
    """The model whose price and window its latest round has, for want of its own."""

    @property
    def name(self) -> str:
        """An id means nothing outside the history, so a recording's conversation goes by its source."""
        if self.source == Audit().source or self.source.startswith(TELEMETRY_SOURCE):
            return self.id
        name = PurePosixPath(self.source).name or self.source
        return f"{name} (subagent)" if self.parent else name


class Replay(Record, frozen=True):
    report: WhatIfReport | None = None
    note: str | None = None
    """What was left out, if anything."""

    def fields(self) -> dict[str, Any] | None:
        return None if self.report is None else asdict(self.report) | {"note": self.note}

    def beside_findings(self, summary: Summary) -> Summary:
        return self.beside_candidates(replace(summary, findings=list(map(self.beside, summary.findings))))

    def beside_candidates(self, summary: Summary) -> Summary:
        """A prompt without its unused tools can be too short to cache, and then costs more."""
        remedies = self.report.remedies if self.report else ()
        lost_usd = next((-remedy.saved_usd for remedy in remedies if remedy.name == "drop_unused_tools"), 0)
        if lost_usd <= 0:
            return summary
        keep = f"Keep them: without them less of the prompt is cached, and the replay costs {dollars(lost_usd)} more."
        totals = summary.main
        candidates = [
            replace(candidate, fix=keep, monthly_usd=None) if candidate.kind == "unused_tools" else candidate
            for candidate in totals.candidates
        ]
        return replace(summary, **{summary.main_basis: replace(totals, candidates=candidates)})

    def beside(self, finding: Finding) -> Finding:
        """A loss shows what its remedy comes to, and advises nothing that would lose money."""
        remedies = {remedy.name: remedy for remedy in self.report.remedies} if self.report else {}
        return _with_remedy_that_pays(finding, remedies)


def _with_remedy_that_pays(finding: Finding, remedies: dict[str, Remedy]) -> Finding:
    remedy = remedies.get(finding.remedy or "")
    if remedy is None or finding.nature != "loss" or finding.cost.usd is None:
        return finding
    if remedy.name == "longer_lifetime" and _is_of_other_traffic(remedy, finding):
        return finding
    fix = Fix(finding.fix, finding.remedy)
    if remedy.saved_usd > 0:
        return _priced(finding, first_choice(fix).text, remedy)
    second = second_choice(fix)
    if second and (other := _paying(remedies, second.remedy)):
        return _priced(finding, second.text, other)
    if remedy.name in PAIRED and (pair := _paying(remedies, PAIR)):
        return _priced(finding, f"{fix.text} {ONLY_TOGETHER}", pair)
    if remedy.saved_usd == 0:
        return finding  # The replay did not reach this fault, which says nothing about its fix.
    return _priced(finding, NOTHING_PAYS, remedy)


def _is_of_other_traffic(longer_lifetime: Remedy, finding: Finding) -> bool:
    """The replay lengthens the lifetime of every app and model. The finding's own sum is for the one that pauses."""
    own_usd = finding.longer_lifetime_usd
    return own_usd is not None and (own_usd > 0) != (longer_lifetime.saved_usd > 0)


def _paying(remedies: dict[str, Remedy], name: str | None) -> Remedy | None:
    remedy = remedies.get(name or "")
    return remedy if remedy and remedy.saved_usd > 0 else None


def _priced(finding: Finding, fix: str, remedy: Remedy) -> Finding:
    return replace(finding, fix=fix, remedy=remedy.name, remedy_title=remedy.title, remedy_saved_usd=remedy.saved_usd)


def describe_conversations(reader: Reader, conversations: Collection[StoredConversation]) -> list[Conversation]:
    ids = [stored.id for stored in conversations]
    last_rounds, tags, errors = reader.last_round_of_each(ids), reader.tags_of_each(ids), reader.errors_of_each(ids)
    return [
        _described(stored, last_rounds.get(stored.id, Audit()), tags[stored.id], errors.get(stored.id, 0))
        for stored in conversations
    ]


def _described(stored: StoredConversation, last: Audit, pairs: list[tuple[str, str]], errors: int) -> Conversation:
    tally = stored.tally
    tags: dict[str, list[str]] = {}
    for key, value in pairs:
        tags.setdefault(key, []).append(value)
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
        errors=errors,
        run=stored.run,
        session=last.session,
        user=last.user,
        tags=tags,
        assumed_from=last.assumed_from,
    )


def replay_whole(
    reader: Reader, stored: StoredConversation, settings: WhatIf, called_tools: Collection[str] | None = None
) -> Replay:
    """The one replay of a conversation, for the page, the API and the report.

    `called_tools` are never dropped. By default they are those that its run called.
    """
    if called_tools is None:
        called_tools = reader.tally_of_run(stored.run).main.called_tools
    rounds = _within_budget(reader.rounds(stored.id, MAX_REPLAYED_ROUNDS))
    report = compare(rounds, settings, reader.lent_pieces(stored.id), called_tools)
    requests = stored.tally.audited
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
