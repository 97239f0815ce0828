"""A transcript's bytes as rows. A row that cannot be read costs only itself, and is counted."""

import gzip
import json
import lzma
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import msgspec

from cachewatch.transcripts.format import UNREADABLE, Transcript

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")

MAX_ROW_BYTES = 2**27
"""Twice the largest request that a provider takes."""
BUFFER_BYTES = 2**16
LATEST_TIME = 2**33
"""The year 2242. A later time is damage."""
DAMAGE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, zstd.ZstdError)
NO_DOCUMENT = "it is not valid JSON; it may be cut short, or still being written"
"""A file that is one JSON value has no rows, so damage costs all of it."""

_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"\x28\xb5\x2f\xfd": zstd.open}


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    with open(path, "rb", buffering=BUFFER_BYTES) as file:
        start = file.read(8)
        file.seek(0)
        opener = next((opener for magic, opener in _OPENERS.items() if start.startswith(magic)), None)
        yield cast(IO[bytes], opener(file)) if opener else file


def rows(path: Path, decoder: msgspec.json.Decoder[T], transcript: Transcript) -> Iterator[tuple[int, bytes, T]]:
    """(number, line, row)"""
    for number, line in enumerate(_lines(path, transcript), 1):
        try:
            yield number, line, decoder.decode(line)
        except (ValueError, RecursionError):
            if line.isspace():
                continue
            try:
                mended_line = mended(line)
                row = decoder.decode(mended_line)
            except (ValueError, RecursionError):
                transcript.skipped[UNREADABLE] += 1
            else:
                yield number, mended_line, row


def _lines(path: Path, transcript: Transcript) -> Iterator[bytes]:
    with opened(path) as file:
        try:
            while line := file.readline(MAX_ROW_BYTES):
                yield line
        except DAMAGE:
            transcript.skipped[UNREADABLE] += 1


def document(path: Path) -> Any:
    """A file that is one JSON value. None if it is not."""
    try:
        with opened(path) as file:
            return msgspec.json.decode(mended(file.read(MAX_ROW_BYTES)))
    except (ValueError, RecursionError, *DAMAGE):
        return None


def mended(data: bytes) -> bytes:
    """JavaScript writes half of a character where it cuts a text, and msgspec refuses that."""
    value = json.loads(data.removeprefix(BOM_UTF8).decode(errors="replace"))
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def time_of(stamp: object) -> float | None:
    """Of ISO 8601, or of milliseconds since the epoch."""
    try:
        if isinstance(stamp, str):
            moment = datetime.fromisoformat(stamp)
            seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        elif isinstance(stamp, int | float):
            seconds = stamp / 1000
        else:
            return None
    except (ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < LATEST_TIME else None
