"""The Audit: the one frozen record that outputs see. Its field names are the public JSON format."""

import re
from typing import Literal

from msgspec import field
from msgspec.structs import replace

from cachewatch.exchange import DEFAULT_APP, Exchange
from cachewatch.records.base import Record
from cachewatch.records.trace import Trace
from cachewatch.tags import of_request
from cachewatch.vocabulary import (
    OMISSIONS,
    BallastKind,
    Cause,
    FindingState,
    InsertKind,
    Kind,
    Omission,
    Result,
    Section,
    Verdict,
    Via,
    WindowState,
)

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")


class TokenUsage(Record, frozen=True):
    input_total: int
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0


class SectionTokens(Record, frozen=True):
    read: int = 0
    written: int = 0
    uncached: int = 0
    usd: float | None = None

    @property
    def total(self) -> int:
        return self.read + self.written + self.uncached


class Passage(Record, frozen=True):
    """The prompt text around a change, by which its source is found. No output has it."""

    text: str
    at: int
    """Where in the text the change starts."""


class ChangedLine(Record, frozen=True):
    """One line of a diff. A side that does not have the line is None."""

    number: int | None
    """In the new text. None in a tool's definition."""
    before: str | None
    after: str | None


class Source(Record, frozen=True):
    """A line of the user's project. The file is relative to the folder that was searched."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Culprit(Record, frozen=True):
    """One reason for a miss, with its share of the loss. The shares of a request add up to its loss."""

    cause: Cause
    kind: Kind | None = None
    path: str | None = None
    line: int | None = None
    column: int | None = None
    offset_tokens: int = 0
    """Where in the prompt the prefix breaks."""
    lost_tokens: int = 0
    lost_usd: float | None = None
    detail: str = ""
    fix: str = ""
    deliberate: bool = False
    """A compaction: shown with its cost, never warned about."""
    finding: str = ""
    """Equal for the same culprit in any request or conversation."""
    missing_tokens: int | None = None
    gap_s: float | None = None
    before: str | None = None
    after: str | None = None
    """`before`, `after`, `passage` and `changed_lines` are the only prompt text in an Audit."""
    remedy: str | None = None
    """The what-if remedy that prices the fix. None where there is nothing to fix, or nothing known to help."""
    accepted: bool = False
    """The configuration accepted its finding when the request was audited."""
    passage: Passage | None = None
    changed_lines: tuple[ChangedLine, ...] = ()

    def without_text(self) -> "Culprit":
        return replace(self, before=None, after=None, passage=None, changed_lines=())

    @property
    def label(self) -> str:
        return f"{self.cause} ({self.kind})" if self.kind else self.cause

    @property
    def place(self) -> str:
        return (self.path or "") + (f" line {self.line}" if self.line else "")


class ProviderDiagnosis(Record, frozen=True):
    reason: str
    missed_tokens: int | None = None


class CacheReport(Record, frozen=True):
    verdict: Verdict
    lost_tokens: int = 0
    lost_usd: float | None = None
    causes: tuple[Culprit, ...] = ()
    reusable_tokens: int = 0
    """What a healthy cache would have read."""
    zero_read: bool = False
    """A miss that read next to nothing, and not by design."""
    predicted: bool = False
    """There was no reply: the verdict follows from the rules, and nothing was billed."""
    provider_diagnosis: ProviderDiagnosis | None = None
    longer_lifetime_usd: float | None = None
    """What the provider's longer lifetime would have saved on this request; negative if it would have cost more."""
    ideal_tokens: int | None = None
    """What it could have read, had the text that recurs been sent first, unchanged and well marked."""
    expected_tokens: int | None = None
    """What the model of the cache held for the request as it was sent."""


class Amount(Record, frozen=True):
    tokens: int = 0
    usd: float | None = None


class ToolBallast(Record, frozen=True):
    kind: BallastKind
    tool: str
    """Empty for ballast outside tool definitions and results."""
    server: str | None
    tokens: int
    usd: float | None
    rounds_carried: int


class ToolUse(Record, frozen=True):
    """One tool's part of one prompt."""

    name: str
    server: str | None = None
    definition_tokens: int = 0
    result_tokens: int = 0
    usd: float | None = None
    new_calls: int = 0
    new_outputs: tuple[int, ...] = ()
    """Sizes of the results that this round sends for the first time."""


class Insert(Record, frozen=True):
    """What a coding agent adds to one prompt on the user's behalf."""

    kind: InsertKind
    name: str
    """Of a file, the base name alone."""
    tokens: int
    usd: float | None


class WindowEvent(Record, frozen=True):
    kind: Kind
    tokens_freed: int
    cache_cost_usd: float | None
    trigger: str | None = None
    """`auto` or `manual`, where the client or the provider says."""


