"""What the spans of tools show about calls that say nothing of tools themselves."""

from dataclasses import dataclass

from cachewatch.lru import Lru
from cachewatch.telemetry.account import Origin
from cachewatch.telemetry.emitters import OPENINFERENCE_AGENTS
from cachewatch.telemetry.record import TelemetryRecord

REMEMBERED_PARENTS = 20_000


@dataclass(slots=True)
class _Runs:
    """From the first start to the last end of the tools under one span."""

    start: float
    end: float


class ToolRuns:
    def __init__(self) -> None:
        self._by_parent: Lru[tuple[str, str], _Runs] = Lru(REMEMBERED_PARENTS)

    def note(self, span: TelemetryRecord) -> None:
        if not _is_tool(span):
            return
        start, end = span.start or 0, span.end or 0
        runs = self._by_parent.setdefault((span.trace_id, span.parent_id), _Runs(start, end))
        runs.start, runs.end = min(runs.start, start), max(runs.end, end)

    def ran_within(self, call: Origin) -> bool:
        return self._by_parent.get((call.trace_id, call.span_id)) is not None

    def ran_after(self, call: Origin, until: float) -> bool:
        """Whether tools ran beside the call in its turn of the Agents SDK, and had ended by then."""
        runs = self._by_parent.get((call.trace_id, call.parent_id))
        return runs is not None and (call.end or 0) <= runs.start and runs.end <= until


def is_told_by_tools(call: Origin) -> bool:
    """OpenAI's Agents SDK runs a tool only when the model asks. An app may run one between two unrelated calls."""
    return call.emitter == OPENINFERENCE_AGENTS and bool(call.parent_id)


def _is_tool(span: TelemetryRecord) -> bool:
    if span.scope == OPENINFERENCE_AGENTS:
        # A handoff has the kind of a tool, but no such name.
        return span.first("tool.name") is not None
    return bool(span.first("gen_ai.operation.name") == "execute_tool")
