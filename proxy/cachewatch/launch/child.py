"""Runs the command on our own terminal, and passes on the signals that were meant for it."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_ASKING_TO_STOP = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
_PASSED_ON = (*_ASKING_TO_STOP, signal.SIGUSR1, signal.SIGUSR2)


class CannotStart(Exception):
    def __init__(self, program: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        super().__init__(f"cannot run {program}: {'command not found' if missing else error.strerror}")
        self.status = 127 if missing else 126


async def run_child(command: Sequence[str], environ: Mapping[str, str], stop_waiting: Callable[[], object]) -> int:
    """Returns the exit status as a shell would. Once the child is gone, a signal to stop calls `stop_waiting`."""

    def on_signal(number: signal.Signals) -> None:
        if child.returncode is not None:
            if number in _ASKING_TO_STOP:
                stop_waiting()
        # The terminal sends Ctrl-C to the child as well, and many agents take a second one as the order to quit.
        elif not (number in _FROM_KEYBOARD and _in_foreground()):
            child.send_signal(number)

    loop = asyncio.get_running_loop()
    # What is ignored, as under nohup, has to stay ignored for the child.
    handled = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    for number in handled:
        loop.add_signal_handler(number, on_signal, number)
    try:
        # Descriptors that the shell opened for the command, as in <(...), stay open. Ours close on exec.
        child = subprocess.Popen(command, env=environ, close_fds=False)
    except OSError as error:
        for number in handled:
            loop.remove_signal_handler(number)
        raise CannotStart(command[0], error) from None
    status = await asyncio.to_thread(child.wait)
    # Python gives a death by signal as its negative number, and a shell as 128 plus the number.
    return status if status >= 0 else 128 - status


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
