"""Where findings stand today, whatever period a summary covers: open, fixed or accepted."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from cachewatch.summary.findings import Finding
from cachewatch.summary.lives import Life


@dataclass(frozen=True, slots=True)
class Standings:
    lives: Mapping[str, Life] = field(default_factory=dict)
    accepted: Mapping[str, str] = field(default_factory=dict)
    """The reason, by the id of the finding."""

    def applied_to(self, finding: Finding) -> Finding:
        life = self.lives.get(finding.id) if finding.nature != "deliberate" else None
        if life and life.is_fixed:
            saved_usd = life.saved_usd_per_run
            return replace(finding, state="fixed", state_detail=life.story, saved_usd_per_run=saved_usd)
        if finding.id in self.accepted:
            return replace(finding, state="accepted", state_detail=self.accepted[finding.id])
        return replace(finding, state_detail=life.story, reopened=life.reopened) if life else finding
