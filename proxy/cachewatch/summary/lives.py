"""The life of a finding: it opens, is fixed, and may reopen.

A finding is fixed by evidence, never by time. A *chance* is a request that could have shown it: one of the same agent,
with something to reuse, at a round or after a pause like those that did. Each chance that does not show it is *clean*.

Say a clock showed in rounds 2 to 12. Once it is gone, rounds 2 to 11 of the next run make ten clean chances, and it is
fixed. A fault that skipped up to 20 chances between two sightings needs 60: what shows once in N is missed 3N times in
a row in only one case of twenty.

That reasoning needs a fault that comes again and again. A *one-off*, such as one switch of the model or one upgrade of
the client, stays away whether or not anything was done about it. So it is never fixed.
"""

import math
from typing import NamedTuple

import msgspec
from msgspec import field

from cachewatch.records import AgentSample, Audit, Culprit, FindingNews
from cachewatch.summary.counters import Cost, Distinct
from cachewatch.summary.figures import moment, when
from cachewatch.summary.rows import MAX_EXACT_RUNS, earliest, latest
from cachewatch.text import dollars, plural
from cachewatch.vocabulary import VOLATILE_KINDS, Cause, Kind

CLEAN_ROUNDS = 10
CLEAN_OCCASIONS = 3
"""For a finding that has only one chance in a conversation, or one in a pause."""
CONFIDENCE_FACTOR = 3
THERE_AND_BACK = 2
"""The sightings of one change that is undone again."""
MAX_COUNTED = 1000
"""Clean chances of a fixed finding or a one-off. After that its row is left alone."""
MAX_AGENTS = 8
MAX_CONVERSATIONS = 32

_OF_A_MODEL = ("no_breakpoint", "breakpoint_misplaced", "below_minimum", "expired", "concurrent")
"""Markers, minimums and lifetimes are set for each model, so another model's traffic says nothing of them."""
_STANDING = ("no_breakpoint", "below_minimum", "expired")
"""These are states and not events. While one lasts, every chance shows it, so even one sighting can be disproved."""


class Chance(NamedTuple):
    """What a request has to say about the findings that it does not show."""

    api: str
    model: str
    agent: AgentSample
    round: int
    idle_s: float | None
    is_judged: bool
    """Its cache use is known. Otherwise only a change of the prompt would have shown."""

    @classmethod
    def of(cls, audit: Audit) -> "Chance | None":
        """None if it had nothing to reuse."""
        cache, trace = audit.cache, audit.trace
        if cache is None or audit.forgotten:
            return None
        is_judged = cache.verdict in ("hit", "miss")
        if not is_judged and not (cache.verdict == "unknown" and cache.ideal_tokens):
            return None
        agent, idle_s = (trace.agent, trace.idle_s) if trace else (AgentSample(), None)
        return cls(audit.api or "", audit.model or "", agent, audit.round or 1, idle_s, is_judged)


