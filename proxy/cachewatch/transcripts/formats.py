"""The formats that are read, and which of them a file has."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from cachewatch.apis.jsonish import Object
from cachewatch.transcripts import claude_code, codex, gemini_cli, opencode
from cachewatch.transcripts.format import Format, Head
from cachewatch.transcripts.rows import DAMAGE, opened, time_of

FORMATS: tuple[Format, ...] = (
    claude_code.FORMAT,
    codex.FORMAT,
    gemini_cli.FORMAT,
    opencode.FORMAT,
)

HEAD_BYTES = 2**16
HEAD_ROWS = 5
MAX_HEAD_BYTES = 2**24
"""A first row can hold an image."""

_FIRST_TIME = re.compile(rb'"(?:timestamp|startTime)"\s*:\s*"([^"]{10,40})"')


class Source(NamedTuple):
    path: Path
    format: Format
    starts: float
    """No call in it is much earlier. 0 if that is not known."""


def recognise(path: Path) -> Source | None:
    """By its content. Raises OSError."""
    try:
        with opened(path) as file:
            head = _head(path, file)
    except DAMAGE:
        raise OSError(0, "its compression is damaged") from None
    found = next((each for each in FORMATS if each.recognises(head)), None)
    first_time = _FIRST_TIME.search(head.data)
    starts = time_of(first_time[1].decode(errors="replace")) if first_time else None
    return Source(path, found, starts or 0) if found else None


def _head(path: Path, file: IO[bytes]) -> Head:
    data = file.read(HEAD_BYTES).removeprefix(BOM_UTF8)
    if data.startswith(b"{") and data.count(b"\n") < HEAD_ROWS:
        data += file.readline(MAX_HEAD_BYTES)
    lines = data.lstrip().split(b"\n", HEAD_ROWS)[:HEAD_ROWS]
    return Head(path, data, list(_objects(lines)))


def _objects(lines: list[bytes]) -> Iterator[Object]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line.decode(errors="replace")), dict):
                yield row
