"""Counters and histograms that are cheap enough to update a hundred times a request.

prometheus_client takes a lock and validates labels on each update. These are plain dictionaries, written by one
thread and copied by whichever thread renders them; the library does the rendering.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from cachewatch.outputs.labels import Labels


class Counters(Collector):
    """A counter for each combination of labels."""

    def __init__(self, name: str, meaning: str, labels: Labels) -> None:
        self.name, self.meaning, self.labels = name, meaning, labels
        self._values: defaultdict[Labels, float] = defaultdict(float)

    def add(self, labels: Labels, amount: float | None = 1) -> None:
        """None, an unknown price, makes no series: absent is not the same as free. A counter never falls."""
        if amount is not None and amount >= 0:
            self._values[labels] += amount

    def collect(self) -> Iterable[Metric]:
        family = CounterMetricFamily(self.name, self.meaning, labels=self.labels)
        for labels, value in self._values.copy().items():
            family.add_metric(labels, value)
        yield family


class Distribution(Collector):
    """A histogram for each combination of labels."""

    def __init__(self, name: str, meaning: str, labels: Labels, bounds: Sequence[float]) -> None:
        self.name, self.meaning, self.labels, self._bounds = name, meaning, labels, bounds
        # A row is the count of each bucket, the count above the last bound, and the sum.
        self._rows: defaultdict[Labels, list[float]] = defaultdict(lambda: [0.0] * (len(bounds) + 2))

    def add(self, labels: Labels, value: float | None) -> None:
        if value is not None and value >= 0:
            row = self._rows[labels]
            row[bisect_left(self._bounds, value)] += 1
            row[-1] += value

    def collect(self) -> Iterable[Metric]:
        family = HistogramMetricFamily(self.name, self.meaning, labels=self.labels)
        bounds = [*map(floatToGoString, self._bounds), "+Inf"]
        for labels, row in self._rows.copy().items():
            *counts, total = row
            family.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
        yield family
