"""Tells a call of its caller's recent calls that were audited apart from it.

Calls with content are compared only with others whose content has the same layout, and calls without only with others
without. So the rounds of one conversation can lie in several sources, none of which sees what the others did. Names
alone choose these calls, and the audit decides which of them came between two rounds.
"""

from collections import deque
from collections.abc import Hashable
from dataclasses import replace

from cachewatch.apis.call import Call
from cachewatch.apis.prompt import Interim
from cachewatch.lru import Lru

MAX_CALLERS = 2000
MAX_CALLS = 32
"""For one caller."""
MAX_CALLED = 16
"""Of one reply. Few ask for more tools at once."""


class Interims:
    """Give it calls in the order in which they ended."""

    def __init__(self) -> None:
        self._recent: Lru[Hashable, deque[tuple[str, Interim]]] = Lru(MAX_CALLERS)

    def added_to(self, call: Call, agent: str) -> Call:
        usage, session = call.reply.usage, call.identity.session
        if usage is None or call.time is None:
            return call
        recent = self._recent.setdefault((call.app, session, agent, call.user, call.model), deque(maxlen=MAX_CALLS))
        apart = tuple(interim for source, interim in recent if source != call.source)
        recent.append((call.source, Interim(call.time, usage.input_total, call.reply.called[:MAX_CALLED])))
        # With neither content nor a session, a call is only ever linked to the round right before it.
        if apart and (call.request or session):
            return replace(call, interim=apart)
        return call
