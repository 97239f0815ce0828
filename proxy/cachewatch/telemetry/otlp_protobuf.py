"""OTLP's binary encoding, as records."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from cachewatch.apis.jsonish import Object
from cachewatch.errors import Unparsed
from cachewatch.telemetry.record import STATUS_ERROR, TelemetryRecord, as_log, seconds, with_events

M = TypeVar("M", bound=Message)


def traces(body: bytes) -> Iterator[TelemetryRecord]:
    for of_resource in _parsed(ExportTraceServiceRequest, body).resource_spans:
        resource = _attributes(of_resource.resource.attributes)
        for of_scope in of_resource.scope_spans:
            for span in of_scope.spans:
                yield from _span_and_events(span, resource, of_scope.scope)


def logs(body: bytes) -> Iterator[TelemetryRecord]:
    for of_resource in _parsed(ExportLogsServiceRequest, body).resource_logs:
        resource = _attributes(of_resource.resource.attributes)
        for of_scope in of_resource.scope_logs:
            for entry in of_scope.log_records:
                event = TelemetryRecord(
                    attributes=_attributes(entry.attributes),
                    resource=resource,
                    scope=of_scope.scope.name,
                    scope_version=of_scope.scope.version,
                    trace_id=_id(entry.trace_id),
                    span_id=_id(entry.span_id),
                    end=seconds(entry.time_unix_nano or entry.observed_time_unix_nano),
                    is_event=True,
                    lacks_attributes=entry.dropped_attributes_count > 0,
                )
                yield as_log(event, entry.event_name, partial(_value, entry.body))


def metrics(body: bytes) -> Iterator[TelemetryRecord]:
    """They tell of no single call, so they are only checked."""
    _parsed(ExportMetricsServiceRequest, body)
    return iter(())


def of_any_signal(body: bytes) -> list[TelemetryRecord]:
    """A file does not say what it holds. Only a span has a trace's id as its first field."""
    with suppress(Unparsed):
        spans = list(traces(body))
        if any(span.trace_id for span in spans):
            return spans
    return list(logs(body))


def _parsed(kind: type[M], body: bytes) -> M:
    try:
        return kind.FromString(body)
    except DecodeError:
        raise Unparsed(f"not a valid {kind.__name__} in protobuf") from None


def _span_and_events(span: Span, resource: Object, scope: InstrumentationScope) -> list[TelemetryRecord]:
    trace_id, span_id = _id(span.trace_id), _id(span.span_id)
    record = TelemetryRecord(
        attributes=_attributes(span.attributes),
        resource=resource,
        scope=scope.name,
        scope_version=scope.version,
        trace_id=trace_id,
        span_id=span_id,
        parent_id=_id(span.parent_span_id),
        start=seconds(span.start_time_unix_nano),
        end=seconds(span.end_time_unix_nano),
        failed=span.status.code == STATUS_ERROR,
        lacks_attributes=span.dropped_attributes_count > 0,
        lacks_events=span.dropped_events_count > 0,
    )
    events = [
        TelemetryRecord(
            attributes=_attributes(event.attributes),
            resource=resource,
            scope=scope.name,
            scope_version=scope.version,
            trace_id=trace_id,
            span_id=span_id,
            end=seconds(event.time_unix_nano),
            is_event=True,
            name=event.name,
        )
        for event in span.events
    ]
    return with_events(record, events)


def _id(raw: bytes) -> str:
    """An id of zeros is none, and no id has more than 16 bytes."""
    return raw[:16].hex() if any(raw) else ""


def _attributes(pairs: Iterable[KeyValue]) -> Object:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> Any:
    """The parser has already refused deep nesting."""
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(element) for element in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind) if kind else None
