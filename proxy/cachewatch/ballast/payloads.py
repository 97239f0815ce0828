"""Two ways in which one result is larger than what it says: it holds its payload twice, or its JSON inflates it."""

import html
import json
import re
from typing import Any

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import fact
from cachewatch.text import letters_of
from cachewatch.tokens.encoder import count_tokens
from cachewatch.tokens.estimate import text_counts

STRETCHES = 64
"""A text is looked for in itself in so many stretches, which bounds the work and makes the error a 64th."""
MIN_STRETCH_LETTERS = 100
MAX_COPIES = 2
"""Before a stretch. One that comes more often is a pattern in the data, such as a row of zeros."""
MIN_REPEATED_SHARE = 0.3
"""Any source file or table repeats some of itself. A second copy is half of a result, less what wraps it."""
MIN_INFLATED_SHARE = 0.2
"""Less is not worth a change to a tool."""
MAX_PREAMBLE_CHARS = 200
MAX_JSON_CHARS = 2_000_000

_ESCAPED_CHARACTERS = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_ESCAPED_BYTES = re.compile(r"(?:\\x[0-9a-fA-F]{2})+")
_ENTITIES = re.compile(r"(?:&#x?[0-9a-fA-F]{2,6};)+")
_OPENS_OBJECT = re.compile(r"[\[{]")
_OPENS_JSON = re.compile(r'\s*["\[{]')


@fact("repeated", float)
def repeated_share_of(block: Block) -> float:
    """The share of a result that repeats an earlier part of it, in whatever quoting."""
    if not _may_be_output(block) or block.chars < 2 * MIN_STRETCH_LETTERS:
        return 0.0
    letters = letters_of(block.text)
    size = max(MIN_STRETCH_LETTERS, len(letters) // STRETCHES)
    starts = range(size, len(letters) - size + 1, size)
    repeated = sum(0 < letters.count(letters[start : start + size], 0, start) <= MAX_COPIES for start in starts)
    share = repeated * size / max(1, len(letters))
    return share if share >= MIN_REPEATED_SHARE else 0.0


@fact("inflated", float)
def inflated_share_of(block: Block) -> float:
    """The share of a result's tokens that is indentation, escapes, or JSON inside a JSON string."""
    if not _may_be_output(block) or block.chars > MAX_JSON_CHARS:
        return 0.0
    plain = _plain(block.text)
    if len(plain) == block.chars:
        return 0.0
    share = 1 - count_tokens(plain) / max(1, text_counts(block).tokens)
    return share if share >= MIN_INFLATED_SHARE else 0.0


def _may_be_output(block: Block) -> bool:
    return block.form == "result" or (block.form == "text" and block.section == "user")


def _plain(text: str) -> str:
    """A line of prose or a code fence may stand around the JSON."""
    opening = _OPENS_JSON.match(text) or _OPENS_OBJECT.search(text, 0, MAX_PREAMBLE_CHARS)
    if opening is None:
        return _unescaped(text)
    start = opening.end() - 1
    try:
        stated, end = json.JSONDecoder().raw_decode(text, start)
        value = _decoded(stated)
        # A space after each comma and colon is what most libraries write unasked.
        if value == stated and len(json.dumps(value, ensure_ascii=False)) >= end - start:
            return _unescaped(text)
        compact = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except (ValueError, RecursionError):
        return _unescaped(text)
    return text[:start] + compact + text[end:]


def _unescaped(text: str) -> str:
    if "\\u" in text:
        text = _ESCAPED_CHARACTERS.sub(lambda match: json.loads(f'"{match[0]}"'), text)
    if "\\x" in text:
        text = _ESCAPED_BYTES.sub(
            lambda match: bytes.fromhex(match[0].replace("\\x", "")).decode(errors="replace"), text
        )
    return _ENTITIES.sub(lambda match: html.unescape(match[0]), text) if "&#" in text else text


def _decoded(value: Any) -> Any:
    """With each string that holds JSON replaced by what it holds."""
    if isinstance(value, dict):
        return {key: _decoded(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(_decoded, value))
    if isinstance(value, str) and _OPENS_JSON.match(value):
        try:
            return _decoded(json.loads(value))
        except ValueError:
            return value
    return value
