"""The geometry of the chart of spend and loss over time. Across is in percent and down in pixels."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple

from cachewatch.history.timeline import Step, Timeline
from cachewatch.web.charts import MIN_SLOTS, grid_step

HEIGHT = 110
MAX_LABELS = 4
LEAST_PIXELS = 1.5
"""An amount that is not zero stays in sight beside a large one."""
_SMALLEST_USD = 0.0001


class Bar(NamedTuple):
    step: Step
    end: datetime
    x: float
    spend: float
    lost: float
    """Both are heights. The loss is a part of the spend."""
    label: int | None
    """Which of the axis's labels it carries, counted from 0."""


class TimeChart(NamedTuple):
    bars: list[Bar]
    slot: float
    height: int
    grid: list[tuple[float, str]]


def over_time(timeline: Timeline) -> TimeChart:
    largest_usd = max(step.spend.usd or 0 for step in timeline.steps)
    line_usd = grid_step(largest_usd / _SMALLEST_USD) * _SMALLEST_USD
    lines = max(math.ceil(largest_usd / line_usd), 1)
    places = 0 if line_usd >= 1 else max(2, -math.floor(math.log10(line_usd)))
    grid = [(round(HEIGHT - HEIGHT * at / lines, 1), f"${at * line_usd:,.{places}f}") for at in range(lines + 1)]

    def height(usd: float | None) -> float:
        return round(max(usd / (line_usd * lines) * HEIGHT, LEAST_PIXELS), 2) if usd else 0

    slots = max(len(timeline.steps), MIN_SLOTS)
    every = math.ceil(slots / MAX_LABELS)
    bars = []
    for index, step in enumerate(timeline.steps):
        end = step.start + timedelta(seconds=timeline.step_s)
        label = index // every if index % every == 0 and index + every // 2 < slots else None
        x = round(100 * index / slots, 3)
        bars.append(Bar(step, end, x, height(step.spend.usd), height(step.lost.usd), label))
    return TimeChart(bars, 100 / slots, HEIGHT, grid)
