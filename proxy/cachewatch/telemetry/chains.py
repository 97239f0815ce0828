"""Finds the round before a call of which only the usage is known, and which names no conversation.

A model that stops for a tool's result is called again with all that it had, its own output and the result. So a call
continues an earlier one that waits for a tool, has ended, and is smaller in that way. If several fit, the one whose
cached tokens it read exactly is taken. Failing that it continues none, since a wrong link would invent a miss.

Some calls do not say why they stopped. In OpenAI's Agents SDK the span of the tool says it, which may come much later.
"""

from collections.abc import Hashable
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from cachewatch.apis.call import Call
from cachewatch.apis.reply import Usage
from cachewatch.lru import Lru
from cachewatch.telemetry.account import SPAN_ERROR_S, Origin
from cachewatch.telemetry.tool_runs import ToolRuns, is_told_by_tools

MAX_TOOL_S = 600
"""A call that has waited longer for its tool is taken to be abandoned."""
MAX_CALLERS = 2000
MAX_WAITING = 32
"""For one caller."""


class _Waiting(NamedTuple):
    thread: str
    end: float
    usage: Usage
    unconfirmed: Origin | None
    """Of a call that waits only if a tool turns out to have run after it."""


class Chains:
    def __init__(self, tool_runs: ToolRuns) -> None:
        self._tool_runs = tool_runs
        self._waiting: Lru[Hashable, list[_Waiting]] = Lru(MAX_CALLERS)

    def thread_of(self, call: Call, caller: Hashable, origin: Origin, awaits_tool: bool) -> str:
        """Give it calls in the order in which they ended. Only calls of one `caller` are linked."""
        usage = call.reply.usage
        thread = xxh3_64_hexdigest(ascii((caller, call.reply.id, call.time, usage)).encode())
        if usage is None or call.time is None:
            return thread
        waiting = self._waiting.setdefault(caller, [])
        waiting[:] = [it for it in waiting[-MAX_WAITING:] if call.time - it.end <= MAX_TOOL_S]
        fitting = [it for it in waiting if self._is_ready(it, call.time) and _has_grown(it.usage, usage)]
        if len(fitting) > 1:
            fitting = [it for it in fitting if 0 < usage.cache_read == it.usage.cache_read + it.usage.cache_write]
        if len(fitting) == 1:
            waiting.remove(fitting[0])
            thread = fitting[0].thread
        if awaits_tool or is_told_by_tools(origin):
            end = call.time + (call.duration_s or 0)
            waiting.append(_Waiting(thread, end, usage, None if awaits_tool else origin))
        return thread

    def _is_ready(self, waiting: _Waiting, time: float) -> bool:
        if waiting.unconfirmed:
            return self._tool_runs.ran_after(waiting.unconfirmed, until=time)
        return waiting.end <= time + SPAN_ERROR_S


def _has_grown(before: Usage, after: Usage) -> bool:
    """Thinking need not be sent back."""
    return after.input_total > before.input_total + before.output - before.reasoning
