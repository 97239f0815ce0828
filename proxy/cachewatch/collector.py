"""When Python's garbage collector runs. The setting holds for a whole process, so it is made only here.

Loading, auditing and summing make many objects and almost no cycles. At Python's own threshold the collector searches
them in vain, for about a twentieth of the time. Only the relay needs it often: a request that ends in an error may
hold its bodies in a cycle.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

SELDOM_OBJECTS = 50_000
OFTEN_OBJECTS = 700
"""Python's own threshold."""


def collect_seldom() -> None:
    """For the start of a process. Its last collection is left out too, as that would only delay the exit."""
    gc.set_threshold(SELDOM_OBJECTS)
    atexit.register(gc.freeze)


def collect_often() -> None:
    gc.set_threshold(OFTEN_OBJECTS)


@contextmanager
def collecting_seldom() -> Iterator[None]:
    usual = gc.get_threshold()
    gc.set_threshold(SELDOM_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
