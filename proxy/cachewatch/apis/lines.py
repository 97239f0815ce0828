"""A block's text as digests of its lines, which is enough to tell how much of it was sent before."""

import re
from array import array
from itertools import accumulate
from typing import NamedTuple

from cachewatch.apis.blocks import Block, digest_of

LONG_LINE_CHARS = 400
"""A longer line is cut into clauses, so that one changed word does not stand for a whole page."""

_CLAUSE_END = re.compile(r'(?<=[.!?;,] )|(?<=[。,;])|(?<=["\]}],)')
_WORD = re.compile(r"\w+")


class Lines(NamedTuple):
    digests: "array[int]"
    """Blind to the white space around a line."""
    ends: "array[int]"
    """The offset in the text at which each line ends."""

    def chars(self, count: int) -> int:
        """The length of the first `count` lines."""
        return self.ends[count - 1] if count else 0


def lines_of(block: Block) -> Lines:
    if Lines not in block.memo:
        pieces = split_lines(block.text)
        digests = array("Q", [digest_of(piece.strip()) for piece in pieces])
        block.memo[Lines] = Lines(digests, array("L", accumulate(map(len, pieces))))
    lines: Lines = block.memo[Lines]
    return lines


def split_lines(text: str) -> list[str]:
    """The pieces are as long as the text in all."""
    pieces = []
    # Text inside JSON has its line breaks escaped.
    for line in text.replace("\\n", " \n").splitlines(keepends=True):
        if len(line) > LONG_LINE_CHARS:
            pieces += _CLAUSE_END.split(line)
        else:
            pieces.append(line)
    return pieces


def words_digest(block: Block) -> int:
    """The same for the same words in any order and spacing, as when JSON is serialized again."""
    if words_digest not in block.memo:
        block.memo[words_digest] = digest_of(" ".join(sorted(_WORD.findall(block.text))))
    digest: int = block.memo[words_digest]
    return digest
