"""The list of remedies, and their ranking by net dollars."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from cachewatch.config import WhatIf
from cachewatch.records import Audit, Piece, Record, Trace
from cachewatch.whatif import transforms
from cachewatch.whatif.replay import Step, replay
from cachewatch.whatif.shapes import rebuild
from cachewatch.whatif.transforms import Transform

PAIR = "stable_prefix_and_breakpoints"
PAIRED = ("stable_prefix", "breakpoints")

REMEDIES: tuple[tuple[str, str, Transform], ...] = (
    ("stable_prefix", "Keep the prefix stable", transforms.stable_prefix),
    ("breakpoints", "Place breakpoints well", transforms.place_breakpoints),
    (PAIR, "Stable prefix and breakpoints together", transforms.stable_with_breakpoints),
    ("longer_lifetime", "Use the longer cache lifetime", transforms.longer_lifetime),
    ("drop_unused_tools", "Drop tools that were never called", transforms.drop_unused_tools),
    ("cap_outputs", "Cap tool outputs at {cap_output_tokens:,} tokens", transforms.cap_outputs),
    ("rolling_window", "Keep only the last {rolling_rounds:,} rounds", transforms.rolling_window),
    ("compaction", "Compact at {compact_at_tokens:,} tokens", transforms.compaction),
    ("clearing", "Clear old tool results at {clear_at_tokens:,} tokens", transforms.clearing),
)
ASSUMPTIONS = (
    "Input cost only, replayed from block sizes and times under the provider's caching rules.",
    "The agent makes the same calls at the same times. Whether it could still do its task is not known.",
    "Each remedy stands alone and is net of the cache breaks that it causes, so savings do not add up.",
    "Unexplained misses are left out, and each request keeps the price tier that it was billed in.",
    "A compaction pays for its summary call and writes {summary_tokens:,} tokens; "
    "clearing keeps the last {clear_keep_results:,} results.",
    "A month is {runs_per_month:,} runs of the average conversation.",
)


class Remedy(Record, frozen=True):
    name: str
    title: str
    cost_usd: float
    saved_usd: float
    """Against the replay with no remedy. Negative when the remedy loses money."""
    monthly_usd: float
    peak_tokens: int


class WhatIfReport(Record, frozen=True):
    conversations: int
    rounds: int
    billed_usd: float
    baseline_usd: float
    baseline_peak_tokens: int
    window_tokens: int | None
    runs_per_month: int
    assumptions: tuple[str, ...]
    remedies: tuple[Remedy, ...]


def compare(audits: Sequence[Audit], settings: WhatIf) -> WhatIfReport | None:
    """For the audits of one conversation, in order. None without prices, or without any usage to stand on."""
    steps = [
        Step(
            audit,
            trace,
            cache,
            trace.rates,
            pieces,
            [piece.tokens for piece in pieces],
            trace.breakpoints,
            trace.look_back,
            warm_tokens=cache.reusable_tokens - cache.lost_tokens,
            borrows=cache.reusable_tokens - cache.lost_tokens > _left_behind(trace, pieces) * 1.02,
        )
        for audit, pieces in rebuild(audits)
        if (trace := audit.trace) and trace.rates and (cache := audit.cache) and (audit.usage or cache.predicted)
    ]
    if not steps:
        return None
    values, baseline = settings.model_dump(), replay(steps)
    remedies = []
    for name, title, transform in REMEDIES:
        if (changed := transform(steps, settings)) is not None:
            outcome = replay(changed)
            saved = round(baseline.usd - outcome.usd, 8) + 0.0  # Adding zero turns -0.0 into 0.0.
            monthly = round(saved * settings.runs_per_month, 6)
            remedies.append(
                Remedy(name, title.format_map(values), round(outcome.usd, 8), saved, monthly, outcome.peak_tokens)
            )
    window = steps[-1].audit.window
    return WhatIfReport(
        1,
        len(steps),
        round(sum(step.audit.input_usd or 0.0 for step in steps), 8),
        round(baseline.usd, 8),
        baseline.peak_tokens,
        window.size_tokens if window else None,
        settings.runs_per_month,
        tuple(assumption.format_map(values) for assumption in ASSUMPTIONS),
        _ranked(remedies),
    )


def _left_behind(trace: Trace, pieces: list[Piece]) -> float:
    return trace.lead_tokens + sum(piece.tokens for piece in pieces[: trace.shared_pieces]) * trace.scale


def combine(reports: Iterable[WhatIfReport | None]) -> WhatIfReport | None:
    """Sums conversations. Where a remedy does not apply, it saves nothing."""
    total = None
    for report in filter(None, reports):
        total = _sum(total, report) if total else report
    return total


def _sum(one: WhatIfReport, other: WhatIfReport) -> WhatIfReport:
    conversations, baseline = one.conversations + other.conversations, round(one.baseline_usd + other.baseline_usd, 8)
    remedies = []
    for name, title in {remedy.name: remedy.title for remedy in one.remedies + other.remedies}.items():
        sides = [_effect(side, name) for side in (one, other)]
        saved = round(sum(usd for usd, _ in sides), 8)
        monthly = round(saved / conversations * one.runs_per_month, 6)
        remedies.append(Remedy(name, title, round(baseline - saved, 8), saved, monthly, max(peak for _, peak in sides)))
    return replace(
        max(one, other, key=lambda report: report.baseline_peak_tokens),
        conversations=conversations,
        rounds=one.rounds + other.rounds,
        billed_usd=round(one.billed_usd + other.billed_usd, 8),
        baseline_usd=baseline,
        remedies=_ranked(remedies),
    )


def _effect(report: WhatIfReport, name: str) -> tuple[float, int]:
    """(saved, peak). Where the pair is not listed, the better of its two remedies stands for it."""
    effects = {remedy.name: (remedy.saved_usd, remedy.peak_tokens) for remedy in report.remedies}
    nothing = (0.0, report.baseline_peak_tokens)
    return effects.get(name) or (max(effects.get(single, nothing) for single in PAIRED) if name == PAIR else nothing)


def _ranked(remedies: list[Remedy]) -> tuple[Remedy, ...]:
    """The pair is listed only where it does clearly better than either remedy alone."""
    alone = max(0.0, *(remedy.saved_usd for remedy in remedies if remedy.name in PAIRED))
    listed = (remedy for remedy in remedies if remedy.name != PAIR or remedy.saved_usd > 1.05 * alone)
    return tuple(sorted(listed, key=lambda remedy: -remedy.saved_usd))
