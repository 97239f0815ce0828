"""The bodies that OTLP prescribes for a receiver's answers, in the encoding of the request."""

from http import HTTPStatus

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc import code_pb2
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from cachewatch.telemetry.bodies import PROTOBUF, Post

_CODES = {
    HTTPStatus.UNAUTHORIZED: code_pb2.UNAUTHENTICATED,
    HTTPStatus.FORBIDDEN: code_pb2.PERMISSION_DENIED,
    HTTPStatus.NOT_FOUND: code_pb2.NOT_FOUND,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.TOO_MANY_REQUESTS: code_pb2.RESOURCE_EXHAUSTED,
    HTTPStatus.SERVICE_UNAVAILABLE: code_pb2.UNAVAILABLE,
}


def success(post: Post, rejected: int, problem: str) -> bytes:
    """With nothing rejected the message is empty, whatever its type."""
    if post.path == "/v1/logs" and rejected:
        of_logs = ExportLogsServiceResponse()
        of_logs.partial_success.rejected_log_records = rejected
        of_logs.partial_success.error_message = problem
        return _encoded(of_logs, post)
    of_spans = ExportTraceServiceResponse()
    if rejected:
        of_spans.partial_success.rejected_spans = rejected
        of_spans.partial_success.error_message = problem
    return _encoded(of_spans, post)


def failure(post: Post, status: HTTPStatus, problem: str) -> bytes:
    return _encoded(Status(code=_CODES.get(status, code_pb2.INVALID_ARGUMENT), message=problem), post)


def _encoded(message: Message, post: Post) -> bytes:
    if post.content_type == PROTOBUF:
        return message.SerializeToString()
    return MessageToJson(message, indent=None).encode()
