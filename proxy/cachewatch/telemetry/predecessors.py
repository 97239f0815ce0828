"""Lets usage judge a call without content against the calls with content before it.

Emitters cut or drop content past some size, so a growing conversation loses it midway, where a miss costs most. A
prompt is never compared with usage, so the calls with content are also kept as usage alone, until one without follows.
"""

from collections import deque
from dataclasses import replace

from cachewatch.apis.call import Call
from cachewatch.lru import Lru

MAX_THREADS = 2000
MAX_CALLS = 4
"""For one thread. Where only the session is named, the latest calls may be those of other agents."""

_Names = tuple[str, str, str]


class Predecessors:
    """Give it calls without their requests, in the order in which they ended."""

    def __init__(self) -> None:
        self._by_names: Lru[_Names, deque[Call]] = Lru(MAX_THREADS)

    def keep(self, call: Call) -> None:
        self._by_names.setdefault(_names_of(call), deque(maxlen=MAX_CALLS)).append(call)

    def added_to(self, call: Call) -> Call:
        names = _names_of(call)
        kept = self._by_names.get(names)
        if kept is None:
            return call
        self._by_names.discard(names)
        return replace(call, predecessors=tuple(kept))


def _names_of(call: Call) -> _Names:
    return call.app, call.identity.session, call.identity.thread
