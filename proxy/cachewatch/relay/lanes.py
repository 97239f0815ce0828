"""Turns the messages of a Responses WebSocket into one capture per `response.create`.

Requests with the same `stream_id` form a lane and are answered in order; lanes interleave.
"""

import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import msgspec

from cachewatch.exchange import Outcome
from cachewatch.relay.capture import Capture, Loss, Tap

MAX_OPEN_REQUESTS = 256
"""OpenAI allows 16 in flight. Far past that, the peer speaks some other protocol."""
_LOST_TRACK = Loss("skipped", f"more than {MAX_OPEN_REQUESTS} unanswered requests on one WebSocket")
_LAST_EVENTS = frozenset({"response.completed", "response.incomplete", "response.failed", "error"})


class _Envelope(msgspec.Struct):
    type: str = ""
    stream_id: str | None = None
    status: int | str | None = None


_decode = msgspec.json.Decoder(_Envelope).decode


class Lanes:
    def __init__(self, new_tap: Callable[[], Tap], captured: Callable[[Capture], None]) -> None:
        self._new_tap, self._captured = new_tap, captured
        self._lanes: dict[str | None, deque[Tap]] = {}
        self._in_step = True

    @property
    def idle(self) -> bool:
        return not self._lanes

    def from_client(self, message: bytes) -> None:
        # The server answers even an unreadable request, so it has to keep its place in line.
        envelope = _envelope(message, fallback_type="response.create")
        if envelope.type != "response.create":
            return
        tap = self._new_tap()
        tap.request.add(message)
        self._lanes.setdefault(envelope.stream_id, deque()).append(tap)
        if not self._in_step or sum(map(len, self._lanes.values())) > MAX_OPEN_REQUESTS:
            self._in_step = False
            self.close("complete", _LOST_TRACK)

    def from_upstream(self, message: bytes) -> None:
        envelope = _envelope(message, fallback_type="")
        lane = self._lanes.get(envelope.stream_id)
        if not lane:
            return
        tap = lane[0]
        if not tap.answered:
            tap.status = _status(envelope)
            tap.response_headers = {"content-type": "text/event-stream"}
        tap.add_response(b"data: %b\n\n" % b"\ndata: ".join(message.splitlines()))
        if envelope.type in _LAST_EVENTS:
            lane.popleft()
            if not lane:
                del self._lanes[envelope.stream_id]
            self._captured(tap.finish("complete"))

    def close(self, outcome: Outcome, loss: Loss | None = None) -> None:
        """Hands over the requests that are still open."""
        for lane in self._lanes.values():
            for tap in lane:
                if outcome == "upstream_abort" and not tap.answered:
                    tap.status = 502
                capture = tap.finish(outcome)
                self._captured(capture._replace(loss=loss or capture.loss))
        self._lanes.clear()


def _envelope(message: bytes, fallback_type: str) -> _Envelope:
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return _decode(message)
    # msgspec refuses lone surrogates, which providers accept.
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return msgspec.convert(json.loads(message), _Envelope)
    return _Envelope(fallback_type)


def _status(first_event: _Envelope) -> int:
    """What HTTP would have answered."""
    if first_event.type != "error":
        return 200
    return first_event.status if isinstance(first_event.status, int) and 400 <= first_event.status < 600 else 400
