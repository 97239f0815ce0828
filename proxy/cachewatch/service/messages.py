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


class Flush(_Message, frozen=True):
    """Answered by Flushed, once the history and the sketches hold every earlier audit."""


class Opened(_Message, frozen=True):
    """The worker's first message: it has opened the recording, if there is one, or says why it could not."""

    error: str | None = None


class Ready(_Message, frozen=True):
    """The tokenizer and the prices are loaded."""


class Audited(_Message, frozen=True):
    audit: Audit
    memory_bytes: int
    conversations: int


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


Order = Job | Flush
WorkerMessage = Opened | Ready | Audited | Flushed | Settled | Problem | FindingChanged

HISTORY_PROBLEM = "history_problem"
HISTORY_NOTICE = "history_notice"
RECORDING_PROBLEM = "recording_problem"
SKETCH_PROBLEM = "sketch_problem"

_encode = msgspec.msgpack.Encoder().encode
decode_order = msgspec.msgpack.Decoder(Order).decode
decode_report = msgspec.msgpack.Decoder(WorkerMessage).decode


def framed(payload: bytes) -> bytes:
    return LENGTH.pack(len(payload)) + payload


def encode(message: Order | WorkerMessage) -> bytes:
    return framed(_encode(message))
