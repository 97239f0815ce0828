"""The Prometheus rules. docs/alerts.md has a section for each alert."""

from dataclasses import dataclass
from textwrap import indent

from cachewatch.vocabulary import VOLATILE_KINDS

from . import thresholds as limit
from .promql import adjusted, growth

DOCS = "docs/alerts.md"
RECENT = f"{limit.RECENT_MINUTES} minutes"
IS_VOLATILE = f'kind=~"{"|".join(sorted(VOLATILE_KINDS))}"'
BY_CAUSE = ("app", "model", "cause", "kind")
WHO = "{{ $labels.app }} on {{ $labels.model }}"


@dataclass(frozen=True)
class Total:
    """A recording rule: a counter's growth, summed over replicas and tags. It reads as its name in an expression."""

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
    ACCEPTED := Total("accepted_tokens", "cache_accepted_tokens_total"),
    VOLATILE := Total("volatile_misses", f"cache_misses_total{{{IS_VOLATILE}}}", by=BY_CAUSE),
    UNACCEPTED_VOLATILE := Total(
        "unaccepted_volatile_misses", f"cache_unaccepted_misses_total{{{IS_VOLATILE}}}", by=BY_CAUSE
    ),
    REOPENED := Total("reopened_findings", 'finding_changes_total{change="reopened"}', by=("app",)),
    LOST_USD := Total("lost_usd", "cache_lost_usd_total", minutes=60),
    ACCEPTED_USD := Total("accepted_usd", "cache_accepted_usd_total", minutes=60),
    BALLAST_USD := Total("ballast_usd", "ballast_usd_total", minutes=60),
    EXCUSED_USD := Total("excused_ballast_usd", "ballast_excused_usd_total", minutes=60),
    INPUT_USD := Total("input_usd", "input_cost_usd_total", minutes=60),
    FULL_ROUNDS := Total("full_rounds", 'window_rounds_total{state="full"}'),
    AUDITS := Total("audits", 'audits_total{result!="ignored"}', by=("instance", "result")),
)


def _day_before(total: Total) -> str:
    return f"sum_over_time({total}[1d] offset {limit.RECENT_MINUTES}m)"


# The alerts see the traffic as if the loss of accepted findings had been read from cache.
SHARE = f"{adjusted(READ, '+', ACCEPTED)} / {INPUT}"
SHARE_DAY_BEFORE = f"{adjusted(_day_before(READ), '+', _day_before(ACCEPTED))} / {_day_before(INPUT)}"
UNACCEPTED_LOST = adjusted(LOST, "-", ACCEPTED)
UNACCEPTED_LOST_USD = adjusted(LOST_USD, "-", ACCEPTED_USD)
UNACCEPTED_INPUT_USD = adjusted(INPUT_USD, "-", ACCEPTED_USD)
UNEXCUSED_BALLAST_USD = adjusted(BALLAST_USD, "-", EXCUSED_USD)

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
        f"{SHARE}\n< {SHARE_DAY_BEFORE} - {limit.SHARE_DROP}\n"
        f"and {UNACCEPTED_LOST} / {INPUT} >= {limit.SHARE_DROP_MIN_LOST}\n"
        f"and {INPUT} >= {limit.SHARE_DROP_MIN_TOKENS}",
        limit.SHARE_DROP_FOR_MINUTES,
    ),
    Alert(
        "CachewatchVolatilePrefix",
        "warning",
        f"A changing {{{{ $labels.kind }}}} keeps breaking the cached prefix of {WHO}.",
        f"In {RECENT}: {limit.VOLATILE_MISSES} misses caused by a timestamp, an id or a counter.",
        # An older proxy has only the second of these.
        f"({UNACCEPTED_VOLATILE}\n  or {VOLATILE}) >= {limit.VOLATILE_MISSES}",
    ),
    Alert(
        "CachewatchFindingReopened",
        "warning",
        "A finding of {{ $labels.app }} that was fixed is back.",
        f"In {RECENT}: a finding that was fixed has reopened.",
        f"{REOPENED} > 0",
    ),
    Alert(
        "CachewatchDollarsLost",
        "warning",
        f'Cache misses cost {WHO} ${{{{ printf "%.2f" $value }}}} in the last hour.',
        f"Misses cost more than ${limit.LOST_USD_PER_HOUR} in an hour.",
        f"{UNACCEPTED_LOST_USD} > {limit.LOST_USD_PER_HOUR}",
    ),
    Alert(
        "CachewatchBallastHigh",
        "info",
        f"Much of the input cost of {WHO} is probably ballast.",
        f"In an hour, ballast is over {limit.BALLAST_SHARE:.0%} of input cost"
        f" and over ${limit.BALLAST_MIN_USD_PER_HOUR}.",
        f"{UNEXCUSED_BALLAST_USD}\n/ {UNACCEPTED_INPUT_USD} > {limit.BALLAST_SHARE}\n"
        f"and {UNEXCUSED_BALLAST_USD} > {limit.BALLAST_MIN_USD_PER_HOUR}",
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
