"""The list of remedies, and their ranking by net dollars."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count
from operator import is_

from msgspec.structs import replace

from cachewatch.config import WhatIf
from cachewatch.records import Audit, Record
from cachewatch.whatif import markers, mending, timing, trimming
from cachewatch.whatif.replay import Replayed, Situation, replay
from cachewatch.whatif.steps import Step, steps_of

Transform = Callable[[Situation], list[Step] | None]
"""Rewrites a conversation's requests. None means that the remedy has nothing to act on."""

PAIR = "stable_prefix_and_breakpoints"
PAIRED = ("stable_prefix", "stable_first", "breakpoints")
EDIT_HISTORY = ("trim_in_steps", "rolling_window", "clearing")
WORTH_PAIRING = 0.05
"""The pair is listed only where it saves this share more than the best of its parts, as it is twice the work."""

REMEDIES: tuple[tuple[str, str, Transform], ...] = (
    ("stable_prefix", "Keep the prefix stable", mending.stable_prefix),
    ("stable_first", "Put the stable text first", mending.stable_first),
    ("breakpoints", "Place breakpoints well", markers.place_breakpoints),
    (PAIR, "Stable prefix and breakpoints together", markers.stable_with_breakpoints),
    ("drop_unread_markers", "Drop markers whose writes are never read", markers.drop_unread),
    ("keep_history", "Keep the whole history", mending.keep_history),
    ("trim_in_steps", "Trim the history in large steps", mending.trim_in_steps),
    ("one_cache", "Stay on one model and one cache", mending.one_cache),
    ("longer_lifetime", "Use the longer cache lifetime", timing.longer_lifetime),
    ("keep_warm", "Keep the cache warm with pings", timing.keep_warm),
    ("stagger", "Start parallel requests after the first reply", timing.stagger),
    ("drop_unused_tools", "Drop tools that were never called", trimming.drop_unused_tools),
    ("cap_outputs", "Cap tool outputs at {cap_output_tokens:,} tokens", trimming.cap_outputs),
    ("rolling_window", "Keep only the last {rolling_rounds:,} rounds", trimming.rolling_window),
    ("compaction", "Compact at {compact_at_tokens:,} tokens", trimming.compaction),
    ("clearing", "Clear old tool results at {clear_at_tokens:,} tokens", trimming.clearing),
)
ASSUMPTIONS = (
    "Input cost only, replayed from block sizes and times under the provider's caching rules.",
    "The agent makes the same calls at the same times. Whether it could still do its task is not known.",
    "Each remedy stands alone and is net of the cache breaks that it causes, so savings do not add up.",
    "Unexplained misses are left out, and each request keeps the prices that it was billed at.",
    "A compaction pays for its summary call and writes {summary_tokens:,} tokens; "
    "clearing keeps the last {clear_keep_results:,} results.",
    "A month is {runs_per_month:,} runs like those that the remedy changes.",
)


class Remedy(Record, frozen=True):
    name: str
    title: str
    cost_usd: float
    saved_usd: float
    """Against the replay with no remedy. Negative when the remedy loses money."""
    monthly_usd: float
    peak_tokens: int
    runs: int = 1
    """That it changes. The monthly figure is the saving per such run."""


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
    runs: int = 1


def compare(
    audits: Sequence[Audit], settings: WhatIf, lent_pieces: int = 0, called_tools: Collection[str] = ()
) -> WhatIfReport | None:
    """For the audits of one conversation, in order. None without prices, or without any usage to stand on.

    `lent_pieces` is the longest prefix that other conversations read of what this one wrote.
    `called_tools` were needed by other conversations, so they cannot be dropped.
    """
    steps = steps_of(audits)
    billed = [step.audit for step in steps if step.rates]
    if not billed:
        return None
    situation = Situation(steps, settings, replay(steps), lent_pieces, called_tools)
    values, baseline = settings.model_dump(), situation.baseline
    remedies = []
    for name, title, transform in REMEDIES:
        changed = transform(situation)
        if changed is not None:
            is_unchanged = len(changed) == len(steps) and all(map(is_, changed, steps))
            outcome = baseline if is_unchanged else replay(changed)
            remedies.append(_remedy(name, title.format_map(values), outcome, baseline, settings))
    window = billed[-1].window
    return WhatIfReport(
        conversations=1,
        rounds=len(billed),
        billed_usd=round(sum(audit.input_usd or 0.0 for audit in billed), 8),
        baseline_usd=round(baseline.usd, 8),
        baseline_peak_tokens=baseline.peak_tokens,
        window_tokens=window.size_tokens if window else None,
        runs_per_month=settings.runs_per_month,
        assumptions=tuple(assumption.format_map(values) for assumption in ASSUMPTIONS),
        remedies=_ranked(remedies),
    )


def _remedy(name: str, title: str, outcome: Replayed, baseline: Replayed, settings: WhatIf) -> Remedy:
    saved = round(baseline.usd - outcome.usd, 8) + 0.0  # Adding zero turns -0.0 into 0.0.
    monthly = round(saved * settings.runs_per_month, 6)
    return Remedy(name, title, round(outcome.usd, 8), saved, monthly, outcome.peak_tokens, runs=1 if saved else 0)


def combine(reports: Iterable[WhatIfReport | None], runs: Iterable[str] | None = None) -> WhatIfReport | None:
    """Sums conversations. Where a remedy does not apply, it saves nothing.

    `runs` has the run of each report. Without it, each is a run of its own.
    """
    names = map(str, count()) if runs is None else runs
    run_parts = [(run, report) for report, run in zip(reports, names, strict=False) if report]
    parts = [part for _, part in run_parts]
    if not parts:
        return None
    conversations = sum(part.conversations for part in parts)
    baseline = round(sum(part.baseline_usd for part in parts), 8)
    remedies = []
    for name, title in {remedy.name: remedy.title for part in parts for remedy in part.remedies}.items():
        effects = [_effect(part, name) for part in parts]
        saved = round(sum(usd for usd, _ in effects), 8)
        changed_runs = len({run for (run, _), (usd, _) in zip(run_parts, effects, strict=True) if usd})
        monthly = round(saved / max(1, changed_runs) * parts[0].runs_per_month, 6)
        peak_tokens = max(peak for _, peak in effects)
        remedies.append(Remedy(name, title, round(baseline - saved, 8), saved, monthly, peak_tokens, changed_runs))
    return replace(
        max(parts, key=lambda part: part.baseline_peak_tokens),
        conversations=conversations,
        runs=len({run for run, _ in run_parts}),
        rounds=sum(part.rounds for part in parts),
        billed_usd=round(sum(part.billed_usd for part in parts), 8),
        baseline_usd=baseline,
        remedies=_ranked(remedies),
    )


def _effect(report: WhatIfReport, name: str) -> tuple[float, int]:
    """(saved, peak). Where the pair is not listed, the best of its parts stands for it."""
    effects = {remedy.name: (remedy.saved_usd, remedy.peak_tokens) for remedy in report.remedies}
    if name in effects:
        return effects[name]
    nothing = (0.0, report.baseline_peak_tokens)
    if name == PAIR:
        return max(effects.get(part, nothing) for part in PAIRED)
    return nothing


def _ranked(remedies: list[Remedy]) -> tuple[Remedy, ...]:
    alone = max([0.0, *(remedy.saved_usd for remedy in remedies if remedy.name in PAIRED)])
    listed = [remedy for remedy in remedies if remedy.name != PAIR or remedy.saved_usd > alone * (1 + WORTH_PAIRING)]
    return tuple(sorted(listed, key=lambda remedy: -remedy.saved_usd))
