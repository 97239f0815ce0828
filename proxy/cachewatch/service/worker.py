"""The audit worker process. Its standard input is a socket to the service; when that closes, it exits."""

import dataclasses
import gc
import math
import pickle
import signal
import time
from contextlib import ExitStack, closing, suppress
from functools import partial

from msgspec.structs import replace

from cachewatch.collector import collect_seldom
from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.exchange import Exchange
from cachewatch.history.database import history_of
from cachewatch.recordings.writer import RecordingWriter
from cachewatch.records import Audit
from cachewatch.service import messages
from cachewatch.service.channel import Channel, run_child
from cachewatch.service.messages import Audited, Flush, Flushed, Job, Opened, Problem, Ready, Repeated, Settled
from cachewatch.service.patience import pauses
from cachewatch.service.setup import Setup
from cachewatch.sketches.home import Home
from cachewatch.sketches.key import DigestKey
from cachewatch.text import printable

IDLE_S = 0.02
"""With nothing to audit for this long, the worker saves its sketches."""
SAVE_INTERVAL_S = 0.5
"""It does so at least this often, which is also the most that its death can lose."""
FLEET_SAVE_INTERVAL_S = 0.25
"""Another replica may get the next round, so a replica saves this often, and as soon as it has nothing to audit."""


class _Recorder:
    """Writes the recording, if there is one, and reports each spell of failure once."""

    def __init__(self, config: Config, channel: Channel) -> None:
        self._channel = channel
        self._writer: RecordingWriter | None = None
        self._failing = False
        try:
            if config.record:
                self._writer = RecordingWriter(config.record, config.limits.body_bytes)
        except UserError as error:
            channel.send(Opened(printable(str(error))))
        else:
            channel.send(Opened())

    def write(self, exchange: Exchange, job: Job) -> None:
        if self._writer is None:
            return
        try:
            if job.loss is None:
                self._writer.write(exchange, job.secrets)
            elif job.loss[0] != "failed":  # The worker that failed at it had recorded it first.
                self._writer.write_gap(exchange, reason=job.loss[1])
        except OSError as error:
            if not self._failing:
                problem = f"cannot write the recording, so it lacks some requests: {error.strerror}"
                self._channel.send(Problem(messages.RECORDING_PROBLEM, problem))
            self._failing = True
        else:
            self._failing = False

    def close(self) -> None:
        if self._writer:
            with suppress(OSError):
                self._writer.close()


def _work(channel: Channel, resources: ExitStack) -> None:
    setup: Setup = pickle.loads(channel.read_frame())
    config = setup.config
    recorder = resources.enter_context(closing(_Recorder(config, channel)))

    # These take a second to load, and the service may be waiting to hear about the recording.
    from cachewatch.apis.identity import Identity
    from cachewatch.audit.auditor import Auditor
    from cachewatch.history.writer import HistoryWriter
    from cachewatch.service.repeats import Repeats
    from cachewatch.sketches.store import SketchStore

    def tell(event: str, problem: str) -> None:
        channel.send(Problem(event, printable(problem)))

    def start_auditor(key: DigestKey, home: Home | None) -> Auditor:
        store = SketchStore(config, key, home, partial(tell, messages.SKETCH_PROBLEM))
        started = Auditor(config, resources.enter_context(closing(store)), pauses)
        resources.callback(started.save)
        return started

    auditor = start_auditor(setup.key, setup.sketch_home)
    idle_s, interval_s = (0, FLEET_SAVE_INTERVAL_S) if config.history.url else (IDLE_S, SAVE_INTERVAL_S)
    history = HistoryWriter(
        config,
        on_problem=partial(tell, messages.HISTORY_PROBLEM),
        on_settled=lambda stored, lost: channel.send(Settled(stored, lost)),
        on_notice=partial(tell, messages.HISTORY_NOTICE),
        on_finding=lambda news: channel.send(messages.FindingChanged(news)),
    )
    resources.callback(history.close)
    repeats = resources.enter_context(closing(Repeats(config)))

    def audit_exchange(job: Job, request: bytes, response: bytes) -> Audit:
        exchange = replace(job.exchange, request_body=request, response_body=response)
        recorder.write(exchange, job)
        return auditor.count(exchange, *job.loss) if job.loss else auditor.audit(exchange)

    def audit_call(job: Job, request: bytes, rest: bytes) -> Audit | None:
        call = dataclasses.replace(pickle.loads(rest), request=request, seq=job.exchange.seq)
        if repeats.has(call):
            return None
        if job.loss is None:
            return auditor.audit_call(call)
        # With no names it joins no conversation, and only its usage is counted.
        counted = auditor.audit_call(dataclasses.replace(call, identity=Identity()))
        return replace(counted, result=job.loss[0], reason=job.loss[1])

    gc.freeze()
    channel.send(Ready())
    save_by = math.inf
    while True:
        if save_by < math.inf and (time.monotonic() >= save_by or not channel.has_more(idle_s)):
            auditor.save()
            save_by = math.inf
        while auditor.has_unsaved and not channel.has_more(interval_s):
            auditor.save()
        order = messages.decode_order(channel.read_frame())
        if isinstance(order, Flush):
            if order.fleet_key:
                auditor = start_auditor(DigestKey(order.fleet_key), history_of(config))
            auditor.save()
            history.flush()
            channel.send(Flushed())
            continue
        request, response = channel.read(order.request_bytes), channel.read(order.response_bytes)
        # The service kills a worker that hangs. Should the service be dead too, the alarm does.
        signal.setitimer(signal.ITIMER_REAL, min(2 * config.limits.audit_timeout_s + 1, 86400))
        audit = (audit_call if order.is_call else audit_exchange)(order, request, response)
        signal.setitimer(signal.ITIMER_REAL, 0)
        del request, response
        if audit is None:
            channel.send(Repeated())
            continue
        if config.ingest_listen:
            repeats.note(audit)
        # In this order, the service has heard of an audit before it hears that it is stored.
        channel.send(Audited(replace(audit, trace=None), auditor.memory_bytes, auditor.conversations))
        history.add(audit)
        save_by = min(save_by, time.monotonic() + interval_s)


def main() -> None:
    collect_seldom()
    with ExitStack() as resources:
        run_child(partial(_work, resources=resources))


if __name__ == "__main__":
    main()
