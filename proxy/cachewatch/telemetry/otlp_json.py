"""OTLP's JSON encoding, as records. Protobuf's own JSON parser would misread its hexadecimal ids as base64."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from cachewatch.apis.jsonish import MAX_DEPTH, Object, as_object, as_text, count, dig
from cachewatch.errors import OverLimit, Unparsed
from cachewatch.telemetry.record import STATUS_ERROR, TelemetryRecord, as_log, seconds, with_events

SIGNALS = ("resourceSpans", "resourceLogs", "resourceMetrics")

_INTEGER = re.compile(r"-?[0-9]{1,20}")
_MAX_ID_CHARS = 32


def records(request: Any) -> Iterator[TelemetryRecord]:
    if not isinstance(request, dict):
        raise Unparsed("an OTLP request must be a JSON object")
    for resource, scope, span in _entries(request, "resourceSpans", "scopeSpans", "spans"):
        yield from _span_and_events(span, resource, scope)
    for resource, scope, entry in _entries(request, "resourceLogs", "scopeLogs", "logRecords"):
        yield as_log(_event(entry, entry, resource, scope), as_text(entry.get("eventName")), partial(_body, entry))
    _objects(request, "resourceMetrics")


def _entries(request: Object, resources: str, scopes: str, entries: str) -> Iterator[tuple[Object, Object, Object]]:
    for of_resource in _objects(request, resources):
        resource = _attributes(of_resource.get("resource"))
        for of_scope in _objects(of_resource, scopes):
            for entry in _objects(of_scope, entries):
                yield resource, as_object(of_scope.get("scope")), entry


def _span_and_events(span: Object, resource: Object, scope: Object) -> list[TelemetryRecord]:
    record = TelemetryRecord(
        attributes=_attributes(span),
        resource=resource,
        scope=as_text(scope.get("name")),
        scope_version=as_text(scope.get("version")),
        trace_id=_id(span, "traceId"),
        span_id=_id(span, "spanId"),
        parent_id=_id(span, "parentSpanId"),
        start=_time(span, "startTimeUnixNano"),
        end=_time(span, "endTimeUnixNano"),
        failed=dig(span, "status", "code") in (STATUS_ERROR, "STATUS_CODE_ERROR"),
        lacks_attributes=count(span, "droppedAttributesCount") > 0,
        lacks_events=count(span, "droppedEventsCount") > 0,
    )
    return with_events(record, [_event(event, span, resource, scope) for event in _objects(span, "events")])


def _event(event: Object, with_ids: Object, resource: Object, scope: Object) -> TelemetryRecord:
    return TelemetryRecord(
        attributes=_attributes(event),
        resource=resource,
        scope=as_text(scope.get("name")),
        scope_version=as_text(scope.get("version")),
        trace_id=_id(with_ids, "traceId"),
        span_id=_id(with_ids, "spanId"),
        end=_time(event, "timeUnixNano") or _time(event, "observedTimeUnixNano"),
        is_event=True,
        name=as_text(event.get("name")),
        lacks_attributes=count(event, "droppedAttributesCount") > 0,
    )


def _body(entry: Object) -> Any:
    """One that cannot be read counts as withheld, since a refusal would cost the whole request."""
    try:
        return _value(as_object(entry.get("body")), 0)
    except (OverLimit, Unparsed):
        return None


def _objects(holder: Any, key: str) -> list[Object]:
    members = as_object(holder).get(key)
    if members is None:
        return []
    if not isinstance(members, list) or not all(isinstance(member, dict) for member in members):
        raise Unparsed(f"`{key}` must be a list of objects")
    return members


def _id(holder: Object, key: str) -> str:
    text = as_text(holder.get(key))[:_MAX_ID_CHARS].lower()
    return text if text.strip("0") else ""


def _time(holder: Object, key: str) -> float | None:
    return seconds(_integer(holder, key))


def _integer(holder: Object, key: str) -> int:
    """It may come as a string or as a number."""
    value = holder.get(key) or 0
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, int) or (isinstance(value, str) and _INTEGER.fullmatch(value)):
        return int(value)
    raise Unparsed(f"`{key}` must be an integer")


def _attributes(holder: Any, key: str = "attributes", depth: int = 0) -> Object:
    return {as_text(pair.get("key")): _value(as_object(pair.get("value")), depth) for pair in _objects(holder, key)}


def _value(value: Object, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise OverLimit(f"an attribute is nested deeper than {MAX_DEPTH} levels")
    if value.get("arrayValue") is not None:
        return [_value(element, depth + 1) for element in _objects(value["arrayValue"], "values")]
    if value.get("kvlistValue") is not None:
        return _attributes(value["kvlistValue"], "values", depth + 1)
    if value.get("intValue") is not None:
        return _integer(value, "intValue")
    scalars = (value.get(key) for key in ("stringValue", "boolValue", "doubleValue", "bytesValue"))
    return next((scalar for scalar in scalars if scalar is not None), None)
