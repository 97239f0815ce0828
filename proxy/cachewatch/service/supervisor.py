"""Keeps one worker fed from the backlog, and replaces it when it dies or hangs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec
import structlog

from cachewatch.errors import UserError
from cachewatch.exchange import Exchange
from cachewatch.history.writer import describe_unstored
from cachewatch.outputs.metrics import Metrics
from cachewatch.records import Audit, FindingNews
from cachewatch.relay.capture import Capture, Loss
from cachewatch.service.backlog import Backlog, Waiting, lost
from cachewatch.service.messages import (
    HISTORY_NOTICE,
    HISTORY_PROBLEM,
    RECORDING_PROBLEM,
    SKETCH_PROBLEM,
    Audited,
    FindingChanged,
    Flushed,
    Opened,
    PackedCall,
    Problem,
    Ready,
    Repeated,
    Settled,
    WorkerMessage,
)
from cachewatch.service.process import WorkerProcess
from cachewatch.service.receipts import Receipts
from cachewatch.service.setup import Setup
from cachewatch.text import printable

LOAD_TIMEOUT_S = 120
"""Loading takes about a second; this allows for a machine under heavy load."""
RETRY_DELAYS_S = (0.1, 0.5, 2, 10)
"""After each start in a row that fails. From the last on, the backlog is given up, so that nothing waits for ever."""
NO_WORKER = Loss("failed", "the audit worker cannot start")
STOPPED = Loss("dropped", "cachewatch stopped before the audit")

log = structlog.get_logger()


class Outlets(NamedTuple):
    """Each exchange goes to the first two, once."""

    announce: Callable[[Audit], None]
    """As soon as the result is known. A loss is, even while the worker stands still."""
    publish: Callable[[Audit], None]
    """With all that will ever be known."""
    tell: Callable[[FindingNews], None] = lambda _: None
    """For what the history has to say about a finding."""


class Supervisor:
    def __init__(self, setup: Setup, metrics: Metrics, outlets: Outlets) -> None:
        self._setup, self._config, self._metrics, self._outlets = setup, setup.config, metrics, outlets
        self._receipts = Receipts(setup.config)
        self._backlog = Backlog(setup.config.limits.queue_bytes)
        self._opened: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._task: asyncio.Task[None] | None = None
        self._worker: WorkerProcess | None = None
        self._ready = False
        self.problems: dict[str, str] = {}
        self.on_repeat: Callable[[], None] = lambda: None
        """For each call from telemetry that had been counted before."""
        metrics.queue_bytes.set_function(self.queued_bytes)
        metrics.queue_age.set_function(lambda: self._backlog.age_s)

    @property
    def worker_pid(self) -> int | None:
        return self._worker.pid if self._worker and self._ready else None

    def queued_bytes(self) -> int:
        return self._backlog.size_bytes

    async def start(self) -> None:
        """Does not wait for the worker to load; only, if there is a recording, for it to be opened."""
        if self._setup.problem:
            self._report(SKETCH_PROBLEM, printable(self._setup.problem))
        self._task = asyncio.create_task(self._keep_a_worker())
        if self._config.record and (error := await self._opened):
            raise UserError(error)

    def submit(self, capture: Capture) -> None:
        if refusal := self._backlog.add(capture):
            self._outlets.announce(refusal.audit)
            if not refusal.is_reply_queued:
                self._publish_bare(refusal.audit)

    def submit_call(self, call: PackedCall) -> None:
        self._backlog.add_call(call)

    def note_lost_calls(self, calls: int, reason: str) -> None:
        """So that reports say what they lack."""
        for _ in range(calls):
            self._receipts.never_sent(Audit(result="dropped", reason=reason))

    def join_fleet(self, setup: Setup) -> None:
        """Once the fleet's key is known."""
        self._setup = setup
        self._backlog.add_flush(setup.key.secret)

    async def drain(self) -> None:
        """Returns once everything submitted so far has been published, and the history written."""
        if self._task:
            await self._backlog.add_flush().wait()
            await self._receipts.write()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
            self._task = None
        idle = self._ready and not self._backlog
        self._give_up(len(self._backlog), STOPPED)
        try:
            if self._worker and idle:
                await self._worker.finish(self._note)
        finally:
            if self._worker:
                await self._worker.stop()
            self._count_unstored()
            await self._receipts.close()

    async def _keep_a_worker(self) -> None:
        failed_starts = 0
        while True:
            fate = await self._use_one_worker()
            was_ready, self._ready = self._ready, False
            status = await self._worker.stop() if self._worker else None
            self._worker = None
            log.error("worker_restarted", reason=f"the audit worker {fate}", exit_status=status)
            self._count_unstored()
            self._metrics.worker_restarts.inc()
            self._metrics.state_bytes.set(0)
            self._metrics.conversations.set(0)
            if not self._opened.done():
                self._opened.set_result(f"cannot record: the audit worker {fate} as it started")
            if was_ready:
                self._resume_after(Loss("failed", f"the audit worker {fate}"))
                failed_starts = 0
                continue
            if failed_starts == len(RETRY_DELAYS_S) - 1:
                self._give_up(len(self._backlog), NO_WORKER)
            await asyncio.sleep(RETRY_DELAYS_S[failed_starts])
            failed_starts = min(failed_starts + 1, len(RETRY_DELAYS_S) - 1)

    def _resume_after(self, loss: Loss) -> None:
        """The worker takes entries in order, so only the oldest can be at fault. Its reply gets one more chance."""
        suspect = self._backlog.pop_oldest() if self._backlog.awaits_answer else None
        self._backlog.rewind()
        if suspect and isinstance(suspect.subject, Exchange) and suspect.loss is None:
            self._outlets.announce(lost(suspect.subject, loss))
            self._backlog.add_reply_of(suspect, loss)
        elif suspect:
            self._abandon(suspect, loss)

    def _count_unstored(self) -> None:
        if audits := self._receipts.give_up():
            self._report(HISTORY_PROBLEM, printable(describe_unstored(audits, self._receipts.history)))

    async def _use_one_worker(self) -> str:
        """Runs until the worker is of no more use, and says why."""
        feeder = None
        try:
            self._worker = worker = await WorkerProcess.start(self._setup)
            async with asyncio.timeout(LOAD_TIMEOUT_S) as deadline:
                while True:
                    match await worker.receive():
                        case Ready():
                            self._ready = True
                            self._restart_clock(deadline)
                            feeder = asyncio.create_task(self._feed(worker, deadline))
                        case Audited() | Repeated() | Flushed() as answer:
                            self._settle(answer)
                            self._restart_clock(deadline)
                        case news:
                            self._note(news)
        except TimeoutError:
            return "hung (limits.audit_timeout_s)"
        except (EOFError, OSError, msgspec.DecodeError):
            return "died"
        finally:
            if feeder:
                feeder.cancel()

    async def _feed(self, worker: WorkerProcess, deadline: asyncio.Timeout) -> None:
        """Sends ahead without waiting for answers, so that the worker never idles behind a busy event loop."""
        with suppress(ConnectionError):
            while True:
                chunks = (await self._backlog.next_to_send()).chunks
                if deadline.when() is None:
                    self._restart_clock(deadline)
                await worker.send(chunks)
                del chunks

    def _restart_clock(self, deadline: asyncio.Timeout) -> None:
        due = asyncio.get_running_loop().time() + self._config.limits.audit_timeout_s
        deadline.reschedule(due if self._backlog.awaits_answer else None)

    def _settle(self, answer: Audited | Repeated | Flushed) -> None:
        entry = self._backlog.pop_oldest()
        if isinstance(entry.subject, asyncio.Event):
            entry.subject.set()
        elif isinstance(answer, Repeated):
            self.on_repeat()
        elif isinstance(answer, Audited):
            self._metrics.state_bytes.set(answer.memory_bytes)
            self._metrics.conversations.set(answer.conversations)
            self._receipts.expect(answer.audit)
            if entry.loss is None:
                self._outlets.announce(answer.audit)
            self._outlets.publish(answer.audit)

    def _note(self, news: WorkerMessage) -> None:
        match news:
            case Settled(stored, lost_seqs):
                self._receipts.settle(stored, lost_seqs)
            case FindingChanged(change):
                self._outlets.tell(change)
            case Problem(event, notice) if event == HISTORY_NOTICE:
                log.warning(event, notice=notice)
            case Problem(event, problem):
                self._report(event, problem)
            case Opened(error) if not self._opened.done():
                self._opened.set_result(error)
            case Opened(error) if error:
                self._report(RECORDING_PROBLEM, error)

    def _report(self, event: str, problem: str) -> None:
        log.error(event, problem=problem)
        if event in (HISTORY_PROBLEM, RECORDING_PROBLEM, SKETCH_PROBLEM):
            self.problems.setdefault(event, problem)
        if event in (HISTORY_PROBLEM, SKETCH_PROBLEM):
            self._metrics.history_errors.inc()

    def _give_up(self, entries: int, loss: Loss) -> None:
        for _ in range(entries):
            self._abandon(self._backlog.pop_oldest(), loss)

    def _abandon(self, entry: Waiting, loss: Loss) -> None:
        if isinstance(entry.subject, asyncio.Event):
            entry.subject.set()
            return
        audit = lost(entry.subject, entry.loss or loss)
        if entry.loss is None:
            self._outlets.announce(audit)
        self._publish_bare(audit)

    def _publish_bare(self, audit: Audit) -> None:
        """No worker will see it, so it has no usage and the history will not hear of it."""
        self._receipts.never_sent(audit)
        self._outlets.publish(audit)
