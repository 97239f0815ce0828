"""Findings: one per culprit across requests and conversations, losses first and ranked by dollars."""

from collections import defaultdict
from datetime import datetime
from typing import get_args

from msgspec.structs import replace

from cachewatch.diagnosis.choices import NOTHING_PAYS, Fix, first_choice, second_choice
from cachewatch.records import Audit, Culprit, Record, Source
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.figures import Figure, moment
from cachewatch.summary.ledger import OTHER, Basis, Ledger
from cachewatch.summary.rows import MAX_ROUNDS, FindingRow, Nature, Sighting
from cachewatch.summary.tally import Tally
from cachewatch.text import dollars, plural, ranges
from cachewatch.vocabulary import Cause, FindingState, Kind

_Key = tuple[Nature, str, str]

_CAUSE_TITLES: dict[Cause, str] = {
    "tools_changed": "The tool definitions changed",
    "system_changed": "The system prompt changed",
    "history_changed": "Earlier messages changed",
    "parameter_changed": "A request parameter changed",
    "model_changed": "The model changed",
    "scope_changed": "The request went to another cache",
    "expired": "The cache expired between rounds",
    "no_breakpoint": "Nothing is marked for caching",
    "breakpoint_misplaced": "A cache breakpoint is misplaced",
    "concurrent": "Parallel requests started cold",
    "below_minimum": "The prefix is too short to cache",
    "unexplained": "The cache missed with no visible change",
}
_KIND_TITLES: dict[Kind, str] = {
    "timestamp": "A timestamp changes in {}",
    "id": "An id changes in {}",
    "counter": "A counter changes in {}",
    "reordered": "The order changes in {}",
    "key_order": "JSON key order changes in {}",
    "whitespace": "Whitespace changes in {}",
    "window_rolled": "A rolling window drops the oldest rounds",
    "compacted": "The history was compacted",
    "cleared": "Old results were cleared",
}
_PARTS: dict[Cause, str] = {
    "tools_changed": "the tool definitions",
    "system_changed": "the system prompt",
    "history_changed": "earlier messages",
}
_FROM_EXAMPLE = (
    "cause",
    "kind",
    "path",
    "line",
    "column",
    "detail",
    "fix",
    "remedy",
    "missing_tokens",
    "before",
    "after",
)


def title_of(culprit: Culprit) -> str:
    if culprit.remedy == "stable_first" and culprit.cause in _PARTS:
        return "Text that varies comes ahead of stable text"
    if culprit.cause in _PARTS and culprit.kind in _KIND_TITLES:
        return _KIND_TITLES[culprit.kind].format(_PARTS[culprit.cause])
    return _CAUSE_TITLES[culprit.cause]


def beyond_title(detail: str, title: str) -> str:
    """The detail, unless it only says the title again."""
    return "" if detail.replace(" changed ", " changes ").removesuffix(".") == title else detail


class Finding(Record, frozen=True, kw_only=True):
    id: str = ""
    """The same for the same culprit in any run."""
    title: str
    nature: Nature
    basis: Basis
    app: str
    cause: Cause | None = None
    """None in the overflow row."""
    kind: Kind | None = None
    cost: Figure
    conversations: int
    conversations_exact: bool
    first_seen: datetime | None
    last_seen: datetime | None
    path: str | None = None
    line: int | None = None
    column: int | None = None
    detail: str = ""
    fix: str = ""
    remedy: str | None = None
    """The what-if remedy that prices the fix."""
    remedy_title: str | None = None
    remedy_saved_usd: float | None = None
    """What that remedy saves in the replay, for all the findings that share it. Null where nothing was replayed."""
    missing_tokens: int | None = None
    longer_lifetime_usd: float | None = None
    provider_diagnoses: tuple[str, ...] = ()
    latest: Sighting | None = None
    before: str | None = None
    after: str | None = None
    source: Source | None = None
    """Where the text is in the user's project, if that was searched and one line stands out."""
    models: tuple[str, ...] = ()
    """Of its requests; the first few by name."""
    state: FindingState = "open"
    state_detail: str = ""
    """The evidence that it is fixed or nearly so, or the reason why it is accepted."""
    saved_usd_per_run: float | None = None
    """Of a fixed finding: what it had cost the runs that had it."""
    reopened: int = 0
    runs: int = 1
    """That have it."""
    rounds: tuple[int, ...] = ()
    """The numbers of the rounds that showed it; the lowest hundred."""
    sightings: tuple[Sighting, ...] = ()
    """The latest ten, newest first."""

    @property
    def in_rounds(self) -> str:
        if not self.rounds:
            return ""
        more = " and later" if len(self.rounds) == MAX_ROUNDS else ""
        return f"round{'s' if len(self.rounds) > 1 else ''} {ranges(self.rounds)}{more}"

    @property
    def accept_line(self) -> str:
        """To paste under `accepted:` in the configuration."""
        if self.state != "open" or self.nature != "loss" or self.cause is None:
            return ""
        return f'- {{finding: "{self.id}", reason: "say why"}}'

    @property
    def label(self) -> str:
        return f"{self.cause} ({self.kind})" if self.kind else self.cause or OTHER

    @property
    def place(self) -> str:
        steps = (self.path, self.line and f"line {self.line}", self.line and self.column and f"column {self.column}")
        return ", ".join(step for step in steps if step)

    @property
    def reach(self) -> str:
        about = "" if self.conversations_exact else "about "
        return f"{plural(self.cost.requests, 'request')} in {about}{plural(self.conversations, 'conversation')}"

    @property
    def row(self) -> str:
        """Where to look in a recording."""
        latest = self.latest
        return f"latest: {latest.source} #{latest.seq}" if latest and latest.source != Audit().source else ""

    @property
    def _is_replayed_longer(self) -> bool:
        return self.remedy == "longer_lifetime" and self.remedy_saved_usd is not None

    def with_fix(self, fix: Fix) -> "Finding":
        return replace(self, fix=fix.text, remedy=fix.remedy)

    @property
    def remarks(self) -> list[str]:
        remarks = [f"The provider's own diagnosis: {reason}." for reason in self.provider_diagnoses]
        if self.missing_tokens and f"{self.missing_tokens:,}" not in self.detail:
            remarks.append(f"{plural(self.missing_tokens, 'token')} short of the model's minimum.")
        if self.remedy_saved_usd is not None:
            verb = "would save" if self.remedy_saved_usd >= 0 else "would lose"
            remarks.append(f"What-if: “{self.remedy_title}” {verb} {dollars(abs(self.remedy_saved_usd))} in all, net.")
        if (saving := self.longer_lifetime_usd) and not self._is_replayed_longer:
            lifetime = "For this app and model, the longer lifetime"
            if saving > 0:
                remarks.append(f"{lifetime} would have paid: {dollars(saving)} saved, net.")
            else:
                remarks.append(f"{lifetime} would not have paid: it costs {dollars(-saving)} more.")
        return remarks


