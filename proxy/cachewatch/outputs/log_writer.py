"""Writes log lines from a thread, so that a terminal or pipe that stops reading never stalls the relay."""

import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

MAX_WAITING_LINES = 10_000
"""A few megabytes. Later lines are counted and dropped until the reader returns."""
GATHER_S = 0.02
"""The thread rests this long when it has caught up. Waking it for each line costs the relay a tenth of its time."""


class LogWriter:
    """The last stage of structlog. `describe_gap` words the line that stands in for dropped ones."""

    def __init__(self, fd: int, describe_gap: Callable[[int], str]) -> None:
        self._fd, self._describe_gap = fd, describe_gap
        self._waiting: queue.SimpleQueue[str | threading.Event | None] = queue.SimpleQueue()
        self._dropped = 0
        self._thread = threading.Thread(target=self._write_lines, name="log", daemon=True)
        self._thread.start()

    def msg(self, line: str) -> None:
        if self._waiting.qsize() >= MAX_WAITING_LINES:
            self._dropped += 1
            return
        self._note_gap()
        self._waiting.put(line)

    debug = info = warning = error = critical = msg

    def flush(self, timeout_s: float) -> None:
        self._note_gap()
        written = threading.Event()
        self._waiting.put(written)
        written.wait(timeout_s)

    def close(self, timeout_s: float) -> None:
        self._note_gap()
        self._waiting.put(None)
        self._thread.join(timeout_s)

    def _note_gap(self) -> None:
        if self._dropped:
            self._waiting.put(self._describe_gap(self._dropped))
            self._dropped = 0

    def _write_lines(self) -> None:
        while (item := self._waiting.get()) is not None:
            if isinstance(item, threading.Event):
                item.set()
                continue
            self._write(item)
            if self._waiting.empty():
                time.sleep(GATHER_S)

    def _write(self, line: str) -> None:
        """Not through sys.stderr: a thread that blocks while holding its lock would hang the interpreter's exit."""
        data = f"{line}\n".encode(errors="backslashreplace")
        # After a closed pipe or a full disk, there is nowhere left to say so.
        with suppress(OSError):
            while data:
                data = data[os.write(self._fd, data) :]
