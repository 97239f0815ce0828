"""How users' text and numbers are written for people."""

import re
import string
from collections.abc import Sequence

MAX_NAME_CHARS = 120

_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_ESCAPED_CHARACTER = re.compile(r"\\u([0-9a-fA-F]{4})")
_NO_LETTERS = (string.punctuation + string.whitespace).encode()


def printable(text: str) -> str:
    """Spells out control characters and lone surrogates, so that text cannot steer a terminal or fail to encode."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def name(value: object) -> str:
    """A tool, model or app name, safe to keep and show."""
    return printable(value[:MAX_NAME_CHARS]) if isinstance(value, str) else ""


def letters_of(text: str) -> bytes:
    """What stays the same however a text is quoted, escaped, indented or wrapped."""
    if "\\" in text:
        text = _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), _ESCAPED_SPACE.sub("", text))
        # JSON spells a character past the first plane as two halves.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.encode(errors="replace").translate(None, _NO_LETTERS)


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unpriced"
    size = abs(usd)
    if size < 0.00005:
        # Totals are rounded to eight places, so anything smaller is float noise.
        return "<$0.0001" if usd >= 1e-8 else "$0.00"
    sign = "-" if usd < 0 else ""
    places = 4 if size < 0.1 else 2
    return f"{sign}${size:,.{places}f}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def ranges(numbers: Sequence[int], most: int = 5) -> str:
    """Sorted numbers as people write them: 2-5, 9."""
    spans: list[list[int]] = []
    for number in numbers:
        if spans and spans[-1][1] == number - 1:
            spans[-1][1] = number
        else:
            spans.append([number, number])
    written = [f"{first}" if first == last else f"{first}-{last}" for first, last in spans]
    return ", ".join(written if len(written) <= most else [*written[: most - 1], "…", written[-1]])


def plural(count: int, noun: str) -> str:
    if count != 1:
        noun += "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}"