class Life(msgspec.Struct, omit_defaults=True):
    id: str
    app: str
    title: str
    cause: Cause
    kind: Kind | None
    api: str
    """Empty for a finding of history schema 1. Its id is of another make, so its cause and kind stand for it."""
    is_fixed: bool = False
    lost: Cost = field(default_factory=Cost)
    runs: Distinct = field(default_factory=Distinct)
    last_seen: float | None = None
    sightings: int = 0
    agents: list[AgentSample] = []
    models: list[str] = []
    conversations: list[str] = []
    """The latest that showed it."""
    recurs: bool = False
    """It has shown twice in one conversation."""
    first_round: int | None = None
    least_pause_s: float | None = None
    clean: int = 0
    longest_clean: int = 0
    """Between two sightings, while it was open."""
    reopened: int = 0
    has_successor: bool = False
    """It is of history schema 1, and goes on under a new id."""
    clean_until: float | None = None
    """The time of the latest clean chance."""

    def __post_init__(self) -> None:
        # A history may hold one-offs that an earlier release called fixed.
        self.is_fixed = self.is_fixed and not self.is_one_off

    def see(self, audit: Audit, culprits: list[Culprit], is_loss: bool) -> None:
        if self.is_fixed:
            self.is_fixed, self.reopened = False, self.reopened + 1
        else:
            self.longest_clean = max(self.longest_clean, self.clean)
        self.clean, self.sightings = 0, self.sightings + 1
        self.last_seen = latest(self.last_seen, audit.time)
        if is_loss:
            prices = [culprit.lost_usd for culprit in culprits if culprit.lost_usd is not None]
            self.lost.add(sum(culprit.lost_tokens for culprit in culprits), sum(prices) if prices else None)
            self.runs.add(audit.run_id, MAX_EXACT_RUNS)
        self._note_occasion(audit, culprits[0])

    def _note_occasion(self, audit: Audit, culprit: Culprit) -> None:
        conversation, number = audit.conversation or audit.id, audit.round or 1
        self.recurs |= conversation in self.conversations
        if conversation not in self.conversations:
            self.conversations = [*self.conversations[1 - MAX_CONVERSATIONS :], conversation]
        self.first_round = min(self.first_round or number, number)
        if self.cause == "expired":
            self.least_pause_s = earliest(self.least_pause_s, audit.trace.idle_s if audit.trace else culprit.gap_s)
        if audit.trace and not any(agent.is_like(audit.trace.agent) for agent in self.agents):
            self.agents = [*self.agents[1 - MAX_AGENTS :], audit.trace.agent]
        if audit.model and audit.model not in self.models:
            self.models = [*self.models[1 - MAX_AGENTS :], audit.model]

    def could_show(self, chance: Chance) -> bool:
        if self.api not in ("", chance.api) or (self.lost.count and not chance.is_judged):
            return False
        if self.agents and not any(agent.is_like(chance.agent) for agent in self.agents):
            return False
        if self.cause in _OF_A_MODEL and self.models and chance.model not in self.models:
            return False
        if self.cause == "expired":
            return (chance.idle_s or 0) >= (self.least_pause_s or math.inf)
        first_round = self.first_round or 1
        return chance.round >= first_round if self.recurs else chance.round == first_round

    def miss(self, chances: int) -> None:
        """That many did not show it."""
        self.clean += chances
        self.is_fixed = self.is_fixed or (self.clean >= self.needed and not self.is_one_off)

    @property
    def is_one_off(self) -> bool:
        if self.cause in _STANDING:
            return False
        # Of a finding of history schema 1, only the totals are known.
        conversations, sightings = max(len(self.conversations), self.runs.count), max(self.sightings, self.lost.count)
        # A clock, an id or a counter does not go back, so its second change is one of its own.
        of_one_event = 1 if self.kind in VOLATILE_KINDS else THERE_AND_BACK
        return conversations <= 1 and sightings <= of_one_event

    @property
    def needed(self) -> int:
        """Clean chances in a row."""
        least = CLEAN_ROUNDS if self.recurs and self.cause != "expired" else CLEAN_OCCASIONS
        skipped = max(self.longest_clean, (self.first_round or 0) - 2 if self.recurs else 0)
        # Only a finding that took every chance is known to come often.
        if skipped or self.sightings == 1:
            least = CONFIDENCE_FACTOR * max(least, skipped)
        # A finding that keeps coming back was rare and not fixed, so each return after the first doubles the proof.
        return least << max(0, self.reopened - 1)

    @property
    def is_watched(self) -> bool:
        return self.clean < MAX_COUNTED or not (self.is_fixed or self.is_one_off)

    @property
    def is_mending(self) -> bool:
        """It is open, but has stayed away for longer than ever."""
        return not self.is_fixed and not self.is_one_off and self.clean > self.longest_clean

    @property
    def is_news(self) -> bool:
        """A note has cost nothing."""
        return self.lost.count > 0 and not self.has_successor

    @property
    def saved_usd_per_run(self) -> float | None:
        return round(self.lost.usd / self.runs.count, 8) if self.lost.usd and self.runs.count else None

    @property
    def story(self) -> str:
        """Empty for a finding that is simply open."""
        unseen = f"Not seen in {plural(self.clean, 'request')}{'' if self.is_watched else ' or more'}"
        since = f" since {when(moment(self.last_seen))}" if self.last_seen else ""
        if self.is_fixed:
            saved = self.saved_usd_per_run
            return f"{unseen}{since}; saves {dollars(saved)} a run." if saved else f"{unseen}{since}."
        if self.is_one_off:
            return f"{unseen}{since}. It may have been a one-off, so that shows no fix." if self.clean else ""
        back = "It came back after it was fixed. " if self.reopened else ""
        progress = f"{unseen} that could have shown it; {self.needed:,} make it fixed."
        return (back + (progress if self.is_mending else "")).strip()

    def as_news(self) -> FindingNews:
        return FindingNews(self.id, self.app, "fixed" if self.is_fixed else "open", self.title, self.story)
