"""How long a replica waits for the sketch of a round that another replica is still auditing.

The round before ended before this request began, and its sketch is saved within a moment of that. So only a request
that began a moment ago can be early, and only a very fast model gives one. A worker that is behind never waits.
"""

import time
from collections.abc import Callable, Iterator

from cachewatch.exchange import Exchange

PAUSES_S = (0.02, 0.04, 0.08, 0.16, 0.32)
"""After each, the request is placed again."""


def pauses(exchange: Exchange, save: Callable[[], None]) -> Iterator[None]:
    until = (exchange.time or 0) + sum(PAUSES_S)
    for pause_s in PAUSES_S:
        if time.time() >= until:
            return
        save()  # The other replica may be waiting for this one.
        time.sleep(pause_s)
        yield
