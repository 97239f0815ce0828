"""Finds Claude Code's rewinds. The rows of a transcript form a tree, and a rewind starts a branch at an older row."""


class Branches:
    def __init__(self) -> None:
        self._reply_above: dict[str, str] = {}
        """For each row, the nearest reply on its way to the root. There is none where that way is broken."""
        self._sizes: dict[str, dict[str, int]] = {}
        """For each thread, the replies that are in its history now, in order, with the size of their prompts."""
        self._seen: set[str] = set()

    def add_row(self, row: str, parent: str | None) -> None:
        if parent in self._reply_above:
            self._reply_above[row] = self._reply_above[parent]

    def add_reply(self, thread: str, row: str | None, reply: str, prompt_tokens: int) -> int | None:
        """If it follows a rewind, returns the size of the last prompt that is left, or 0 if that is not known."""
        if row is None:
            return None
        above, self._reply_above[row] = self._reply_above.get(row), reply
        if reply in self._seen:
            return None
        self._seen.add(reply)
        sizes = self._sizes.setdefault(thread, {})
        left = None
        if above and sizes and above != next(reversed(sizes)):
            while sizes and above != next(reversed(sizes)):
                sizes.popitem()
            left = sizes.get(above, 0)
        sizes[reply] = prompt_tokens
        return left

    def start_over(self, thread: str) -> None:
        """After a compaction."""
        self._sizes.pop(thread, None)
