"""A block's text as digests of its lines, which is enough to tell how much of it was sent before."""

import re
from collections.abc import Iterable
from itertools import accumulate
from operator import sub
from zlib import crc32

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import Words, fact

LONG_LINE_CHARS = 400
"""A longer line is cut into clauses, so that one changed word does not stand for a whole page."""

_CLAUSE_END = re.compile(r'(?<=[.!?;,] )(?!\d)|(?<=[。,;])|(?<=["\]}],)')
_MEMBER_START = re.compile(r'(?<=[,{])(?=")')
BLANK_LINE = crc32(b"")


class Lines:
    __slots__ = ("digests", "ends")

    def __init__(self, digests: Words, lengths: Iterable[int]) -> None:
        self.digests = digests
        """Blind to the white space around a line."""
        self.ends = Words.of(accumulate(lengths))
        """The offset in the text at which each line ends."""

    def chars(self, count: int) -> int:
        """The length of the first `count` lines."""
        end: int = self.ends[count - 1] if count else 0
        return end

    def length(self, number: int) -> int:
        return self.chars(number + 1) - self.chars(number)

    def lengths(self) -> list[int]:
        return list(map(sub, self.ends, (0, *self.ends)))

    def line(self, text: str, number: int) -> str:
        return _with_real_breaks(text[self.chars(number) : self.ends[number]])

    def to_stored(self) -> tuple[Words, list[int]]:
        """Most lengths pack into one byte."""
        return self.digests, self.lengths()

    @classmethod
    def from_stored(cls, value: tuple[bytes, list[int]]) -> "Lines":
        return cls(Words.of(value[0]), value[1])


@fact("lines", Lines)
def lines_of(block: Block) -> Lines:
    pieces = _split(block)
    # A bracket that closes a definition's member moves when another member is added.
    around = ' \n"{}[],' if block.section == "tools" else None
    digests = [crc32(piece.strip(around).encode("utf-8", "surrogatepass")) for piece in pieces]
    return Lines(Words.of(digests), map(len, pieces))


def _split(block: Block) -> list[str]:
    """The pieces are as long as the text in all. In a tool's definition, each member starts a line."""
    lines = _with_real_breaks(block.text).splitlines(keepends=True)
    if block.section == "tools":
        lines = [member for line in lines for member in _MEMBER_START.split(line)]
    if max(map(len, lines), default=0) <= LONG_LINE_CHARS:
        return lines
    pieces: list[str] = []
    for line in lines:
        pieces += _CLAUSE_END.split(line) if len(line) > LONG_LINE_CHARS else [line]
    return pieces


def _with_real_breaks(text: str) -> str:
    """Text inside JSON has its line breaks escaped. The length stays the same."""
    return text.replace("\\n", " \n")
