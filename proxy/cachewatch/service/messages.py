"""What the service and its worker say to each other: a length, a msgpack message, then any bodies as they are."""

import struct

import msgspec

from cachewatch.exchange import Exchange
from cachewatch.records import Audit, FindingNews
from cachewatch.vocabulary import Result

LENGTH = struct.Struct(">I")


class _Message(msgspec.Struct, frozen=True, tag=True, array_like=True):
    pass


class Job(_Message, frozen=True):
    """Followed by the request body and the response body. Answered by Audited."""

    exchange: Exchange
    request_bytes: int
    response_bytes: int
    secrets: frozenset[str] = frozenset()
    loss: tuple[Result, str] | None = None
    """Why the request was not kept. The reply is then only counted."""
    is_call: bool = False
    """It is from telemetry, and has the rest of its PackedCall in place of a response. Repeated may answer it."""


class Flush(_Message, frozen=True):
    """Answered by Flushed, once the history and the sketches hold every earlier audit."""

    fleet_key: bytes | None = None
    """For a worker that started without it. It joins the fleet from here on."""


class Opened(_Message, frozen=True):
    """The worker's first message: it has opened the recording, if there is one, or says why it could not."""

    error: str | None = None


class Ready(_Message, frozen=True):
    """The tokenizer and the prices are loaded."""


class Audited(_Message, frozen=True):
    audit: Audit
    memory_bytes: int
    conversations: int


class Repeated(_Message, frozen=True):
    """The call has been counted before, so it was not audited."""


class Flushed(_Message, frozen=True):
    pass


class Settled(_Message, frozen=True):
    """The `seq` of the audits that the history now holds, and of those that it never will."""

    stored: list[int]
    lost: list[int]


class Problem(_Message, frozen=True):
    """For the log."""

    event: str
    problem: str


class FindingChanged(_Message, frozen=True):
    news: FindingNews


class Batch(_Message, frozen=True):
    """For the decoder, followed by the body. Answered by Decoded."""

    post: tuple[str, str, str]
    body_bytes: int


class Collect(_Message, frozen=True):
    """For the decoder. Answered by Collected."""

    room_bytes: int
    everything: bool


class Decoded(_Message, frozen=True):
    status: int
    problem: str
    fates: dict[str, int]
    held_calls: int


class PackedCall(_Message, frozen=True):
    """The service passes a Call on without reading it."""

    envelope: Exchange
    request: bytes
    rest: bytes


class Collected(_Message, frozen=True):
    calls: list[PackedCall]
    held_calls: int


Order = Job | Flush
IngestOrder = Batch | Collect
WorkerMessage = Opened | Ready | Audited | Repeated | Flushed | Settled | Problem | FindingChanged | Decoded | Collected

HISTORY_PROBLEM = "history_problem"
HISTORY_NOTICE = "history_notice"
RECORDING_PROBLEM = "recording_problem"
SKETCH_PROBLEM = "sketch_problem"
ENTRY_OVERHEAD_BYTES = 2048
"""About what the objects of a waiting job take beside its bytes."""

_encode = msgspec.msgpack.Encoder().encode
decode_order = msgspec.msgpack.Decoder(Order).decode
decode_ingest_order = msgspec.msgpack.Decoder(IngestOrder).decode
decode_report = msgspec.msgpack.Decoder(WorkerMessage).decode


def framed(payload: bytes) -> bytes:
    return LENGTH.pack(len(payload)) + payload


def encode(message: Order | IngestOrder | WorkerMessage) -> bytes:
    return framed(_encode(message))
