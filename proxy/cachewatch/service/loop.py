"""The event loop that commands run the service on."""

import asyncio
import gc
import resource
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from cachewatch.collector import collect_often

WANTED_OPEN_FILES = 65536
"""Each stream takes two sockets, and the usual soft limit is 256 or 1,024."""
HEAP_BLOCK_BYTES = 8 * 2**20

Result = TypeVar("Result")


def run_loop(main: Coroutine[Any, Any, Result]) -> Result:
    # Everything imported so far lives for ever; a full collection that walks it would pause every stream.
    gc.freeze()
    collect_often()
    _keep_heap_warm()
    with asyncio.Runner(loop_factory=_fastest_loop()) as runner:
        return runner.run(main)


def allow_many_streams() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = WANTED_OPEN_FILES if hard == resource.RLIM_INFINITY else min(WANTED_OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _keep_heap_warm() -> None:
    """glibc hands the pages of each large body back to the kernel, and faults them in again for the next request.

    Freeing one block raises its thresholds to twice that block's size (mallopt(3)). Elsewhere this does nothing.
    """
    bytes(HEAP_BLOCK_BYTES)


def _fastest_loop() -> Callable[[], asyncio.AbstractEventLoop]:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop
    return uvloop.new_event_loop
