"""Calls that run in the background, kept until their reply comes.

Such a call is answered at once with an id and no usage. The client then fetches the reply, perhaps many times. The
first fetch that shows the call to have ended is joined with the request, and the two are audited as one exchange.
Every other fetch finds nothing waiting, so the call counts once. Both ends are marked in their audits, so a report can
tell how many replies never came, also after a restart has emptied this memory.
"""

from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from cachewatch.apis.registry import find_fetch
from cachewatch.audit.reading import events_of
from cachewatch.exchange import Exchange

MAX_WAITING = 10_000
"""Beyond this the oldest call is forgotten. Without its body, a call takes a kilobyte or two."""


class _Key(NamedTuple):
    source: str
    host: str | None
    reply_id: str


class BackgroundCalls:
    """Requests stay in memory only. Past `limit_bytes` the oldest lose their body, and only their usage will count."""

    def __init__(self, limit_bytes: int, body_bytes: int) -> None:
        self._limit_bytes, self._body_bytes = limit_bytes, body_bytes
        self._waiting: dict[_Key, Exchange] = {}
        self.size_bytes = 0

    def hold(self, call: Exchange, reply_id: str) -> None:
        key = _Key(call.source, urlsplit(call.url).hostname, reply_id)
        self._take(key)
        self._waiting[key] = replace(call, response_body=b"")
        self.size_bytes += len(call.request_body)
        if len(self._waiting) > MAX_WAITING:
            self._take(next(iter(self._waiting)))
        for oldest, held in self._waiting.items():
            if self.size_bytes <= self._limit_bytes:
                break
            if held.request_body:
                self.size_bytes -= len(held.request_body)
                self._waiting[oldest] = replace(held, request_body=b"")

    def ended_by(self, fetch: Exchange) -> Exchange | None:
        """The waiting call with this reply, if the exchange fetches one that has ended."""
        if not self._waiting or fetch.status != 200:
            return None
        url = urlsplit(fetch.url)
        fetched = find_fetch(fetch.method, url.path)
        if fetched is None:
            return None
        key = _Key(fetch.source, url.hostname, fetched.reply_id)
        if key not in self._waiting or fetched.api.read_reply(events_of(fetch, self._body_bytes)).progress != "ended":
            return None
        call = self._take(key)
        return call and _joined(call, fetch)

    def _take(self, key: _Key) -> Exchange | None:
        call = self._waiting.pop(key, None)
        if call:
            self.size_bytes -= len(call.request_body)
        return call


def _joined(call: Exchange, fetch: Exchange) -> Exchange:
    """The call keeps its start, which decides its price and the age of its cache entries."""
    duration_s = None
    if call.time is not None and fetch.time is not None:
        duration_s = max(0.0, fetch.time - call.time) + (fetch.duration_s or 0.0)
    coding = {"content-encoding": fetch.response_headers.get("content-encoding", "")}
    return replace(
        call,
        seq=fetch.seq,
        response_body=fetch.response_body,
        response_headers=call.response_headers | fetch.response_headers | coding,
        outcome=fetch.outcome,
        duration_s=duration_s,
    )
