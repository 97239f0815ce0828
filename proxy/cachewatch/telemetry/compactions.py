"""Marks the call that follows a compaction, for emitters that tell which calls ask for a summary.

Usage alone shows a compaction only if the prompt shrinks by much, and would take a small one for a miss. A summary may
be asked for well ahead, or never be used, so it is the next prompt of its thread to shrink that has taken it in.
"""

from dataclasses import dataclass, replace

from cachewatch.apis.call import Call
from cachewatch.lru import Lru

MAX_THREADS = 10_000


@dataclass(slots=True)
class _Thread:
    prompt_tokens: int = 0
    has_summary: bool = False


class Compactions:
    """Give it calls in the order in which they ended."""

    def __init__(self) -> None:
        self._threads: Lru[tuple[str, str, str], _Thread] = Lru(MAX_THREADS)

    def marked(self, call: Call) -> Call:
        usage, identity = call.reply.usage, call.identity
        if usage is None or not identity.thread:
            return call
        if identity.asks_for_summary:
            self._threads.setdefault((call.app, identity.session, identity.parent), _Thread()).has_summary = True
            return call
        thread = self._threads.setdefault((call.app, identity.session, identity.thread), _Thread())
        has_shrunk = usage.input_total < thread.prompt_tokens
        thread.prompt_tokens = usage.input_total
        if not (has_shrunk and thread.has_summary):
            return call
        thread.has_summary = False
        return replace(call, identity=replace(identity, follows_compaction=True))
