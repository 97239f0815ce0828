"""Finds Claude Code's rewinds. The rows of a transcript form a tree, and a rewind starts a branch at an older row."""

from collections.abc import Iterator
from typing import NamedTuple

_START = ""
"""Stands above the first reply of a history, and has no prompt."""


class _Reply(NamedTuple):
    above: str
    prompt_tokens: int


class Branches:
    def __init__(self) -> None:
        self._reply_above: dict[str, str] = {}
        """For each row, the nearest reply on its way to the root. There is none where that way is broken."""
        self._replies: dict[str, _Reply] = {}
        self._latest: dict[str, str] = {}
        """By thread."""

    def add_row(self, row: str, parent: str | None, is_prompt: bool) -> None:
        if parent in self._reply_above:
            self._reply_above[row] = self._reply_above[parent]
        elif parent is None and is_prompt:
            self._reply_above[row] = _START

    def add_reply(self, thread: str, row: str, reply: str, prompt_tokens: int) -> int | None:
        """If it does not follow its thread's latest reply, returns the size of the last prompt that both follow."""
        latest = self._latest.get(thread)
        above = self._reply_above.get(row, latest) if latest else None
        if row:
            self._reply_above[row] = reply
        if reply in self._replies:
            return None
        self._replies[reply], self._latest[thread] = _Reply(above or _START, prompt_tokens), reply
        if latest is None or above == latest:
            return None
        left_behind = set(self._upwards(latest))
        shared = (each for each in self._upwards(above or _START) if each in left_behind)
        return next((self._replies[each].prompt_tokens for each in shared), 0)

    def start_over(self, thread: str) -> None:
        """After a compaction."""
        self._latest.pop(thread, None)

    def _upwards(self, reply: str) -> Iterator[str]:
        while reply != _START:
            yield reply
            reply = self._replies[reply].above
