"""The running totals of one finding, one tool and one piece of ballast. Stored by position, like the counters."""

from operator import itemgetter
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec import field

from cachewatch.records import Audit, Culprit, Record, ToolBallast, ToolUse
from cachewatch.summary.counters import Cost, Distinct, Sizes, add_counts
from cachewatch.vocabulary import BallastKind, Cause, Kind

T = TypeVar("T", str, int)

Nature = Literal["loss", "deliberate", "note"]
"""Only a `loss` is money lost. A compaction is `deliberate`; a prompt too short to cache is a `note`."""

CandidateKind = Literal[BallastKind, "polling", "heartbeats", "large_inserts"]

MAX_EXACT_CONVERSATIONS = 256
MAX_EXACT_RUNS = 1024
"""Past this, a monthly figure rests on a count that is about 4% off."""
MAX_MODELS = 8
MAX_DIAGNOSES = 4
MAX_ROUNDS = 100
MAX_SIGHTINGS = 10


def is_later(time: float | None, than: float | None) -> bool:
    """Without times, the order of arrival decides."""
    return time is None or than is None or time >= than


def earliest(a: float | None, b: float | None) -> float | None:
    return b if a is None else a if b is None else min(a, b)


def latest(a: float | None, b: float | None) -> float | None:
    return b if a is None else a if b is None else max(a, b)


def _keep_lowest(kept: set[T], more: set[T], limit: int) -> None:
    kept |= more
    if len(kept) > limit:
        kept.difference_update(sorted(kept)[limit:])


class Sighting(Record, frozen=True):
    request: str
    source: str
    seq: int
    conversation: str | None = None
    round: int | None = None


class FindingRow(msgspec.Struct, array_like=True, gc=False):
    cost: Cost = field(default_factory=Cost)
    conversations: Distinct = field(default_factory=Distinct)
    first_seen: float | None = None
    last_seen: float | None = None
    example: Culprit | None = None
    """The latest occurrence, without its text."""
    sighting: Sighting | None = None
    models: set[str] = set()
    diagnoses: set[str] = set()
    rounds: set[int] = set()
    """The lowest numbers of the rounds that showed it."""
    recent: list[tuple[float, Sighting]] = []
    """The latest, with their times, oldest first."""
    causes: dict[tuple[Cause, Kind | None], int] = {}
    """Requests by each culprit of its event."""
    runs: Distinct = field(default_factory=Distinct)

    def add(self, audit: Audit, culprits: list[Culprit], tokens: int, usd: float | None) -> None:
        """`culprits` are this finding's in one request. The first speaks for them."""
        culprit = culprits[0]
        sighting = Sighting(audit.id, audit.source, audit.seq, audit.conversation, audit.round)
        self.cost.add(tokens, usd)
        self.conversations.add(audit.conversation or audit.id, MAX_EXACT_CONVERSATIONS)
        self.runs.add(audit.run_id, MAX_EXACT_CONVERSATIONS)
        diagnosis = audit.cache and audit.cache.provider_diagnosis
        self.merge(
            FindingRow(
                first_seen=audit.time,
                last_seen=audit.time,
                example=culprit.without_text(),
                sighting=sighting,
                rounds={audit.round or 1},
                recent=[(audit.time or 0, sighting)],
                causes={(each.cause, each.kind): 1 for each in culprits},
                models={audit.model or ""},
                diagnoses={diagnosis.reason} if diagnosis else set(),
            )
        )

    def merge(self, other: "FindingRow") -> None:
        self.cost.merge(other.cost)
        self.conversations.merge(other.conversations, MAX_EXACT_CONVERSATIONS)
        self.runs.merge(other.runs, MAX_EXACT_CONVERSATIONS)
        if is_later(other.last_seen, self.last_seen):
            self.example, self.sighting = other.example, other.sighting
        self.first_seen = earliest(self.first_seen, other.first_seen)
        self.last_seen = latest(self.last_seen, other.last_seen)
        _keep_lowest(self.models, other.models, MAX_MODELS)
        _keep_lowest(self.diagnoses, other.diagnoses, MAX_DIAGNOSES)
        _keep_lowest(self.rounds, other.rounds, MAX_ROUNDS)
        self.recent = sorted(self.recent + other.recent, key=itemgetter(0))[-MAX_SIGHTINGS:]
        add_counts(self.causes, other.causes)

    @property
    def weight(self) -> tuple[float, int]:
        return self.cost.weight


class ToolRow(msgspec.Struct, array_like=True, gc=False):
    cost: Cost = field(default_factory=Cost)
    """Definition and results, each time they were sent."""
    definitions: int = 0
    """Requests that defined the tool."""
    definition_tokens: int = 0
    calls: int = 0
    outputs: Sizes = field(default_factory=Sizes)

    def add(self, use: ToolUse) -> None:
        self.cost.add(use.definition_tokens + use.result_tokens, use.usd)
        if use.definition_tokens:
            self.definitions += 1
            self.definition_tokens += use.definition_tokens
        self.calls += use.new_calls
        for size in use.new_outputs:
            self.outputs.add(size)

    def merge(self, other: "ToolRow") -> None:
        self.cost.merge(other.cost)
        self.definitions += other.definitions
        self.definition_tokens += other.definition_tokens
        self.calls += other.calls
        if other.outputs.buckets:
            self.outputs.merge(other.outputs)

    @property
    def weight(self) -> tuple[float, int]:
        return self.cost.weight


class BallastRow(msgspec.Struct, array_like=True, gc=False):
    cost: Cost = field(default_factory=Cost)
    rounds_carried: int = 0
    """The longest that any one conversation carried it."""

    def add(self, ballast: ToolBallast) -> None:
        self.cost.add(ballast.tokens, ballast.usd)
        if ballast.rounds_carried > self.rounds_carried:
            self.rounds_carried = ballast.rounds_carried

    def merge(self, other: "BallastRow") -> None:
        self.cost.merge(other.cost)
        self.rounds_carried = max(self.rounds_carried, other.rounds_carried)

    @property
    def weight(self) -> tuple[float, int]:
        return self.cost.weight


class Sender(NamedTuple):
    """Who has a kind of candidate. The fix is in this client's terms, and suits this model."""

    kind: CandidateKind
    client: str = ""
    api: str = ""
    model: str = ""
    names: tuple[str, ...] = ()
    """The tools or the inserts of its requests. Only a summary can tell whether any of them is a candidate."""


class SenderRow(msgspec.Struct, array_like=True, gc=False):
    cost: Cost = field(default_factory=Cost)
    runs: Distinct = field(default_factory=Distinct)

    def add(self, run: str, tokens: int, usd: float | None) -> None:
        self.cost.add(tokens, usd)
        self.runs.add(run, MAX_EXACT_RUNS)

    def merge(self, other: "SenderRow") -> None:
        self.cost.merge(other.cost)
        self.runs.merge(other.runs, MAX_EXACT_RUNS)

    @property
    def weight(self) -> tuple[float, int]:
        return self.cost.weight
