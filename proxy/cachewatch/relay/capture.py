"""The copy that the relay keeps of one request and its reply. Keeping it can never hold up the traffic."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cachewatch.config import Limits
from cachewatch.credentials import fingerprint, strip_headers, strip_url
from cachewatch.exchange import Exchange, Outcome
from cachewatch.relay.routes import Target
from cachewatch.text import printable

OPEN_COPIES_PER_QUEUE = 4
"""Copies of requests that are still open may hold this many times `limits.queue_bytes` together."""
CLIENT_CLOSED_REQUEST = 499
"""The status of a request whose client left before the reply began, as in nginx's logs."""


class Loss(NamedTuple):
    result: Literal["skipped", "dropped", "failed"]
    reason: str


TOO_LARGE = Loss("skipped", "a body is larger than limits.body_bytes")
NO_ROOM = Loss("dropped", "too many large requests are open at once (limits.queue_bytes)")


class Capture(NamedTuple):
    """An exchange with its bodies still in chunks, because joining megabytes would stall other streams."""

    exchange: Exchange
    request_chunks: list[bytes]
    response_chunks: list[bytes]
    loss: Loss | None = None


@dataclass(slots=True)
class Allowance:
    """The room that all open copies share."""

    body_bytes: int
    free_bytes: int

    @classmethod
    def of(cls, limits: Limits) -> "Allowance":
        return cls(limits.body_bytes, OPEN_COPIES_PER_QUEUE * limits.queue_bytes)


class BodyCopy:
    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance
        self._chunks: list[bytes] = []
        self._size = 0
        self._open = True
        self.loss: Loss | None = None

    def add(self, chunk: bytes) -> None:
        if not self._open:
            return
        too_large = self._size + len(chunk) > self._allowance.body_bytes
        if too_large or len(chunk) > self._allowance.free_bytes:
            self.loss = TOO_LARGE if too_large else NO_ROOM
            self.take()
            return
        self._chunks.append(chunk)
        self._size += len(chunk)
        self._allowance.free_bytes -= len(chunk)

    def take(self) -> list[bytes]:
        """Ends the copy and gives its room back."""
        self._allowance.free_bytes += self._size
        chunks, self._chunks, self._size, self._open = self._chunks, [], 0, False
        return chunks


class Tap:
    """Notes what passes, from the start of a request until `finish`."""

    def __init__(
        self, target: Target, method: str, headers: Mapping[str, str], allowance: Allowance, salt: bytes
    ) -> None:
        self._target, self._method, self._request_headers, self._salt = target, method, headers, salt
        self._time, self._started = time.time(), time.monotonic()
        self._first_byte_s: float | None = None
        self._response = BodyCopy(allowance)
        self.request = BodyCopy(allowance)
        self.status = CLIENT_CLOSED_REQUEST
        self.response_headers: Mapping[str, str] = {}

    @property
    def answered(self) -> bool:
        return self._first_byte_s is not None

    def add_response(self, chunk: bytes) -> None:
        if self._first_byte_s is None:
            self._first_byte_s = time.monotonic() - self._started
        self._response.add(chunk)

    def finish(self, outcome: Outcome) -> Capture:
        exchange = Exchange(
            url=printable(strip_url(self._target.url)),
            method=self._method,
            status=self.status,
            request_headers=_kept(self._request_headers),
            response_headers=_kept(self.response_headers),
            time=self._time,
            first_byte_s=self._first_byte_s,
            duration_s=time.monotonic() - self._started,
            outcome=outcome,
            app=self._target.app,
            credential=fingerprint(self._request_headers.items(), self._target.url, self._salt),
        )
        return Capture(exchange, self.request.take(), self._response.take(), self.request.loss or self._response.loss)


def _kept(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: printable(value) for name, value in strip_headers(headers.items()).items()}
