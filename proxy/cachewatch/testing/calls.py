"""The copy of one call to a model, as it passes through an HTTP client."""

import time
from typing import Any

from cachewatch.credentials import fingerprint, strip_headers, strip_url
from cachewatch.exchange import Exchange, Outcome


class InterceptedCall:
    """Requests and responses are those of httpx or httpx2, which have one interface and no common type."""

    def __init__(self, request: Any) -> None:
        self._request = request
        self._time, self._started = time.time(), time.monotonic()
        self._first_byte_s: float | None = None
        self._duration_s: float | None = None
        self._status: int | None = None
        self._response_headers: dict[str, str] = {}
        self._chunks: list[bytes] = []
        self._outcome: Outcome = "client_abort"
        self.is_live = False
        """The reply came over a connection, and so from no mock or cassette."""

    @property
    def was_answered(self) -> bool:
        return self._status is not None

    @property
    def ended_at(self) -> float:
        return self._started + (self._duration_s or 0)

    def answer(self, response: Any) -> None:
        self._first_byte_s = time.monotonic() - self._started
        self._response_headers = strip_headers(response.headers.multi_items())
        self.is_live = "network_stream" in response.extensions
        self._status = response.status_code

    def add(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._duration_s = time.monotonic() - self._started

    def add_decoded(self, body: bytes) -> None:
        self._response_headers.pop("content-encoding", None)
        self.add(body)
        self.end("complete")

    def end(self, outcome: Outcome) -> None:
        self._outcome = outcome

    def exchange(self, app: str, seq: int) -> Exchange:
        """With as much of the reply as the caller has read."""
        url, headers = str(self._request.url), self._request.headers.multi_items()
        return Exchange(
            url=strip_url(url),
            request_body=content_of(self._request) or b"",
            response_body=b"".join(self._chunks),
            status=self._status,
            request_headers=strip_headers(headers),
            response_headers=self._response_headers,
            time=self._time,
            first_byte_s=self._first_byte_s,
            duration_s=self._duration_s,
            outcome=self._outcome,
            app=app,
            credential=fingerprint(headers, url),
            seq=seq,
        )


def content_of(message: Any) -> bytes | None:
    """None for a body that is still a stream. Reading it would take it from its owner."""
    try:
        content: bytes = message.content
    except RuntimeError:  # Both libraries derive RequestNotRead and ResponseNotRead from it.
        return None
    return content
