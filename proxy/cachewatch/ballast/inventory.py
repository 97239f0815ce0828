"""What is known about each block of a growing prompt. A round that only appends costs only its new blocks."""

from array import array
from collections import deque
from dataclasses import dataclass

from cachewatch.apis.blocks import Block
from cachewatch.ballast.markup import markup_share
from cachewatch.config import Ballast
from cachewatch.tokens.estimate import text_counts

LINE_MIN_CHARS = 24
"""Shorter lines, such as a closing brace, repeat by chance. They neither start nor end a repeated stretch."""
SENTENCES_FROM_CHARS = 400
BYTES_PER_LINE = 60
BYTES_PER_ENTRY = 200


@dataclass(slots=True)
class Answer:
    """One content that a call returned. All its copies are superseded together."""

    superseded: bool = False


@dataclass(slots=True)
class Stock:
    index: int
    turn: int
    """Model turns before the block."""
    tool: str = ""
    duplicate_share: float = 0.0
    markup_share: float = 0.0
    answer: Answer | None = None


class Inventory:
    def __init__(self, settings: Ballast) -> None:
        self._settings = settings
        self.blocks: list[Block] = []
        self.turns = 0
        self.entries: list[Stock] = []
        """Of results, media and repeated text: whatever is or may become ballast."""
        self.tool_at: dict[int, str] = {}
        self.called: set[str] = set()
        self._calls: dict[str, deque[Block]] = {}
        self._answering: Block | None = None
        self._answers: dict[int, dict[int, Answer]] = {}
        self._earlier_answer: dict[int, Answer] = {}
        self._contents: set[int] = set()
        self._lines: set[int] = set()

    @property
    def size_bytes(self) -> int:
        return len(self._lines) * BYTES_PER_LINE + len(self.blocks) * BYTES_PER_ENTRY

    def adopt(self, blocks: list[Block], head_end: int) -> bool:
        """Whether the entries hold for these blocks too. A clock in the head does not spoil them."""
        known = len(self.blocks)
        if known < head_end or self.blocks[head_end:] != blocks[head_end:known] or len(blocks) < known:
            return False
        if head_end and self.blocks[head_end - 1].section not in ("tools", "system"):
            return False
        self.blocks[:head_end] = blocks[:head_end]
        return True

    def extend(self, blocks: list[Block]) -> None:
        for block in blocks:
            previous = self.blocks[-1] if self.blocks else None
            self.turns += block.role == "assistant" and (previous is None or previous.role != "assistant")
            entry = Stock(len(self.blocks), self.turns)
            self.blocks.append(block)
            if block.form == "call":
                self.called.add(block.name)
                self._calls.setdefault(block.call_id or block.name, deque()).append(block)
            elif block.form == "result" or block.call_id:
                self._note_answer(block, entry, previous)
            if block.form in ("result", "text", "document", "media") and block.role != "assistant":
                self._note_content(block, entry)

    def _note_answer(self, block: Block, entry: Stock, previous: Block | None) -> None:
        same_answer = previous and previous.form != "call" and block.call_id and previous.call_id == block.call_id
        if not same_answer:
            waiting = self._calls.get(block.call_id or block.name)
            self._answering = waiting.popleft() if waiting else None
            self._earlier_answer = self._answers.pop(self._answering.content, {}) if self._answering else {}
            for earlier in self._earlier_answer.values():
                earlier.superseded = True
        entry.tool = self.tool_at[entry.index] = self._answering.name if self._answering else block.name
        if self._answering:
            # One copy is needed. An equal answer is the duplicate; a different one replaces the old.
            answers = self._answers.setdefault(self._answering.content, {})
            entry.answer = answers.setdefault(block.content, self._earlier_answer.get(block.content) or Answer())
            entry.answer.superseded = False

    def _note_content(self, block: Block, entry: Stock) -> None:
        settings = self._settings
        tokens = text_counts(block).tokens
        replaces = entry.answer and self._earlier_answer and block.content not in self._earlier_answer
        if block.media or tokens >= settings.duplicate_min_tokens:
            share = 1.0 if block.content in self._contents else self._repeated_share(block, tokens)
            entry.duplicate_share = 0.0 if replaces else share
            self._contents.add(block.content)
        if tokens >= settings.markup_min_tokens and block.section != "system":
            if markup_share not in block.memo:
                block.memo[markup_share] = markup_share(block.text, tokens)
            entry.markup_share = block.memo[markup_share] * (
                block.memo[markup_share] * tokens >= settings.markup_min_tokens
            )
        if block.form in ("result", "media") or entry.duplicate_share or entry.markup_share:
            self.entries.append(entry)

    def _repeated_share(self, block: Block, tokens: int) -> float:
        digests, ends = _lines(block)
        repeated = 0
        if not self._lines.isdisjoint(digests):
            enough = self._settings.duplicate_min_tokens * len(block.text) / tokens
            stretch = start = 0
            for digest, end in zip((*digests, None), (*ends, 0), strict=True):
                if digest in self._lines:
                    stretch += end - start
                else:
                    repeated += stretch * (stretch >= enough)
                    stretch = 0
                start = end
        self._lines.update(digests)
        return min(1.0, repeated / max(1, len(block.text)))


def _lines(block: Block) -> tuple["array[int]", "array[int]"]:
    """The digest and the end offset of each line that is long enough to mean something."""
    if _lines not in block.memo:
        digests, ends, end = array("q"), array("q"), 0
        # Text inside JSON has its line breaks escaped.
        for line in block.text.replace("\\n", " \n").split("\n"):
            for piece in line.replace(". ", ".\n").split("\n") if len(line) > SENTENCES_FROM_CHARS else (line,):
                end += len(piece) + 1
                if len(piece) >= LINE_MIN_CHARS:
                    digests.append(hash(piece.strip()))
                    ends.append(end)
        block.memo[_lines] = digests, ends
    lines: tuple[array[int], array[int]] = block.memo[_lines]
    return lines
