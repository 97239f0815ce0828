"""Keeps one worker fed from the backlog, and replaces it when it dies or hangs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec
import structlog

from cachewatch.errors import UserError
from cachewatch.outputs.metrics import Metrics
from cachewatch.records import Audit
from cachewatch.relay.capture import Capture, Loss
from cachewatch.service.backlog import Backlog, lost
from cachewatch.service.messages import (
    HISTORY_PROBLEM,
    RECORDING_PROBLEM,
    SKETCH_PROBLEM,
    Audited,
    Flushed,
    Opened,
    Problem,
    Ready,
)
from cachewatch.service.process import WorkerProcess
from cachewatch.service.setup import Setup
from cachewatch.text import printable

LOAD_TIMEOUT_S = 120
"""Loading takes about a second; this allows for a machine under heavy load."""
RETRY_DELAYS_S = (0.1, 0.5, 2, 10)
"""After each start in a row that fails. From the last on, the backlog is given up, so that nothing waits for ever."""
NO_WORKER = Loss("failed", "the audit worker cannot start")
STOPPED = Loss("dropped", "cachewatch stopped before the audit")

log = structlog.get_logger()


class Supervisor:
    def __init__(self, setup: Setup, metrics: Metrics, publish: Callable[[Audit], None]) -> None:
        self._setup, self._config, self._metrics, self._publish = setup, setup.config, metrics, publish
        self._backlog = Backlog(setup.config.limits.queue_bytes)
        self._opened: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._task: asyncio.Task[None] | None = None
        self._worker: WorkerProcess | None = None
        self._ready = False
        self.problems: dict[str, str] = {}
        metrics.queue_bytes.set_function(lambda: self._backlog.size_bytes)
        metrics.queue_age.set_function(lambda: self._backlog.age_s)

    @property
    def worker_pid(self) -> int | None:
        return self._worker.pid if self._worker and self._ready else None

    async def start(self) -> None:
        """Does not wait for the worker to load; only, if there is a recording, for it to be opened."""
        if self._setup.problem:
            self._report(SKETCH_PROBLEM, printable(self._setup.problem))
        self._task = asyncio.create_task(self._keep_a_worker())
        if self._config.record and (error := await self._opened):
            raise UserError(error)

    def submit(self, capture: Capture) -> None:
        if loss := self._backlog.add(capture):
            self._publish(loss)

    async def drain(self) -> None:
        """Returns once everything submitted so far has been published, and the history written."""
        if self._task:
            await self._backlog.add_flush().wait()

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
            self._task = None
        idle = self._ready and not self._backlog
        self._give_up(len(self._backlog), STOPPED)
        if self._worker:
            await self._worker.stop(gently=idle)

    async def _keep_a_worker(self) -> None:
        failed_starts = 0
        while True:
            fate = await self._use_one_worker()
            was_ready, self._ready = self._ready, False
            status = await self._worker.stop(gently=False) if self._worker else None
            self._worker = None
            log.error("worker_restarted", reason=f"the audit worker {fate}", exit_status=status)
            self._metrics.worker_restarts.inc()
            self._metrics.state_bytes.set(0)
            self._metrics.conversations.set(0)
            if not self._opened.done():
                self._opened.set_result(f"cannot record: the audit worker {fate} as it started")
            if was_ready:
                # The worker takes entries in order, so only the oldest can be at fault.
                self._give_up(int(self._backlog.awaits_answer), Loss("failed", f"the audit worker {fate}"))
                self._backlog.rewind()
                failed_starts = 0
                continue
            if failed_starts == len(RETRY_DELAYS_S) - 1:
                self._give_up(len(self._backlog), NO_WORKER)
            await asyncio.sleep(RETRY_DELAYS_S[failed_starts])
            failed_starts = min(failed_starts + 1, len(RETRY_DELAYS_S) - 1)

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
                        case Audited() | Flushed() as answer:
                            self._settle(answer)
                            self._restart_clock(deadline)
                        case Opened() | Problem() as news:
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

    def _settle(self, answer: Audited | Flushed) -> None:
        subject = self._backlog.pop_oldest().subject
        if isinstance(subject, asyncio.Event):
            subject.set()
        elif isinstance(answer, Audited):
            self._metrics.state_bytes.set(answer.memory_bytes)
            self._metrics.conversations.set(answer.conversations)
            self._publish(answer.audit)

    def _note(self, news: Opened | Problem) -> None:
        if isinstance(news, Problem):
            self._report(news.event, news.problem)
        elif not self._opened.done():
            self._opened.set_result(news.error)
        elif news.error:
            self._report(RECORDING_PROBLEM, news.error)

    def _report(self, event: str, problem: str) -> None:
        log.error(event, problem=problem)
        if event in (HISTORY_PROBLEM, RECORDING_PROBLEM, SKETCH_PROBLEM):
            self.problems.setdefault(event, problem)
        if event in (HISTORY_PROBLEM, SKETCH_PROBLEM):
            self._metrics.history_errors.inc()

    def _give_up(self, entries: int, loss: Loss) -> None:
        for _ in range(entries):
            subject = self._backlog.pop_oldest().subject
            if isinstance(subject, asyncio.Event):
                subject.set()
            else:
                self._publish(lost(subject, loss))
