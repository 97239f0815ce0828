"""Cuts a connection whose answer is overdue. A server that is frozen keeps no timeout of its own."""

import math
import os
import socket
import threading
import time
from contextlib import suppress

INTERVAL_S = 0.25


class Watchdog:
    def __init__(self, descriptor: int) -> None:
        self.due = math.inf
        """By `time.monotonic`."""
        self.has_cut = False
        # The driver may close its descriptor at any time, and the number would then name another socket.
        self._socket = socket.socket(fileno=os.dup(descriptor))
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        with self._socket:
            while not self._stopped.wait(INTERVAL_S):
                if time.monotonic() > self.due:
                    self.has_cut = True
                    with suppress(OSError):
                        self._socket.shutdown(socket.SHUT_RDWR)
                    return
