"""What the spans of tools show about calls that say nothing of tools themselves."""

from dataclasses import dataclass

from cachewatch.lru import Lru
from cachewatch.telemetry.account import Origin
from cachewatch.telemetry.record import TelemetryRecord

REMEMBERED_PARENTS = 20_000


@dataclass(slots=True)
class _Parent:
    ran_tool: bool = False


class ToolRuns:
    def __init__(self) -> None:
        self._parents: Lru[tuple[str, str], _Parent] = Lru(REMEMBERED_PARENTS)

    def note(self, span: TelemetryRecord) -> None:
        if span.first("gen_ai.operation.name") == "execute_tool":
            self._parent(span.trace_id, span.parent_id).ran_tool = True

    def ran_within(self, call: Origin) -> bool:
        parent = self._parents.get((call.trace_id, call.span_id))
        return parent is not None and parent.ran_tool

    def _parent(self, trace_id: str, span_id: str) -> _Parent:
        return self._parents.setdefault((trace_id, span_id), _Parent())
