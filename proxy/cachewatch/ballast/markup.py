"""Raw HTML and base64 sent as text, and what would be left of them as plain text."""

import json
import re
import string
from collections import Counter
from collections.abc import Iterator
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import fact
from cachewatch.tokens.encoder import count_tokens
from cachewatch.tokens.estimate import text_counts

BASE64_MIN_CHARS = 400
MIN_CAPITALS_SHARE = 0.2
"""Half of what base64 has on average."""
MIN_DISTINCT_CHARS = 21
"""A third of its alphabet."""
SAMPLE_CHARS = 2000
"""The start of a text is enough to tell source code from a page, or base64 from other long runs."""
MIN_PAGE_TAGS = 3
"""Prose may quote a tag or two."""
MAX_HTML_CHARS = 2_000_000
MAX_OPEN_TAGS = 20_000
"""HTML parsing is quadratic in the depth of unclosed tags, so such a document is left as it is."""

_PAGE_TAG = re.compile(r"</(?:div|span|p|a|li|td|tr|script|style|html|body|h[1-6]|table|ul|section)>", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([a-z][a-z0-9-]*)")
_NEVER_NESTED = frozenset({"br", "hr", "img", "input", "link", "meta", "option", "p"})
_COMPONENT = re.compile(r"\s*(?:\d+[\t→]\s*)?<(?:template|script)\b")
_SOURCE_CODE = re.compile(
    r"^\s*(?:\d+[\t→]\s*)?(?:import|export|def|from|package|#include)\b.*[;:\"'{]\s*$", re.MULTILINE
)

# Base64 is sought in a text's *shape*: each character of the alphabet becomes `b`, a newline stays, and all else
# becomes a space. It is one long line, or at least seven wrapped lines of 60 characters or more.
_BASE64 = re.compile(rb"(?<!b)(?:b{%d,}(?:\nb{60,})*|(?:b{60,}+\n){7,}b*)" % BASE64_MIN_CHARS)
_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=_-"
_CAPITALS = string.ascii_uppercase.encode()
_SHAPE_OF_BYTE = dict.fromkeys(_ALPHABET, b"b") | {ord("\n"): b"\n"}
_SHAPE = b"".join(_SHAPE_OF_BYTE.get(byte, b" ") for byte in range(256))


def is_html(text: str) -> bool:
    """Components in a source file hold tags too, but there the markup is the point."""
    if text.count("</") < MIN_PAGE_TAGS:
        return False
    return len(_PAGE_TAG.findall(text)) >= MIN_PAGE_TAGS and not _starts_as_code(text)


def _starts_as_code(text: str) -> bool:
    if _COMPONENT.match(text) and "<template" in text:
        return True
    return _SOURCE_CODE.search(text[: min(SAMPLE_CHARS, text.find("<"))]) is not None


def extract_text(html: str) -> str:
    if len(html) > MAX_HTML_CHARS:
        return "\n".join(
            extract_text(html[start : start + MAX_HTML_CHARS]) for start in range(0, len(html), MAX_HTML_CHARS)
        )
    if html.count("<") > MAX_OPEN_TAGS and _depth(html) > MAX_OPEN_TAGS:
        return html
    tree = LexborHTMLParser(html.encode(errors="replace"))
    tree.strip_tags(["script", "style", "noscript", "svg", "template"])
    return " ".join(tree.text(separator=" ").split())


def _depth(html: str) -> int:
    """The most tags that are open at once. An end tag closes only one of its own name."""
    open_tags: Counter[str] = Counter()
    depth = deepest = 0
    for slash, name in _TAG.findall(html.lower()):
        if name not in _NEVER_NESTED and (open_tags[name] or not slash):
            step = -1 if slash else 1
            open_tags[name] += step
            depth += step
            deepest = max(deepest, depth)
    return deepest


def without_base64(text: str) -> str:
    raw = text.encode(errors="replace")
    shape = raw.translate(_SHAPE)
    if b"b" * 60 not in shape:
        return text
    kept, start = [], 0
    for match in _BASE64.finditer(shape):
        if _looks_random(raw[match.start() : min(match.end(), match.start() + SAMPLE_CHARS)]):
            kept.append(raw[start : match.start()])
            start = match.end()
    return b"".join([*kept, raw[start:]]).decode() if kept else text


def _looks_random(sample: bytes) -> bool:
    """A rule of dashes has the alphabet but not the variety, and a list of paths not the capitals."""
    capitals = len(sample) - len(sample.translate(None, _CAPITALS))
    return len(set(sample)) >= MIN_DISTINCT_CHARS and capitals >= len(sample) * MIN_CAPITALS_SHARE


def markup_share(text: str, tokens: int) -> float:
    """The share of a text's tokens that its plain form would not need."""
    plain = without_base64(text)
    if "</" in plain or "<\\/" in plain:
        pieces = list(_strings(plain))
        if any(map(is_html, pieces)):
            plain = "\n".join(extract_text(piece) if is_html(piece) else piece for piece in pieces)
    return 0.0 if plain is text else max(0.0, 1 - count_tokens(plain) / max(1, tokens))


@fact("markup", float)
def markup_share_of(block: Block) -> float:
    return markup_share(block.text, text_counts(block).tokens)


def _strings(text: str) -> Iterator[str]:
    """Tools often return a page inside JSON."""
    try:
        pending: list[Any] = [json.loads(text)]
    except (ValueError, RecursionError):
        pending = [text]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list):
            pending += value
        else:
            yield str(value)
