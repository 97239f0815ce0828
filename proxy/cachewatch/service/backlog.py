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
from cachewatch.relay.capture import Capture, Loss
from cachewatch.service import messages
from cachewatch.service.pages import SharedPages

QUEUE_FULL = Loss("dropped", "the audit queue is full (limits.queue_bytes)")
ENTRY_OVERHEAD_BYTES = 2048
"""About what an entry's objects take beside its bytes."""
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

    def add(self, capture: Capture) -> Audit | None:
        """Returns the record of the loss if the capture cannot be audited."""
        exchange = replace(capture.exchange, seq=next(self._seq))
        if capture.loss:
            return lost(exchange, capture.loss)
        sizes = sum(map(len, capture.request_chunks)), sum(map(len, capture.response_chunks))
        head = messages.encode(messages.Job(exchange, *sizes))
        size = ENTRY_OVERHEAD_BYTES + len(head) + sum(sizes)
        request_chunks, page_keys = capture.request_chunks, list[int]()
        if len(self) >= SHARE_FROM_ENTRIES and sizes[0] <= SHARE_UP_TO_BYTES:
            page_keys, request_chunks = self._pages.hold(b"".join(request_chunks))
            size -= sizes[0]
        if self.size_bytes + size > self._limit_bytes:
            self._pages.release(page_keys)
            return lost(exchange, QUEUE_FULL)
        self._append(
            Waiting([head, *request_chunks, *capture.response_chunks], size, exchange, page_keys, time.monotonic())
        )
        return None

    def add_flush(self) -> asyncio.Event:
        flushed = asyncio.Event()
        self._append(Waiting([messages.encode(messages.Flush())], 0, flushed, [], time.monotonic()))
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

    def _append(self, entry: Waiting) -> None:
        self._unsent.append(entry)
        self._own_bytes += entry.size
        self._arrival.set()


def lost(exchange: Exchange, loss: Loss) -> Audit:
    upstream = urlsplit(exchange.url).hostname or ""
    return replace(Audit.about(exchange), result=loss.result, reason=loss.reason, upstream=upstream)
