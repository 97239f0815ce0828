"""The *outline* of a block: the digests by which a later version of it can be told apart, and how. It holds no text."""

import json
import re
from functools import lru_cache

import msgspec

from cachewatch.apis.blocks import Block, digest_of
from cachewatch.apis.facts import fact
from cachewatch.apis.lines import lines_of
from cachewatch.conversations.volatile import shape_of, values_in

END_CHARS = 40
"""A result that keeps this much of its start or its end was cut, not replaced."""
SHAPED_LINES = 1500
"""At each end of the client's own text. Changes further in are `edited`."""
SHAPED_OUTPUT_LINES = 2
"""At each end of what a model or a tool wrote, which is most of a history. A stamp on it is seldom in the middle."""
MAX_SORTED_CHARS = 200_000
"""A larger block is not checked for a new order of its words."""
MAX_VALUES = 16
VALUE_DIGEST_MASK = 0xFFFF
"""Sixteen bits are enough to see that a value has changed."""

_WORD = re.compile(r"\w+")


class Shape(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A line that holds volatile values."""

    words: int
    values: tuple[int, ...]
    """Sixteen bits of each."""


class Outline(msgspec.Struct, frozen=True, array_like=True, gc=False):
    text: int
    without_spaces: int
    start: int
    end: int
    sorted_words: int
    sorted_keys: int
    """Of JSON. These two are 0 where they were not taken."""
    shapes: dict[int, Shape]
    """By the number of the line, as `apis.lines` counts them."""

    def has_same_words(self, other: "Outline") -> bool:
        """In any order and spacing, as when JSON is serialized again."""
        if self.without_spaces == other.without_spaces:
            return True
        return self.sorted_words != 0 and self.sorted_words == other.sorted_words


@fact("outline", Outline)
def outline_of(block: Block) -> Outline:
    text = block.text
    is_output = block.role == "assistant" or block.form == "result"
    sorted_keys = sorted_words = 0
    if len(text) <= MAX_SORTED_CHARS:
        sorted_keys = _sorted_keys(text)
        if sorted_keys or not is_output:
            sorted_words = digest_of(" ".join(sorted(_WORD.findall(text))))
    return Outline(
        text=digest_of(text),
        without_spaces=digest_of("".join(text.split())),
        start=digest_of(text[:END_CHARS]),
        end=digest_of(text[-END_CHARS:]),
        sorted_words=sorted_words,
        sorted_keys=sorted_keys,
        shapes=_shapes(block, SHAPED_OUTPUT_LINES if is_output else SHAPED_LINES),
    )


def _sorted_keys(text: str) -> int:
    if text.lstrip()[:1] not in ("{", "["):
        return 0
    try:
        return digest_of(json.dumps(json.loads(text), sort_keys=True))
    except (ValueError, RecursionError):
        return 0


def _shapes(block: Block, at_each_end: int) -> dict[int, Shape]:
    lines, text = lines_of(block), block.text
    count = len(lines.ends)
    first = range(min(at_each_end, count))
    last = range(max(first.stop, count - at_each_end), count)
    return {number: shape for number in (*first, *last) if (shape := line_shape(lines.line(text, number)))}


def line_shape(line: str) -> Shape | None:
    # A block that changes in one line in each round would have all its other lines searched each time.
    return _remembered_shape(line) if len(line) <= _REMEMBERED_LINE_CHARS else _shape(line)


def _shape(line: str) -> Shape | None:
    values = values_in(line)
    if not values:
        return None
    digests = [digest_of(line[value.start : value.end]) & VALUE_DIGEST_MASK for value in values[:MAX_VALUES]]
    return Shape(digest_of(shape_of(line, values)), tuple(digests))


_REMEMBERED_LINE_CHARS = 400
_remembered_shape = lru_cache(maxsize=10_000)(_shape)
