"""An offset in a block's text as people know it: a line, a column, a member's path and an excerpt."""

import json
import re
from bisect import bisect_right
from itertools import islice
from typing import Any

from cachewatch.apis.blocks import Block, digest_of
from cachewatch.apis.jsonish import compact
from cachewatch.apis.lines import lines_of
from cachewatch.conversations.volatile import values_in
from cachewatch.records import ChangedLine, Passage, Record
from cachewatch.vocabulary import VOLATILE_KINDS, Kind

EXCERPT_BEFORE_CHARS, EXCERPT_AFTER_CHARS = 24, 56
PASSAGE_CHARS = 500
"""On each side of a change: a few lines, enough to tell two prompts apart that share one."""

_WORD = re.compile(r"[^\W\d_]+")


class TextChange(Record, frozen=True):
    kind: Kind
    offset: int = 0
    """In the new text."""
    old_offset: int = 0
    line: int | None = None
    column: int | None = None
    before: str | None = ""
    """None if the earlier text is no longer at hand."""
    after: str = ""
    label: int = 0
    """Tells volatile lines apart wherever they move, without holding their text."""
    path: str = ""
    """Of the member, in a tool's definition."""
    passage: Passage | None = None
    changed_lines: tuple[ChangedLine, ...] = ()


def place_of_value(block: Block, offset: int) -> TextChange:
    """The place of the timestamp that covers an offset, as it would be named once it has changed."""
    lines = lines_of(block)
    number = bisect_right(lines.ends, offset)
    start = lines.chars(number)
    starts = [start + value.start for value in values_in(block.text[start : lines.ends[number]])]
    return place_in(block, "timestamp", max((at for at in starts if at <= offset), default=offset))


def place_in(block: Block, kind: Kind, offset: int) -> TextChange:
    text, inner, path = block.text, min(offset, len(block.text)), ""
    if block.section == "tools" and text:
        path, member, within = _member_at(json.loads(text), inner)
        if not isinstance(member, str):
            return TextChange(kind, offset, after=excerpt(text, inner), path=path)
        text, inner = member, within
    line_start = text.rfind("\n", 0, inner) + 1
    label = _label(text[line_start:inner]) if kind in VOLATILE_KINDS else 0
    line, column = text.count("\n", 0, inner) + 1, inner - line_start + 1
    # What a tool or the model wrote may quote a file of the project, but no line there put it into the prompt.
    passage = None if block.section == "tool_results" or block.role == "assistant" else _passage(text, inner)
    return TextChange(kind, offset, 0, line, column, "", excerpt(text, inner), label, path, passage)


def _passage(text: str, offset: int) -> Passage:
    start = max(0, offset - PASSAGE_CHARS)
    # A lone surrogate could not be sent on from the worker.
    return Passage(text[start : offset + PASSAGE_CHARS].encode(errors="replace").decode(), offset - start)


def _member_at(value: Any, offset: int) -> tuple[str, Any, int]:
    """The path and the value of the innermost member at an offset of its compact JSON, and the offset in a string."""
    if isinstance(value, str):
        return "", value, _decoded_length(compact(value)[1 : max(1, offset)])
    members: list[tuple[str, int, Any]] = []
    if isinstance(value, dict):
        members = [(f".{key[:60]}", len(compact(key)) + 1, member) for key, member in value.items()]
    elif isinstance(value, list):
        members = [(f"[{index}]", 0, member) for index, member in enumerate(value)]
    start = 1
    for step, key_chars, member in members:
        end = start + key_chars + len(compact(member))
        if start <= offset < end:
            path, inner, within = _member_at(member, offset - start - key_chars)
            return step + path, inner, within
        start = end + 1
    return "", value, 0


def _decoded_length(escaped: str) -> int:
    return len(re.sub(r"\\(?:u[0-9a-f]{4}|.)", " ", escaped))


def _label(line_start: str) -> int:
    """Sixteen bits of a line's first two words keep lines apart, and are too few to give the words away."""
    words = [word[0] for word in islice(_WORD.finditer(line_start), 2)]
    return digest_of(" ".join(words)) & 0xFFFF if words else 0


def excerpt(text: str, offset: int = 0) -> str:
    line_start = text.rfind("\n", 0, offset) + 1
    start = max(line_start, offset - EXCERPT_BEFORE_CHARS)
    stop = offset + EXCERPT_AFTER_CHARS
    line_end = text.find("\n", offset, stop)
    if line_end == offset:
        line_end += 1  # A line break right at the change is shown, but not the untouched line after it.
    is_cut = line_end < 0 and stop < len(text)
    shown = text[start : stop if line_end < 0 else line_end]
    return ("…" if start > line_start else "") + shown + ("…" if is_cut else "")
