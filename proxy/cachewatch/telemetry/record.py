"""A span or an event, whichever encoding it came in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from cachewatch.apis.jsonish import Object, as_text

NANOSECONDS = 10**9
STATUS_ERROR = 2
LAST_SECOND = 2**63 // NANOSECONDS
"""OTLP cannot state a later time."""
_CONTENT = ("gen_ai.system_instructions", "gen_ai.input.messages", "gen_ai.output.messages")


@dataclass(frozen=True, slots=True, kw_only=True)
class TelemetryRecord:
    attributes: Object
    resource: Object
    scope: str = ""
    """The library that emitted it."""
    scope_version: str = ""
    trace_id: str = ""
    span_id: str = ""
    """An event has that of the span in which it happened."""
    parent_id: str = ""
    start: float | None = None
    end: float | None = None
    is_event: bool = False
    failed: bool = False
    lacks_attributes: bool = False
    """The emitter dropped some, at its limit."""
    name: str = ""
    """Of an event."""
    is_log: bool = False
    """An event that came apart from its span."""
    body: Any = None
    """Of a log record, if it is an event of the GenAI conventions."""
    events: tuple["TelemetryRecord", ...] = ()
    lacks_events: bool = False

    def first(self, *keys: str) -> Any:
        """The value of the first of these attributes that it has."""
        values = (self.attributes.get(key) for key in keys)
        return next((value for value in values if value is not None and value != ""), None)

    def under(self, prefix: str) -> Object:
        """The attributes that start with the prefix, without it."""
        return {key.removeprefix(prefix): value for key, value in self.attributes.items() if key.startswith(prefix)}


def with_events(span: TelemetryRecord, events: list[TelemetryRecord]) -> list[TelemetryRecord]:
    """Some emitters spread a span's content over its events. An event that names an operation stands for itself."""
    pieces = [event.attributes for event in events if not event.first("gen_ai.operation.name")]
    content = {key: piece[key] for piece in pieces for key in _CONTENT if key in piece}
    return [replace(span, attributes=content | span.attributes, events=tuple(events)) if events else span, *events]


def as_log(event: TelemetryRecord, name: str, read_body: Callable[[], Any]) -> TelemetryRecord:
    """Older SDKs have the name as an attribute. The bodies of an app's own logs are not worth decoding."""
    name = name or as_text(event.first("event.name"))
    return replace(event, name=name, is_log=True, body=read_body() if name.startswith("gen_ai.") else None)


def seconds(nanoseconds: int) -> float | None:
    """Zero stands for a time that is not known."""
    return nanoseconds / NANOSECONDS if 0 < nanoseconds < LAST_SECOND * NANOSECONDS else None
