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
"""They tell the format of nearly every file, so the other rows of its head are parsed only if they do not."""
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
            data = _head(file)
    except DAMAGE:
        raise OSError(0, "its compression is damaged") from None
    lines = data.lstrip().split(b"\n")
    # A newer version may open its files with any number of rows of new kinds.
    found = _format_of(path, data, lines[:HEAD_ROWS]) or _format_of(path, data, lines)
    first_time = _FIRST_TIME.search(data)
    starts = time_of(first_time[1].decode(errors="replace")) if first_time else None
    return Source(path, found, starts or 0) if found else None


def _head(file: IO[bytes]) -> bytes:
    data = file.read(HEAD_BYTES).removeprefix(BOM_UTF8)
    if data.startswith(b"{"):
        data += file.readline(MAX_HEAD_BYTES)
    return data


def _format_of(path: Path, data: bytes, lines: list[bytes]) -> Format | None:
    head = Head(path, data, list(_objects(lines)))
    return next((each for each in FORMATS if each.recognises(head)), None)


def _objects(lines: list[bytes]) -> Iterator[Object]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(row := json.loads(line.decode(errors="replace")), dict):
                yield row
