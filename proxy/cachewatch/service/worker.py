"""The audit worker process. Its standard input is a socket to the service; when that closes, it exits."""

import gc
import os
import pickle
import signal
import socket
import threading
from contextlib import ExitStack, closing, suppress

from msgspec.structs import replace

from cachewatch.config import Config
from cachewatch.errors import UserError, locate
from cachewatch.exchange import Exchange
from cachewatch.recordings.writer import RecordingWriter
from cachewatch.service import messages
from cachewatch.service.messages import Audited, Flush, Flushed, Opened, Problem, Ready, WorkerMessage
from cachewatch.text import printable

NICENESS = 5
"""Enough for the relay to win a contested core, not so much that a busy machine starves the audit."""


class _Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = connection.makefile("rb")
        self._sending = threading.Lock()

    def read(self, size: int) -> bytes:
        data = self._incoming.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def read_frame(self) -> bytes:
        return self.read(*messages.LENGTH.unpack(self.read(messages.LENGTH.size)))

    def send(self, report: WorkerMessage) -> None:
        """Safe from any thread. If the service is gone, the next read says so."""
        with self._sending, suppress(ConnectionError):
            self._connection.sendall(messages.encode(report))


class _Recorder:
    """Writes the recording, if there is one, and reports each spell of failure once."""

    def __init__(self, config: Config, channel: _Channel) -> None:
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

    def write(self, exchange: Exchange) -> None:
        if self._writer is None:
            return
        try:
            self._writer.write(exchange)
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


def _work(channel: _Channel, resources: ExitStack) -> None:
    config: Config = pickle.loads(channel.read_frame())
    recorder = resources.enter_context(closing(_Recorder(config, channel)))

    # These take a second to load, and the service may be waiting to hear about the recording.
    from cachewatch.audit.auditor import Auditor
    from cachewatch.history.writer import HistoryWriter

    def tell_of_history(problem: str) -> None:
        channel.send(Problem(messages.HISTORY_PROBLEM, printable(problem)))

    auditor = Auditor(config)
    history = (
        resources.enter_context(closing(HistoryWriter(config, tell_of_history))) if config.history.enabled else None
    )
    gc.freeze()
    channel.send(Ready())
    while True:
        order = messages.decode_order(channel.read_frame())
        if isinstance(order, Flush):
            if history:
                history.flush()
            channel.send(Flushed())
            continue
        request, response = channel.read(order.request_bytes), channel.read(order.response_bytes)
        exchange = replace(order.exchange, request_body=request, response_body=response)
        # The service kills a worker that hangs. Should the service be dead too, the alarm does.
        signal.setitimer(signal.ITIMER_REAL, min(2 * config.limits.audit_timeout_s + 1, 86400))
        recorder.write(exchange)
        audit = auditor.audit(exchange)
        signal.setitimer(signal.ITIMER_REAL, 0)
        if history:
            history.add(audit)
        channel.send(Audited(replace(audit, trace=None), auditor.memory_bytes, auditor.conversations))
        del request, response, exchange


def main() -> None:
    # Service managers signal every process at once, and the queue must still be drained after that.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.nice(NICENESS)
    channel = _Channel(socket.socket(fileno=0))
    with ExitStack() as resources:
        try:
            _work(channel, resources)
        except (EOFError, ConnectionError):
            pass
        except BaseException as error:
            channel.send(Problem("worker_crashed", locate(error)))


if __name__ == "__main__":
    main()
