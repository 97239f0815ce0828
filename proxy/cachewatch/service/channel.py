"""A child process's side of its socket to the service, which is its standard input. When that closes, it exits."""

import os
import select
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from cachewatch.errors import locate
from cachewatch.service import messages
from cachewatch.service.messages import Problem, WorkerMessage

NICENESS = 5
"""Enough for the relay to win a contested core, not so much that a busy machine starves the audit."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._sending = threading.Lock()

    def has_more(self, wait_s: float) -> bool:
        return bool(select.select([self._connection], [], [], wait_s)[0])

    def read(self, size: int) -> bytes:
        data = self._connection.recv(size, socket.MSG_WAITALL) if size else b""
        while len(data) < size:
            # A signal, such as the one that resumes a stopped process, cuts even this kind of read short.
            rest = self._connection.recv(size - len(data), socket.MSG_WAITALL)
            if not rest:
                raise EOFError
            data += rest
        return data

    def read_frame(self) -> bytes:
        return self.read(*messages.LENGTH.unpack(self.read(messages.LENGTH.size)))

    def send(self, report: WorkerMessage) -> None:
        """Safe from any thread. If the service is gone, the next read says so."""
        with self._sending, suppress(ConnectionError):
            self._connection.sendall(messages.encode(report))


def run_child(work: Callable[[Channel], None]) -> None:
    # Service managers signal every process at once, and the queue must still be drained after that.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.nice(NICENESS)
    channel = Channel(socket.socket(fileno=0))
    try:
        work(channel)
    except (EOFError, ConnectionError):
        pass
    except BaseException as error:
        channel.send(Problem("worker_crashed", locate(error)))
