"""The body of one post, as records or payloads. All of it is decoded before any of it is taken."""

import json
from typing import Any, NamedTuple

from cachewatch.errors import OverLimit, Unparsed
from cachewatch.telemetry import otlp_json, otlp_protobuf
from cachewatch.telemetry.intake import Payload
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.wire.coding import decode

LITELLM = "/litellm"
OTLP = {"/v1/traces": otlp_protobuf.traces, "/v1/logs": otlp_protobuf.logs, "/v1/metrics": otlp_protobuf.metrics}
PROTOBUF = "application/x-protobuf"
JSON = "application/json"


class Post(NamedTuple):
    path: str
    content_type: str
    content_encoding: str = ""


def entries_in(post: Post, body: bytes, limit_bytes: int) -> list[TelemetryRecord | Payload]:
    try:
        body = decode(body, post.content_encoding, limit_bytes)
    except OverLimit:
        raise OverLimit(too_large(limit_bytes)) from None
    if post.path == LITELLM:
        return list(map(Payload, _payloads(body)))
    if post.content_type == PROTOBUF:
        return list(OTLP[post.path](body))
    return list(otlp_json.records(_json(body))) if body else []


def too_large(limit_bytes: int) -> str:
    return f"the body is larger than {limit_bytes:,} bytes; send smaller batches, or raise ingest.body_bytes"


def _payloads(body: bytes) -> list[Any]:
    """LiteLLM posts an array, one payload, or one on each line."""
    try:
        value = _json(body)
    except Unparsed:
        return [_json(line) for line in body.split(b"\n") if line.strip()]
    return value if isinstance(value, list) else [value]


def _json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except RecursionError:
        raise Unparsed("the JSON is nested too deeply") from None
    except ValueError:
        raise Unparsed("the body is not JSON in UTF-8") from None
