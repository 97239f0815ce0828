"""A block's text as digests of its lines, which is enough to tell how much of it was sent before."""

import re
from array import array
from itertools import accumulate
from typing import NamedTuple

from cachewatch.apis.blocks import Block, digest_of

LONG_LINE_CHARS = 400
"""A longer line is cut into clauses, so that one changed word does not stand for a whole page."""

_CLAUSE_END = re.compile(r'(?<=[.!?;,] )(?!\d)|(?<=[。,;])|(?<=["\]}],)')
_MEMBER_START = re.compile(r'(?<=[,{])(?=")')


class Lines(NamedTuple):
    digests: "array[int]"
    """Blind to the white space around a line."""
    ends: "array[int]"
    """The offset in the text at which each line ends."""

    def chars(self, count: int) -> int:
        """The length of the first `count` lines."""
        return self.ends[count - 1] if count else 0

    def length(self, number: int) -> int:
        return self.ends[number] - self.chars(number)


def lines_of(block: Block) -> Lines:
    if Lines not in block.memo:
        pieces = split_lines(block)
        # A bracket that closes a definition's member moves when another member is added.
        around = ' \n"{}[],' if block.section == "tools" else None
        digests = array("Q", [digest_of(piece.strip(around)) for piece in pieces])
        block.memo[Lines] = Lines(digests, array("I", accumulate(map(len, pieces))))
    lines: Lines = block.memo[Lines]
    return lines


def split_lines(block: Block) -> list[str]:
    """The pieces are as long as the text in all. In a tool's definition, each member starts a line."""
    pieces = []
    # Text inside JSON has its line breaks escaped.
    for line in block.text.replace("\\n", " \n").splitlines(keepends=True):
        for part in _MEMBER_START.split(line) if block.section == "tools" else (line,):
            if len(part) > LONG_LINE_CHARS:
                pieces += _CLAUSE_END.split(part)
            else:
                pieces.append(part)
    return pieces