def rank_findings(tally: Tally, excerpts: Excerpts | None = None) -> list[Finding]:
    losses = {key[1:] for ledger in tally.ledgers.values() for key in ledger.findings if key[0] == "loss"}
    findings = [
        _with_lifetime_that_pays(_finding(basis, ledger, key, found, excerpts))
        for basis, ledger in tally.ledgers.items()
        for key, found in _with_schema_1_merged(ledger.findings).items()
        # A note that something will break the cache is old news once it has.
        if key[0] != "note" or key[2] == OTHER or key[1:] not in losses
    ]
    findings = _told_apart(findings)
    natures = get_args(Nature)
    return sorted(findings, key=lambda it: (natures.index(it.nature), it.cause is None, it.cost.rank, it.title, it.app))


def _with_schema_1_merged(rows: dict[_Key, FindingRow]) -> dict[_Key, FindingRow]:
    """History schema 1 made its ids in another way. Such a row joins today's one of the same cause and place."""

    def what(key: _Key) -> tuple[object, ...]:
        example = rows[key].example
        return (*key[:2], example and (example.label, example.path))

    old = [key for key, row in rows.items() if not row.causes and key[2] != OTHER]
    successors = {what(key): key for key, row in rows.items() if row.causes and key[2] != OTHER} if old else {}
    merged = dict(rows)
    for key in old:
        if successor := successors.get(what(key)):
            together = FindingRow()
            together.merge(merged.pop(key))
            together.merge(merged[successor])
            merged[successor] = together
    return merged


def _with_lifetime_that_pays(finding: Finding) -> Finding:
    """This needs no replay, so it also holds for the summary that closes `run`."""
    if finding.remedy != "longer_lifetime" or not finding.longer_lifetime_usd:
        return finding
    fix = Fix(finding.fix, finding.remedy)
    if finding.longer_lifetime_usd > 0:
        return finding.with_fix(first_choice(fix))
    return finding.with_fix(second_choice(fix) or Fix(NOTHING_PAYS, fix.remedy))


def _told_apart(findings: list[Finding]) -> list[Finding]:
    """Findings that have one title for different models name them."""
    models: dict[tuple[str, str], set[tuple[str, ...]]] = defaultdict(set)
    for finding in findings:
        models[finding.app, finding.title].add(finding.models)
    named = []
    for finding in findings:
        if finding.models and len(models[finding.app, finding.title]) > 1:
            finding = replace(finding, title=f"{finding.title} ({', '.join(finding.models)})")
        named.append(finding)
    return named


def _finding(
    basis: Basis, ledger: Ledger, key: tuple[Nature, str, str], found: FindingRow, excerpts: Excerpts | None
) -> Finding:
    nature, app, culprit_key = key
    example = None if culprit_key == OTHER else found.example
    with_text = excerpts.of_finding(app, culprit_key, nature == "deliberate") if excerpts else None
    # Of an event's culprits only the first speaks for it, though a later one may have an excerpt.
    if example and with_text and with_text.cause == example.cause:
        example = with_text
    described = {name: getattr(example, name) for name in _FROM_EXAMPLE if example}
    expired = example is not None and example.cause == "expired"
    return Finding(
        id=culprit_key,
        title=title_of(example) if example else "Smaller findings, added together",
        nature=nature,
        basis=basis,
        app=app,
        cost=Figure.of(found.cost),
        conversations=found.conversations.count,
        runs=found.runs.count or found.conversations.count,
        conversations_exact=found.conversations.exact,
        first_seen=moment(found.first_seen),
        last_seen=moment(found.last_seen),
        longer_lifetime_usd=_longer_lifetime_usd(ledger, app, found.models) if expired else None,
        provider_diagnoses=tuple(sorted(found.diagnoses)) if example else (),
        latest=found.sighting if example else None,
        models=tuple(sorted(found.models - {""})) if example else (),
        rounds=tuple(sorted(found.rounds)) if example else (),
        sightings=tuple(sighting for _, sighting in reversed(found.recent)) if example else (),
        **described,
    )


def _longer_lifetime_usd(ledger: Ledger, app: str, models: set[str]) -> float | None:
    if (OTHER, OTHER) in ledger.longer_lifetime:
        return None  # Some of the sum may be in the overflow row, and a part could have the wrong sign.
    sums = [ledger.longer_lifetime[app, model].usd for model in models if (app, model) in ledger.longer_lifetime]
    return round(sum(sums), 8) if sums else None
