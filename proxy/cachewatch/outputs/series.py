"""Counters, histograms and label limits that are cheap enough to update a hundred times a request.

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

from cachewatch import text

OTHER = "other"
NONE = "none"
TOOL_ROWS_PER_LABEL_VALUE = 10
"""Room for ten apps or models that each use a full set of tools."""

Labels = tuple[str, ...]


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


class BoundedNames:
    """The first `limit` names keep a label value of their own; later ones share `other`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._admitted: dict[str, str] = {}

    def label(self, name: str | None) -> str:
        if not name:
            return NONE
        if name not in self._admitted and len(self._admitted) < self._limit:
            self._admitted[name] = text.name(name)
        return self._admitted.get(name, OTHER)


class LabelBudget:
    """Bounds combinations of names as well, since series grow with apps x models x tools."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._scopes: dict[tuple[str, str | None], Labels] = {}
        self._apps: set[str] = set()
        self._tool_rows: dict[tuple[Labels, str, str | None], Labels] = {}
        self._tools = BoundedNames(limit)
        self._servers = BoundedNames(limit)

    def scope(self, app: str, model: str | None) -> Labels:
        """The `app` and `model` labels. Past the limit a known app keeps its name, so that alerts still give it."""
        if known := self._scopes.get((app, model)):
            return known
        if len(self._scopes) >= self._limit:
            return (text.name(app) if app in self._apps else OTHER, OTHER)
        self._apps.add(app)
        return self._scopes.setdefault((app, model), (text.name(app), text.name(model) or NONE))

    def tool(self, scope: Labels, tool: str, server: str | None) -> Labels:
        """The `app`, `model`, `tool` and `server` labels."""
        if known := self._tool_rows.get((scope, tool, server)):
            return known
        tool_label, server_label = self._tools.label(tool), self._servers.label(server)
        # Names that were folded into `other` share one row, so that they cannot use up the budget.
        key = (scope, OTHER if tool_label == OTHER else tool, OTHER if server_label == OTHER else server)
        if key not in self._tool_rows and len(self._tool_rows) >= self._limit * TOOL_ROWS_PER_LABEL_VALUE:
            return (*scope, OTHER, OTHER)
        return self._tool_rows.setdefault(key, (*scope, tool_label, server_label))
