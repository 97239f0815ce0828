"""Every sum over audits whose figures rest on one basis. This is the one place that decides what counts as lost."""

from typing import Literal

import msgspec
from msgspec import field

from cachewatch.records import Audit, CacheReport, Culprit
from cachewatch.summary.counters import Cost, add_counts, merge_rows, row, trim
from cachewatch.summary.rows import BallastRow, CandidateKind, FindingRow, Nature, Sender, SenderRow, ToolRow
from cachewatch.vocabulary import BallastKind, Cause, InsertKind, Kind, Omission, Section, State, Verdict, WindowState

Basis = Literal["billed", "estimated", "predicted"]
"""`billed`: from the provider's usage. `estimated`: the reply had none. `predicted`: the request was never sent."""

OTHER = "(other)"
"""The name of an overflow row."""
MAX_FINDINGS = 10_000
"""Only so that a sum in memory has an end. The history keeps each finding in rows of its own."""
MAX_TOOLS = 400
MAX_BALLAST_ROWS = 600
MAX_MODELS = 200
MAX_SENDERS = 60
MAX_INSERTS = 100


def basis_of(audit: Audit) -> Basis:
    if audit.cache and audit.cache.predicted:
        return "predicted"
    return "estimated" if audit.estimated else "billed"


def nature_of(culprit: Culprit, cache: CacheReport) -> Nature:
    if culprit.deliberate:
        return "deliberate"
    return "loss" if cache.verdict == "miss" else "note"


def finding_key(culprit: Culprit) -> str:
    return culprit.finding or f"{culprit.label} {culprit.path}"


