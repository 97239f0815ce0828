"""Telemetry as files hold it: OTLP's two encodings, LiteLLM's payloads, or posts with their path and headers."""

import base64
import struct
from collections.abc import Iterator
from typing import IO, Any

from cachewatch.apis.jsonish import Object, as_object, as_text
from cachewatch.errors import OverLimit, Unparsed
from cachewatch.telemetry import bodies, otlp_json, otlp_protobuf
from cachewatch.telemetry.formats import litellm_log
from cachewatch.telemetry.intake import Payload
from cachewatch.telemetry.record import TelemetryRecord

PROTOBUF_SUFFIXES = (".pb", ".binpb")
"""Protobuf has no signature to know it by."""
_LENGTH = struct.Struct(">I")
_FIRST_FIELD = b"\n"


def is_telemetry(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return litellm_log.is_payload(value) or _is_post(value) or any(signal in value for signal in otlp_json.SIGNALS)


def entries_in(value: Object, limit_bytes: int) -> list[TelemetryRecord | Payload]:
    if litellm_log.is_payload(value):
        return [Payload(value)]
    if not _is_post(value):
        return list(otlp_json.records(value))
    headers = {key.lower(): as_text(text) for key, text in as_object(value.get("headers")).items()}
    content_type = headers.get("content-type", "").partition(";")[0].strip().lower()
    try:
        body = base64.b64decode(as_text(value["body_base64"]))
    except ValueError:
        raise Unparsed("`body_base64` is not base64") from None
    post = bodies.Post(value["path"], content_type, headers.get("content-encoding", ""))
    return bodies.entries_in(post, body, limit_bytes)


def protobuf_batches(file: IO[bytes], limit_bytes: int) -> Iterator[list[TelemetryRecord]]:
    """One request, or many that each follow their length, as the Collector's file exporter writes them."""
    head = file.read(_LENGTH.size)
    if head.startswith(_FIRST_FIELD):
        body = head + file.read(limit_bytes)
        _check_size(len(body), limit_bytes)
        yield otlp_protobuf.of_any_signal(body)
        return
    while head:
        (size,) = _LENGTH.unpack(head.ljust(_LENGTH.size, b"\0"))
        _check_size(size, limit_bytes)
        body = file.read(size)
        if len(head) + len(body) < _LENGTH.size + size:
            raise Unparsed("the file is cut short")
        yield otlp_protobuf.of_any_signal(body)
        head = file.read(_LENGTH.size)


def _check_size(size: int, limit_bytes: int) -> None:
    if size > limit_bytes:
        raise OverLimit(f"not OTLP, or a request of more than {limit_bytes:,} bytes (limits.body_bytes)")


def _is_post(value: Object) -> bool:
    return "body_base64" in value and value.get("path") in (bodies.LITELLM, *bodies.OTLP)
