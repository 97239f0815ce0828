"""The part of the ballast's price that should raise no alert. A counter cannot fall, so it is counted apart.

There are two reasons. A request can only tell that a tool has not been called so far, so each run begins with all its
tools unused. And a miss bills ballast at the full price, which is a known cost if the miss is accepted.

Say a tool costs a cent a round and is first called in round 4. That call excuses the three cents before it, and for
the next hour the tool's cent is excused at once in each new run of that app and model.
"""

import math
from dataclasses import dataclass

from cachewatch.lru import Lru
from cachewatch.records import Audit, Culprit

NEEDED_FOR_S = 3600
"""A call shows its tool to be needed for this long before and after. It is the period that the alert looks at."""
MAX_TOOLS = 10_000
"""Of all apps and models together. Twenty agents with 500 tools each fit in a few megabytes."""


@dataclass(slots=True)
class _Tool:
    called_at: float = -math.inf
    waiting_since: float = -math.inf
    waiting_usd: float = 0.0
    """What it has cost as ballast, and a call would excuse."""

    def carry(self, usd: float, now: float) -> float:
        """Returns the dollars that are excused at once."""
        if now - self.called_at <= NEEDED_FOR_S:
            return usd
        if now - self.waiting_since > NEEDED_FOR_S:
            self.waiting_since, self.waiting_usd = now, 0.0
        self.waiting_usd += usd
        return 0.0

    def call(self, now: float) -> float:
        """Returns the earlier dollars that the call excuses."""
        excused = self.waiting_usd if now - self.waiting_since <= NEEDED_FOR_S else 0.0
        self.called_at, self.waiting_since, self.waiting_usd = now, -math.inf, 0.0
        return excused


class BallastExcuses:
    def __init__(self) -> None:
        self._tools: Lru[tuple[str, str | None, str], _Tool] = Lru(MAX_TOOLS)

    def observe(self, audit: Audit) -> dict[str, float]:
        """Dollars by reason. No dollar is excused twice."""
        now, needed_usd = audit.time or 0.0, 0.0
        for use in audit.tools:
            if use.new_calls or use.new_outputs:
                needed_usd += self._tool(audit, use.name).call(now)
        if audit.estimated:
            return {"tool_called": needed_usd}

        surcharges = _accepted_surcharges(audit)
        for ballast, surcharge in zip(audit.ballast_by_tool, surcharges, strict=True):
            if ballast.kind == "unused_tools" and ballast.usd:
                needed_usd += self._tool(audit, ballast.tool).carry(ballast.usd - surcharge, now)
        return {"tool_called": needed_usd, "accepted": sum(surcharges)}

    def _tool(self, audit: Audit, name: str) -> _Tool:
        key = (audit.app, audit.model, name)
        return self._tools.get(key) or self._tools.setdefault(key, _Tool())


def _accepted_surcharges(audit: Audit) -> list[float]:
    """What each entry of the ballast cost beyond a read, as far as the accepted loss accounts for it."""
    accepted = [it for it in audit.cache.causes if it.accepted and not it.deliberate] if audit.cache else []
    accepted_usd = sum(culprit.lost_usd or 0.0 for culprit in accepted)
    if accepted_usd <= 0:
        return [0.0] * len(audit.ballast_by_tool)
    read_rate = _read_rate(audit, accepted)
    beyond_a_read = [max(0.0, (it.usd or 0.0) - it.tokens * read_rate) for it in audit.ballast_by_tool]
    share = accepted_usd / max(accepted_usd, sum(beyond_a_read))
    return [usd * share for usd in beyond_a_read]


def _read_rate(audit: Audit, culprits: list[Culprit]) -> float:
    """A live audit has no rates. Its loss tells what a token costs beyond a read, and the rest of the bill is reads."""
    lost_tokens = sum(culprit.lost_tokens for culprit in culprits)
    surcharge_rate = sum(culprit.lost_usd or 0.0 for culprit in culprits) / max(1, lost_tokens)
    not_read = sum(tokens.written + tokens.uncached for tokens in audit.sections.values())
    all_read_usd = (audit.input_usd or 0.0) - not_read * surcharge_rate
    return max(0.0, all_read_usd) / max(1, audit.input_tokens)
