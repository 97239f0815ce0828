"""The Prometheus rules. docs/alerts.md has a section for each alert."""

from dataclasses import dataclass
from textwrap import indent

from cachewatch.vocabulary import VOLATILE_KINDS

from . import thresholds as limit
from .promql import growth

DOCS = "docs/alerts.md"
RECENT = f"{limit.RECENT_MINUTES} minutes"
WHO = "{{ $labels.app }} on {{ $labels.model }}"


@dataclass(frozen=True)
class Total:
    """A recording rule: a counter's growth, summed over replicas. It reads as its name in an expression."""

    subject: str
    counter: str
    minutes: int = limit.RECENT_MINUTES
    by: tuple[str, ...] = ("app", "model")

    def __str__(self) -> str:
        return f"{'_'.join(self.by)}:cachewatch_{self.subject}:growth{self.minutes}m"

    def rule(self) -> dict[str, object]:
        each_series = indent(growth(f"cachewatch_{self.counter}", self.minutes * 60), "  ")
        return {"record": str(self), "expr": f"sum by ({', '.join(self.by)}) (\n{each_series}\n)"}


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str
    summary: str
    condition: str
    """The expression in words, for the docs."""
    expr: str
    for_minutes: int = 0

    def rule(self) -> dict[str, object]:
        return {
            "alert": self.name,
            "expr": self.expr,
            "for": f"{self.for_minutes}m",
            "labels": {"severity": self.severity},
            "annotations": {"summary": self.summary, "docs": f"{DOCS}#{self.name.lower()}"},
        }


TOTALS = (
    WARNINGS := Total("warnings", "cache_warnings_total"),
    ZERO_READS := Total("zero_reads", "cache_zero_reads_total"),
    HITS := Total("hits", 'rounds_total{verdict="hit"}'),
    INPUT := Total("input_tokens", "input_tokens_total"),
    READ := Total("read_tokens", 'input_tokens_total{state="read"}'),
    LOST := Total("lost_tokens", "cache_lost_tokens_total"),
    VOLATILE := Total(
        "volatile_misses",
        f'cache_misses_total{{kind=~"{"|".join(sorted(VOLATILE_KINDS))}"}}',
        by=("app", "model", "cause", "kind"),
    ),
    LOST_USD := Total("lost_usd", "cache_lost_usd_total", minutes=60),
    BALLAST_USD := Total("ballast_usd", "ballast_usd_total", minutes=60),
    INPUT_USD := Total("input_usd", "input_cost_usd_total", minutes=60),
    FULL_ROUNDS := Total("full_rounds", 'window_rounds_total{state="full"}'),
    AUDITS := Total("audits", 'audits_total{result!="ignored"}', by=("instance", "result")),
)


def _day_before(total: Total) -> str:
    return f"sum_over_time({total}[1d] offset {limit.RECENT_MINUTES}m)"


ALERTS = (
    Alert(
        "CachewatchCacheReadsZero",
        "critical",
        f"Cache reads stay zero for {WHO}.",
        f"In {RECENT}: a `cache_read_zero` warning, or {limit.ZERO_READS} zero reads and no hit.",
        f"{WARNINGS} > 0\nor ({ZERO_READS} >= {limit.ZERO_READS} unless {HITS} > 0)",
    ),
    Alert(
        "CachewatchCacheShareDropped",
        "warning",
        f"The share of input read from cache has dropped for {WHO}.",
        f"The share over {RECENT} is {limit.SHARE_DROP * 100:g} points under the day before, with"
        f" {limit.SHARE_DROP_MIN_LOST:.0%} of at least {limit.SHARE_DROP_MIN_TOKENS:,} input tokens lost to faults.",
        f"{READ} / {INPUT}\n  < {_day_before(READ)}\n  / {_day_before(INPUT)} - {limit.SHARE_DROP}\n"
        f"and {LOST} / {INPUT} >= {limit.SHARE_DROP_MIN_LOST}\nand {INPUT} >= {limit.SHARE_DROP_MIN_TOKENS}",
        limit.SHARE_DROP_FOR_MINUTES,
    ),
    Alert(
        "CachewatchVolatilePrefix",
        "warning",
        f"A changing {{{{ $labels.kind }}}} keeps breaking the cached prefix of {WHO}.",
        f"In {RECENT}: {limit.VOLATILE_MISSES} misses caused by a timestamp, an id or a counter.",
        f"{VOLATILE} >= {limit.VOLATILE_MISSES}",
    ),
    Alert(
        "CachewatchDollarsLost",
        "warning",
        f'Cache misses cost {WHO} ${{{{ printf "%.2f" $value }}}} in the last hour.',
        f"Misses cost more than ${limit.LOST_USD_PER_HOUR} in an hour.",
        f"{LOST_USD} > {limit.LOST_USD_PER_HOUR}",
    ),
    Alert(
        "CachewatchBallastHigh",
        "info",
        f"Much of the input cost of {WHO} is probably ballast.",
        f"In an hour, ballast is over {limit.BALLAST_SHARE:.0%} of input cost"
        f" and over ${limit.BALLAST_MIN_USD_PER_HOUR}.",
        f"{BALLAST_USD} / {INPUT_USD} > {limit.BALLAST_SHARE}\nand {BALLAST_USD} > {limit.BALLAST_MIN_USD_PER_HOUR}",
        limit.BALLAST_FOR_MINUTES,
    ),
    Alert(
        "CachewatchWindowNearlyFull",
        "warning",
        f"The context window is nearly full for {WHO}.",
        f"In {RECENT}: {limit.FULL_WINDOW_ROUNDS} rounds past the proxy's `window.full` setting.",
        f"{FULL_ROUNDS} >= {limit.FULL_WINDOW_ROUNDS}",
    ),
    Alert(
        "CachewatchAuditsLost",
        "warning",
        "{{ $labels.instance }} relays requests that it does not audit ({{ $labels.result }}).",
        f"In {RECENT}, over {limit.LOST_AUDITS_SHARE:.0%} of a replica's audits were dropped, unparsed, skipped or"
        " failed, each counted apart.",
        f'{AUDITS}{{result!="ok"}}\n  / on (instance) group_left () sum by (instance) ({AUDITS})'
        f" > {limit.LOST_AUDITS_SHARE}",
    ),
    Alert(
        "CachewatchProxyDown",
        "critical",
        'Prometheus cannot reach {{ or $labels.instance "any cachewatch proxy" }}.',
        "A replica does not answer scrapes, or the job `cachewatch` has no target.",
        'up{job="cachewatch"} == 0 or absent(up{job="cachewatch"})',
        limit.DOWN_FOR_MINUTES,
    ),
)


def rules() -> dict[str, object]:
    """One group, because its rules run in order: each alert sees this evaluation's totals."""
    return {"groups": [{"name": "cachewatch", "rules": [t.rule() for t in TOTALS] + [a.rule() for a in ALERTS]}]}