class Ledger(msgspec.Struct, omit_defaults=True):
    spend: Cost = field(default_factory=Cost)
    """Its tokens are input tokens; its dollars include the output."""
    output_tokens: int = 0
    resent_tokens: int = 0
    read_tokens: int = 0
    judged_tokens: int = 0
    """Input of the requests whose cache use is known: the denominator of the share from cache."""
    verdicts: dict[Verdict, int] = {}
    misses: dict[Nature, Cost] = {}
    causes: dict[tuple[Nature, Cause, Kind | None], Cost] = {}
    findings: dict[tuple[Nature, str, str], FindingRow] = {}
    """By nature, app and culprit."""
    longer_lifetime: dict[tuple[str, str], Cost] = {}
    """By app and model, over hits as well as misses: the longer lifetime makes every write dearer."""
    models: dict[str, Cost] = {}
    sections: dict[Section, Cost] = {}
    states: dict[tuple[Section, State], int] = {}
    ballast: dict[BallastKind, Cost] = {}
    ballast_total: Cost = field(default_factory=Cost)
    ballast_by_tool: dict[tuple[BallastKind, str | None, str], BallastRow] = {}
    polling: Cost = field(default_factory=Cost)
    tools: dict[tuple[str | None, str], ToolRow] = {}
    """By MCP server and name."""
    window_states: dict[WindowState, int] = {}
    window_events: dict[tuple[Kind, str | None], Cost] = {}
    """By kind and trigger: tokens freed, and dollars of cache lost."""
    heartbeats: Cost = field(default_factory=Cost)
    inserts: dict[tuple[InsertKind, str], Cost] = {}
    senders: dict[Sender, SenderRow] = {}
    assumed: dict[tuple[str, str], Cost] = {}
    """By the model, and the predecessor whose price it has."""
    fallbacks: dict[tuple[str, str], Cost] = {}
    """By the model that was asked, and the one that answered."""
    called_elsewhere: frozenset[str] = frozenset()
    """Tools that the rest of its run called. Set for one conversation's summary, and never stored."""
    omitted: dict[Omission, Cost] = {}
    """The spend of the requests whose telemetry leaves that out."""

    def add(self, audit: Audit) -> None:
        input_tokens = audit.usage.input_total if audit.usage else audit.input_tokens
        self.spend.add(input_tokens, audit.cost_usd)
        row(self.models, audit.model or "", Cost).add(input_tokens, audit.cost_usd)
        self.output_tokens += audit.usage.output if audit.usage else 0
        self.resent_tokens += audit.resent_tokens
        if audit.cache:
            self._add_cache(audit, audit.cache, input_tokens)
        elif audit.usage and (audit.usage.cache_read or audit.usage.cache_write):
            self.read_tokens += audit.usage.cache_read
            self.judged_tokens += input_tokens
        if audit.assumed_from:
            row(self.assumed, (audit.model or "", audit.assumed_from), Cost).add(input_tokens, audit.cost_usd)
        if audit.fell_back_from:
            row(self.fallbacks, (audit.fell_back_from, audit.model or ""), Cost).add(input_tokens, audit.cost_usd)
        for omission in audit.omitted:
            row(self.omitted, omission, Cost).add(input_tokens, audit.cost_usd)
        self._add_sections(audit)
        self._add_candidates(audit, input_tokens)
        if audit.window and audit.window.state:
            add_counts(self.window_states, {audit.window.state: 1})
        if event := audit.window and audit.window.event:
            row(self.window_events, (event.kind, event.trigger), Cost).add(event.tokens_freed, event.cache_cost_usd)
        self._trim()

    def _add_cache(self, audit: Audit, cache: CacheReport, input_tokens: int) -> None:
        self.verdicts[cache.verdict] = self.verdicts.get(cache.verdict, 0) + 1
        read = audit.usage.cache_read if audit.usage else sum(section.read for section in audit.sections.values())
        if read or cache.verdict != "unknown":
            self.read_tokens += read
            self.judged_tokens += input_tokens
        if cache.longer_lifetime_usd is not None:
            row(self.longer_lifetime, (audit.app, audit.model or ""), Cost).add(0, cache.longer_lifetime_usd)
        if cache.causes:
            self._add_culprits(audit, cache)

    def _add_culprits(self, audit: Audit, cache: CacheReport) -> None:
        # A request counts once in each sum, however many of its culprits fall into it.
        misses: dict[Nature, Cost] = {}
        causes: dict[tuple[Nature, Cause, Kind | None], Cost] = {}
        findings: dict[tuple[Nature, str, str], Cost] = {}
        culprits: dict[tuple[Nature, str, str], list[Culprit]] = {}
        for culprit in cache.causes:
            nature = nature_of(culprit, cache)
            tokens, usd = (0, 0.0) if nature == "note" else (culprit.lost_tokens, culprit.lost_usd)
            if not tokens and usd is None and cache.lost_usd is not None:
                usd = 0.0
            key = nature, audit.app, finding_key(culprit)
            culprits.setdefault(key, []).append(culprit)
            row(misses, nature, Cost).add(tokens, usd)
            row(causes, (nature, culprit.cause, culprit.kind), Cost).add(tokens, usd)
            row(findings, key, Cost).add(tokens, usd)
        for nature, cost in misses.items():
            row(self.misses, nature, Cost).add(*_as_one(cost))
        for cause, cost in causes.items():
            row(self.causes, cause, Cost).add(*_as_one(cost))
        for key, cost in findings.items():
            row(self.findings, key, FindingRow).add(audit, culprits[key], *_as_one(cost))

    def _add_sections(self, audit: Audit) -> None:
        for section, tokens in audit.sections.items():
            row(self.sections, section, Cost).add(tokens.total, tokens.usd)
            by_state: dict[tuple[Section, State], int] = {
                (section, "read"): tokens.read,
                (section, "written"): tokens.written,
                (section, "uncached"): tokens.uncached,
            }
            add_counts(self.states, by_state)

    def _add_candidates(self, audit: Audit, input_tokens: int) -> None:
        def add_sender(kind: CandidateKind, tokens: int, usd: float | None, names: tuple[str, ...] = ()) -> None:
            sender = Sender(kind, audit.client or "", audit.api or "", audit.assumed_from or audit.model or "", names)
            row(self.senders, sender, SenderRow).add(audit.run_id, tokens, usd)

        if audit.polling:
            self.polling.add(input_tokens, audit.input_usd)
            add_sender("polling", input_tokens, audit.input_usd)
        if audit.heartbeat:
            self.heartbeats.add(input_tokens, audit.input_usd)
            add_sender("heartbeats", input_tokens, audit.input_usd)
        for insert in audit.inserts:
            row(self.inserts, (insert.kind, insert.name), Cost).add(insert.tokens, insert.usd)
            if insert.kind != "mcp_server":
                add_sender("large_inserts", insert.tokens, insert.usd, (insert.name,))
        if audit.ballast:
            total = Cost()
            for kind, amount in audit.ballast.items():
                row(self.ballast, kind, Cost).add(amount.tokens, amount.usd)
                total.add(amount.tokens, amount.usd)
                add_sender(kind, amount.tokens, amount.usd, _defined_tools(audit) if kind == "unused_tools" else ())
            self.ballast_total.add(*_as_one(total))
        for ballast in audit.ballast_by_tool:
            row(self.ballast_by_tool, (ballast.kind, ballast.server, ballast.tool), BallastRow).add(ballast)
        for use in audit.tools:
            row(self.tools, (use.server, use.name), ToolRow).add(use)

    def merge(self, other: "Ledger") -> None:
        self.spend.merge(other.spend)
        self.ballast_total.merge(other.ballast_total)
        self.polling.merge(other.polling)
        self.heartbeats.merge(other.heartbeats)
        self.output_tokens += other.output_tokens
        self.resent_tokens += other.resent_tokens
        self.read_tokens += other.read_tokens
        self.judged_tokens += other.judged_tokens
        add_counts(self.verdicts, other.verdicts)
        add_counts(self.states, other.states)
        add_counts(self.window_states, other.window_states)
        merge_rows(self.misses, other.misses)
        merge_rows(self.causes, other.causes)
        merge_rows(self.findings, other.findings)
        merge_rows(self.longer_lifetime, other.longer_lifetime)
        merge_rows(self.models, other.models)
        merge_rows(self.sections, other.sections)
        merge_rows(self.ballast, other.ballast)
        merge_rows(self.ballast_by_tool, other.ballast_by_tool)
        merge_rows(self.tools, other.tools)
        merge_rows(self.window_events, other.window_events)
        merge_rows(self.inserts, other.inserts)
        merge_rows(self.senders, other.senders)
        merge_rows(self.assumed, other.assumed)
        merge_rows(self.fallbacks, other.fallbacks)
        merge_rows(self.omitted, other.omitted)
        self._trim()

    def _trim(self) -> None:
        trim(self.findings, MAX_FINDINGS, lambda key: (key[0], OTHER, OTHER))
        trim(self.tools, MAX_TOOLS, lambda _: (None, OTHER))
        trim(self.ballast_by_tool, MAX_BALLAST_ROWS, lambda key: (key[0], None, OTHER))
        trim(self.models, MAX_MODELS, lambda _: OTHER)
        trim(self.inserts, MAX_INSERTS, lambda key: (key[0], OTHER))
        trim(self.senders, MAX_SENDERS, lambda sender: Sender(sender.kind))
        for by_models in (self.longer_lifetime, self.assumed, self.fallbacks):
            trim(by_models, MAX_MODELS, lambda _: (OTHER, OTHER))

    @property
    def called_tools(self) -> set[str]:
        """A result in a prompt shows a call too, even one from before the period."""
        return set(self.called_elsewhere) | {
            name
            for (_, name), tool in self.tools.items()
            if name != OTHER and (tool.calls or tool.outputs.buckets or tool.cost.tokens > tool.definition_tokens)
        }

    @property
    def lost(self) -> Cost:
        return self.misses.get("loss") or Cost()

    @property
    def cache_share(self) -> float | None:
        return self.read_tokens / self.judged_tokens if self.judged_tokens else None


def _as_one(cost: Cost) -> tuple[int, float | None]:
    return cost.tokens, None if cost.unpriced else cost.usd


def _defined_tools(audit: Audit) -> tuple[str, ...]:
    return tuple(sorted([use.name for use in audit.tools if use.definition_tokens]))
