"""Passes posted telemetry to the decoder, and the decoder's calls to the audit.

Nothing that was accepted is dropped for lack of room. Calls leave the decoder only while the audit's queue has room,
and a decoder that is full refuses further posts, which exporters then send again.

All of this shares an event loop with the relay, so it is done in small steps with pauses between them.
"""

import asyncio
import sys
from collections.abc import Sequence
from http import HTTPStatus
from typing import get_args

import msgspec
import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from cachewatch.config import Config
from cachewatch.service import messages
from cachewatch.service.messages import Batch, Collect, Collected, Decoded, Problem, WorkerMessage
from cachewatch.service.process import WorkerProcess
from cachewatch.service.supervisor import LOAD_TIMEOUT_S, Supervisor
from cachewatch.telemetry.bodies import Post
from cachewatch.telemetry.settings import Fate, settings_of

COMMAND = (sys.executable, "-P", "-m", "cachewatch.service.decoder")
COLLECT_INTERVAL_S = 0.25
COLLECT_BYTES = 2**20
"""The most that the decoder hands over at once."""
CALLS_PER_STEP = 16
"""Queueing that many takes about half a millisecond."""
STEP_PAUSE_S = 0.001
QUEUE_SHARE = 1 / 2
"""Of `limits.queue_bytes`. Telemetry can wait and relayed requests cannot, so the rest is theirs alone."""

log = structlog.get_logger()


class Ingest:
    def __init__(self, config: Config, supervisor: Supervisor, registry: CollectorRegistry) -> None:
        self._settings, self._supervisor = settings_of(config, config.tags), supervisor
        self._queue_bytes = max(1, int(config.limits.queue_bytes * QUEUE_SHARE))
        self._timeout_s = config.limits.audit_timeout_s
        self._decoder: WorkerProcess | None = None
        self._turn = asyncio.Lock()
        self._turn_among_posts = asyncio.Lock()
        """So that collecting waits for one post and not for all, while the audit idles."""
        self._held_calls = 0
        self._collector: asyncio.Task[None] | None = None
        self._records = Counter(
            "cachewatch_ingest_records_total", "Spans, events and payloads.", ["fate"], registry=registry
        )
        self._calls = Counter("cachewatch_ingest_calls_total", "Calls in telemetry.", ["fate"], registry=registry)
        held = Gauge("cachewatch_ingest_held_calls", "Calls that wait for further accounts.", registry=registry)
        held.set_function(lambda: self._held_calls)
        for fate in get_args(Fate):
            self._records.labels(fate)
        for fate in ("queued", "lost"):
            self._calls.labels(fate)
        supervisor.on_repeat = self._calls.labels("repeated").inc

    async def start(self) -> None:
        """Does not wait for the decoder to load."""
        self._collector = asyncio.create_task(self._keep_collecting())

    async def post(self, post: Post, chunks: Sequence[bytes]) -> Decoded:
        async with self._turn_among_posts:
            answer = await self._ask(Batch(post, sum(map(len, chunks))), chunks)
        if not isinstance(answer, Decoded):
            return Decoded(HTTPStatus.SERVICE_UNAVAILABLE, "the decoder stopped, and starts again", {}, 0)
        for fate, records in answer.fates.items():
            self._records.labels(fate).inc(records)
        return answer

    async def flush(self) -> None:
        """Returns once every call that is held is in the audit's queue."""
        while self._held_calls:
            if not await self._collect(everything=True):
                await self._supervisor.drain()

    async def close(self) -> None:
        if self._collector:
            self._collector.cancel()
        await self._stop_decoder("cachewatch stopped")

    async def _keep_collecting(self) -> None:
        await self._collect(everything=False)  # This starts the decoder ahead of the first post.
        while True:
            has_moved = self._held_calls and await self._collect(everything=False)
            # Each order makes the decoder look at all that it holds. To top up a full queue call by call takes a core.
            if not has_moved or self._room_bytes() < min(COLLECT_BYTES, self._queue_bytes // 2):
                await asyncio.sleep(COLLECT_INTERVAL_S)

    def _room_bytes(self) -> int:
        return self._queue_bytes - self._supervisor.queued_bytes()

    async def _collect(self, everything: bool) -> bool:
        """Whether any call was moved."""
        room_bytes = min(self._room_bytes(), COLLECT_BYTES)
        answer = await self._ask(Collect(room_bytes, everything)) if room_bytes > 0 else None
        return isinstance(answer, Collected) and bool(answer.calls)

    async def _ask(self, order: Batch | Collect, chunks: Sequence[bytes] = ()) -> WorkerMessage | None:
        # An order that was sent must have its answer read, even if whoever asked has left.
        return await asyncio.shield(self._exchange([messages.encode(order), *chunks]))

    async def _exchange(self, chunks: list[bytes]) -> WorkerMessage | None:
        async with self._turn:
            if self._collector is None or self._collector.cancelling():
                return None
            try:
                async with asyncio.timeout(self._timeout_s if self._decoder else LOAD_TIMEOUT_S):
                    self._decoder = self._decoder or await WorkerProcess.start(self._settings, COMMAND)
                    await self._decoder.send(chunks)
                    answer = await self._decoder.receive()
            except TimeoutError:
                answer = Problem("decoder_restarted", "hung (limits.audit_timeout_s)")
            except (EOFError, OSError, msgspec.DecodeError):
                answer = Problem("decoder_restarted", "died")
            await self._take(answer)
            return answer

    async def _take(self, answer: WorkerMessage) -> None:
        if isinstance(answer, Collected):
            for number, call in enumerate(answer.calls, 1):
                self._supervisor.submit_call(call)
                if number % CALLS_PER_STEP == 0:
                    await asyncio.sleep(STEP_PAUSE_S)
            self._calls.labels("queued").inc(len(answer.calls))
        if isinstance(answer, Decoded | Collected):
            self._held_calls = answer.held_calls
        elif isinstance(answer, Problem) and self._collector and not self._collector.cancelling():
            log.error("decoder_restarted", reason=answer.problem)
            await self._stop_decoder("the decoder stopped")

    async def _stop_decoder(self, reason: str) -> None:
        decoder, lost, self._decoder, self._held_calls = self._decoder, self._held_calls, None, 0
        if lost:
            log.error("telemetry_lost", calls=lost, reason=reason)
            self._calls.labels("lost").inc(lost)
            self._supervisor.note_lost_calls(lost, f"{reason} while it held calls from telemetry")
        if decoder:
            await decoder.stop()
