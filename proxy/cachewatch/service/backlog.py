"""The exchanges that wait for their audit, in order, bounded in bytes.

An entry stays here until the worker has answered it, so a new worker can take over all but the one at fault.
"""

import asyncio
import time
from collections import deque
from contextlib import suppress
from itertools import count
from typing import NamedTuple
from urllib.parse import urlsplit

from msgspec.structs import replace

from cachewatch.exchange import Exchange
from cachewatch.records import Audit
from cachewatch.relay.capture import REPLY_RESERVE_SHARE, Capture, Loss
from cachewatch.service import messages
from cachewatch.service.messages import ENTRY_OVERHEAD_BYTES
from cachewatch.service.pages import SharedPages

QUEUE_FULL = Loss("dropped", "the audit queue is full (limits.queue_bytes)")
SHARE_FROM_ENTRIES = 8
"""Sharing pages costs a copy, which is not worth it while the worker keeps up."""
SHARE_UP_TO_BYTES = 8 * 2**20
"""Copying a larger body would stall other streams."""


class Waiting(NamedTuple):
    chunks: list[bytes]
    size: int
    subject: Exchange | asyncio.Event
    """The exchange to audit, without its bodies, or the event that a flush sets."""
    page_keys: list[int]
    """Of the chunks that are shared, and so not counted in `size`."""
    since: float
    reply: list[bytes]
    loss: Loss | None = None
    """Its request was not kept, and the loss has been counted."""
    is_call: bool = False


class Refusal(NamedTuple):
    audit: Audit
    is_reply_queued: bool
    """The worker will answer with the same record, and the usage in it."""


class Backlog:
    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._seq = count()
        self._unsent: deque[Waiting] = deque()
        self._sent: deque[Waiting] = deque()
        self._arrival = asyncio.Event()
        self._pages = SharedPages()
        self._own_bytes = 0

    @property
    def size_bytes(self) -> int:
        return self._own_bytes + self._pages.size_bytes

    @property
    def age_s(self) -> float:
        """Of the oldest entry. A scrape asks from another thread, so the entry may go at any moment."""
        for entries in (self._sent, self._unsent):
            with suppress(IndexError):
                return time.monotonic() - entries[0].since
        return 0.0

    def __len__(self) -> int:
        return len(self._sent) + len(self._unsent)

    @property
    def awaits_answer(self) -> bool:
        return bool(self._sent)

    def add(self, capture: Capture) -> Refusal | None:
        exchange = replace(capture.exchange, seq=next(self._seq))
        if capture.loss is None and self._add_whole(exchange, capture):
            return None
        loss = capture.loss or QUEUE_FULL
        entry = _reply_only(exchange, capture.response_chunks, loss)
        has_room = self.size_bytes + entry.size <= self._limit_bytes * (1 + REPLY_RESERVE_SHARE)
        if has_room:
            self._append(entry)
        return Refusal(lost(exchange, loss), is_reply_queued=has_room)

    def _add_whole(self, exchange: Exchange, capture: Capture) -> bool:
        request, reply = capture.request_chunks, capture.response_chunks
        sizes = sum(map(len, request)), sum(map(len, reply))
        head = messages.encode(messages.Job(exchange, *sizes, capture.secrets))
        size, page_keys = ENTRY_OVERHEAD_BYTES + len(head) + sum(sizes), list[int]()
        if len(self) >= SHARE_FROM_ENTRIES and sizes[0] <= SHARE_UP_TO_BYTES:
            page_keys, request = self._pages.hold(b"".join(request))
            size -= sizes[0]
        if self.size_bytes + size > self._limit_bytes:
            self._pages.release(page_keys)
            return False
        self._append(Waiting([head, *request, *reply], size, exchange, page_keys, time.monotonic(), reply))
        return True

    def add_call(self, call: messages.PackedCall) -> None:
        """The caller has seen to it that there is room."""
        envelope = replace(call.envelope, seq=next(self._seq))
        head = messages.encode(messages.Job(envelope, len(call.request), len(call.rest), is_call=True))
        chunks = [head, call.request, call.rest]
        size = ENTRY_OVERHEAD_BYTES + sum(map(len, chunks))
        self._append(Waiting(chunks, size, envelope, [], time.monotonic(), [call.rest], is_call=True))

    def add_reply_of(self, failed: Waiting, loss: Loss) -> None:
        """For an entry that cost a worker its life. It takes less room than that had."""
        assert isinstance(failed.subject, Exchange)
        self._append(_reply_only(failed.subject, failed.reply, loss, failed.is_call), first=True)

    def add_flush(self, fleet_key: bytes | None = None) -> asyncio.Event:
        flushed, order = asyncio.Event(), messages.encode(messages.Flush(fleet_key))
        self._append(Waiting([order], 0, flushed, [], time.monotonic(), []))
        return flushed

    async def next_to_send(self) -> Waiting:
        while not self._unsent:
            self._arrival.clear()
            await self._arrival.wait()
        self._sent.append(self._unsent.popleft())
        return self._sent[-1]

    def pop_oldest(self) -> Waiting:
        entry = (self._sent or self._unsent).popleft()
        self._own_bytes -= entry.size
        self._pages.release(entry.page_keys)
        return entry

    def rewind(self) -> None:
        """What was sent to a worker that is now gone has to be sent again."""
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()

    def _append(self, entry: Waiting, first: bool = False) -> None:
        self._unsent.insert(0 if first else len(self._unsent), entry)
        self._own_bytes += entry.size
        self._arrival.set()


def _reply_only(exchange: Exchange, reply: list[bytes], loss: Loss, is_call: bool = False) -> Waiting:
    reply_bytes = sum(map(len, reply))
    head = messages.encode(messages.Job(exchange, 0, reply_bytes, loss=(loss.result, loss.reason), is_call=is_call))
    size = ENTRY_OVERHEAD_BYTES + len(head) + reply_bytes
    return Waiting([head, *reply], size, exchange, [], time.monotonic(), reply, loss, is_call)


def lost(exchange: Exchange, loss: Loss) -> Audit:
    upstream = urlsplit(exchange.url).hostname or ""
    return replace(Audit.about(exchange), result=loss.result, reason=loss.reason, upstream=upstream)
