"""The copy that the relay keeps of one request and its reply. Keeping it can never hold up the traffic."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from cachewatch.config import Limits
from cachewatch.credentials import fingerprint, secrets_in, strip_headers, strip_url
from cachewatch.exchange import Exchange, Outcome
from cachewatch.relay.routes import Target
from cachewatch.text import printable

REPLY_RESERVE_SHARE = 1 / 16
"""Of `limits.queue_bytes`, on top of it. A reply still tells what a request cost for which there was no room."""
CLIENT_CLOSED_REQUEST = 499
"""The status of a request whose client left before the reply began, as in nginx's logs."""


class Loss(NamedTuple):
    result: Literal["skipped", "dropped", "failed"]
    reason: str


TOO_LARGE = Loss("skipped", "a body is larger than limits.body_bytes")
NO_ROOM = Loss("dropped", "open requests and the audit queue are at limits.queue_bytes")


class Capture(NamedTuple):
    """An exchange with its bodies still in chunks, because joining megabytes would stall other streams."""

    exchange: Exchange
    request_chunks: list[bytes]
    response_chunks: list[bytes]
    loss: Loss | None = None
    secrets: frozenset[str] = frozenset()
    """The credentials in its headers and URL, where a recording has to be rid of them."""


class Secrecy(NamedTuple):
    salt: bytes
    is_recording: bool


@dataclass(slots=True)
class Allowance:
    """The room that all open copies share with the audit queue."""

    body_bytes: int
    total_bytes: int
    queued_bytes: Callable[[], int] = lambda: 0
    open_bytes: int = 0

    @classmethod
    def of(cls, limits: Limits, queued_bytes: Callable[[], int]) -> "Allowance":
        return cls(limits.body_bytes, limits.queue_bytes, queued_bytes)

    @property
    def free_bytes(self) -> int:
        return self.total_bytes - self.open_bytes - self.queued_bytes()


class BodyCopy:
    def __init__(self, allowance: Allowance, reserve_bytes: float = 0) -> None:
        self._allowance, self._reserve_bytes = allowance, reserve_bytes
        self._chunks: list[bytes] = []
        self._size = 0
        self._open = True
        self.loss: Loss | None = None

    def add(self, chunk: bytes) -> None:
        if not self._open:
            return
        too_large = self._size + len(chunk) > self._allowance.body_bytes
        if too_large or len(chunk) > self._allowance.free_bytes + self._reserve_bytes:
            self.loss = TOO_LARGE if too_large else NO_ROOM
            self.take()
            return
        self._chunks.append(chunk)
        self._size += len(chunk)
        self._allowance.open_bytes += len(chunk)

    def take(self) -> list[bytes]:
        """Ends the copy and gives its room back."""
        self._allowance.open_bytes -= self._size
        chunks, self._chunks, self._size, self._open = self._chunks, [], 0, False
        return chunks


class Tap:
    """Notes what passes, from the start of a request until `finish`."""

    def __init__(
        self, target: Target, method: str, headers: Mapping[str, str], allowance: Allowance, secrecy: Secrecy
    ) -> None:
        self._target, self._method, self._request_headers, self._secrecy = target, method, headers, secrecy
        self._time, self._started = time.time(), time.monotonic()
        self._first_byte_s: float | None = None
        self._response = BodyCopy(allowance, allowance.total_bytes * REPLY_RESERVE_SHARE)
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
            tags=self._target.tags,
            credential=fingerprint(self._request_headers.items(), self._target.url, self._secrecy.salt),
        )
        loss = self.request.loss or self._response.loss
        return Capture(exchange, self.request.take(), self._response.take(), loss, self._secrets())

    def _secrets(self) -> frozenset[str]:
        if not self._secrecy.is_recording:
            return frozenset()
        return secrets_in([*self._request_headers.items(), *self.response_headers.items()], self._target.url)


def _kept(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: printable(value) for name, value in strip_headers(headers.items()).items()}