class WindowReport(Record, frozen=True):
    used_tokens: int
    size_tokens: int | None = None
    percent: float | None = None
    free_tokens: int | None = None
    state: WindowState | None = None
    from_cache: float = 0.0
    sections: tuple[tuple[Section, int], ...] = ()
    """Largest first."""
    growth_tokens: int = 0
    rounds_left: int | None = None
    event: WindowEvent | None = None


class PositionReport(Record, frozen=True):
    """Spans are (start, end) in tokens from the start of the prompt."""

    instruction: tuple[int, int] | None = None
    injected: tuple[tuple[int, int], ...] = ()
    middle: tuple[int, int] | None = None
    middle_share: float = 0.0
    notes: tuple[str, ...] = ()


class ZeroReadWarning(Record, frozen=True):
    """Set on the one request that completes a run of zero reads."""

    requests: int
    lost_tokens: int
    lost_usd: float | None


class FindingNews(Record, frozen=True):
    """A finding has just been fixed, or is open again."""

    finding: str
    app: str
    state: FindingState
    title: str
    detail: str
    fix: str = ""


class Audit(Record, frozen=True, kw_only=True):
    source: str = "live"
    seq: int = 0
    result: Result = "ok"
    reason: str | None = None
    """Why the result is not `ok`."""
    id: str = ""
    time: float | None = None
    app: str = DEFAULT_APP
    api: str | None = None
    model: str | None = None
    upstream: str = ""
    status: int | None = None
    outcome: str = "complete"
    """`complete`, `stream_error`, `client_abort` or `upstream_abort`."""
    first_byte_s: float | None = None
    duration_s: float | None = None
    conversation: str | None = None
    parent: str | None = None
    round: int | None = None
    estimated_input_tokens: int | None = None
    usage: TokenUsage | None = None
    estimated: bool = False
    """There was no usage, so sections and dollars rest on the estimate."""
    sections: dict[Section, SectionTokens] = field(default_factory=dict)
    cache: CacheReport | None = None
    resent_tokens: int = 0
    ballast: dict[BallastKind, Amount] = field(default_factory=dict)
    ballast_by_tool: tuple[ToolBallast, ...] = ()
    polling: bool = False
    tools: tuple[ToolUse, ...] = ()
    window: WindowReport | None = None
    position: PositionReport | None = None
    input_usd: float | None = None
    cost_usd: float | None = None
    warning: ZeroReadWarning | None = None
    trace: Trace | None = None
    forgotten: bool = False
    """Its conversation's sketch was gone, so it could not be set against the round before. A loss may be missing."""
    error: str | None = None
    """What went wrong with the call: `status_429` and the like, or a word of `vocabulary.ERRORS`."""
    client: str | None = None
    """The agent or library that sent it, where that is one of `apis.clients.CLIENTS`."""
    run: str | None = None
    """The same for a conversation and its subagents, titles, summaries and handoffs."""
    background: Literal["started", "fetched"] | None = None
    """A call in the background has two audits. Only the second has its usage, and it may never come."""
    assumed_from: str | None = None
    """The model is in no list yet, and has the price, window and rules of this predecessor."""
    fell_back_from: str | None = None
    """The model that was asked, where the provider handed the request over to another."""
    heartbeat: bool = False
    inserts: tuple[Insert, ...] = ()
    tags: dict[str, str] = field(default_factory=dict)
    session: str | None = None
    trace_id: str | None = None
    user: str | None = None
    """The request's own field, and only with `history.store_user`."""
    via: Via = "relay"
    reply_id: str | None = None
    """The provider's."""
    omitted: tuple[Omission, ...] = ()
    """What its telemetry leaves out of the usage, so that the cost may be wrong."""

    @classmethod
    def about(cls, exchange: Exchange) -> "Audit":
        """What is known of an exchange before its bodies are read."""
        return cls(
            source=exchange.source,
            seq=exchange.seq,
            time=exchange.time,
            app=exchange.app,
            status=exchange.status,
            outcome=exchange.outcome,
            first_byte_s=exchange.first_byte_s,
            duration_s=exchange.duration_s,
            tags=of_request(exchange.request_headers, exchange.tags),
            trace_id=_trace_id(exchange.request_headers.get("traceparent", "")),
        )

    @property
    def input_tokens(self) -> int:
        return sum(section.total for section in self.sections.values())

    @property
    def run_id(self) -> str:
        """In a history of schema 1, each conversation is a run."""
        return self.run or self.conversation or self.id

    @property
    def is_usage_only(self) -> bool:
        """It was not audited, but its reply told what it cost."""
        return self.result != "ok" and self.usage is not None and self.cache is None

    @property
    def omitted_in_words(self) -> list[str]:
        return [OMISSIONS[omission] for omission in self.omitted]

    def without_text(self) -> "Audit":
        if self.cache is None or not self.cache.causes:
            return self
        causes = tuple(culprit.without_text() for culprit in self.cache.causes)
        return replace(self, cache=replace(self.cache, causes=causes))


def _trace_id(traceparent: str) -> str | None:
    match = _TRACEPARENT.match(traceparent.lower())
    return match[1] if match else None
