"""Streams the exchanges out of a file: JSON Lines row by row, and any other document from its bytes in memory."""

import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any, cast

import msgspec

from cachewatch.exchange import Exchange
from cachewatch.files import label_of, open_input
from cachewatch.recordings import archives, rows
from cachewatch.recordings.archives import Archive
from cachewatch.recordings.rows import BadRow

BODIES_PER_ROW = 4
"""A row holds two bodies, and JSON escapes make each longer. The same limit holds for a whole HAR file."""
LINES_TO_DECIDE = 20
LARGE_BYTES = 8 * 2**20
"""Parsed, JSON takes up to ten times its size. So a larger HAR file or array is parsed an entry at a time."""

_BLANK = re.compile(r"[\s\ufeff]*")
_ONLY_SPACE = re.compile(rb"[ \t\r\n\xef\xbb\xbf]*+")
_DAMAGED = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error)


@dataclass(frozen=True, slots=True)
class BrokenRow:
    file: str
    line: int
    problem: str
    source: str
    seq: int


@dataclass(frozen=True, slots=True)
class Claimed:
    """A value that is no row of a recording, for another reader."""

    file: str
    line: int
    value: Any


_Line = tuple[int, bytes | BadRow]
_SPACE = b" \t\r\n\xef\xbb\xbf"


def read(
    path: str, limit_bytes: int, on_progress: Callable[[int], None] | None = None
) -> Iterator[Exchange | BrokenRow]:
    """`-` is standard input. `on_progress` is told how many bytes of the file have been read."""
    return (row for row in read_mixed(path, limit_bytes, on_progress, lambda _: False) if not isinstance(row, Claimed))


def read_mixed(
    path: str, limit_bytes: int, on_progress: Callable[[int], None] | None, claims: Callable[[Any], bool]
) -> Iterator[Exchange | BrokenRow | Claimed]:
    """The same for a file that may hold other things, which `claims` recognises."""
    label, seq = label_of(path), 0
    with open_input(path) as file:
        for line, value in _values(_decompressed(file), limit_bytes * BODIES_PER_ROW):
            for row in _rows(value, label, line, seq, claims):
                yield row
                seq += 1
            if on_progress and file.seekable():
                on_progress(file.tell())


def _decompressed(file: io.BufferedReader) -> IO[bytes]:
    magic = file.peek(6)[:6]
    if magic.startswith(b"\x1f\x8b"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=file))
    return lzma.LZMAFile(file) if magic == b"\xfd7zXZ\0" else file


def _lines(stream: IO[bytes], limit: int) -> Iterator[_Line]:
    number = 0
    try:
        while line := stream.readline(limit + 1):
            number += 1
            if len(line) > limit:
                while line and not line.endswith(b"\n"):
                    line = stream.readline(2**20)
                yield number, BadRow(f"the line is longer than {limit:,} bytes; raise limits.body_bytes")
            elif not _ONLY_SPACE.fullmatch(line):
                yield number, line
    except _DAMAGED:
        yield number + 1, BadRow("the compressed file is cut short or damaged from here on")


def _values(stream: IO[bytes], limit: int) -> Iterator[tuple[int, Any]]:
    """JSON values by line number. A problem is a value too."""
    lines = _lines(stream, limit)
    opening: list[_Line] = []
    is_document = False
    for number, line in lines:
        opening.append((number, line))
        if isinstance(line, BadRow) or len(line) > LARGE_BYTES:
            is_document &= len(opening) > 1 and not isinstance(line, BadRow) and not line.startswith(b"{")
            break
        if line.lstrip(b"\xef\xbb\xbf").startswith(b"{") and isinstance(_parsed(line), dict):
            is_document = False
            break
        start = line.strip(_SPACE)
        is_document |= len(opening) == 1 and start[:1] in (b"{", b"[")
        if (len(opening) == 1 and start == b"[") or len(opening) == LINES_TO_DECIDE:
            break
    if is_document:
        yield from _document(chain(opening, lines), limit)
    else:
        for number, line in chain(opening, lines):
            yield number, line if isinstance(line, BadRow) else _parsed(line)


def _parsed(line: bytes) -> Any:
    if len(line) > LARGE_BYTES and (archive := archives.split(line)):
        return archive
    try:
        return json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError, MemoryError) as error:
        return _problem(error)


def _problem(error: Exception) -> BadRow:
    if isinstance(error, json.JSONDecodeError):
        return BadRow(f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")
    if isinstance(error, msgspec.DecodeError):
        return BadRow(str(error))
    if isinstance(error, MemoryError):
        return BadRow("too large for the memory at hand; split the file")
    if isinstance(error, UnicodeDecodeError):
        return BadRow("not UTF-8; save the file as UTF-8")
    return BadRow("JSON nested too deeply" if isinstance(error, RecursionError) else "a number is too long")


def _document(lines: Iterator[_Line], limit: int) -> Iterator[tuple[int, Any]]:
    """One or more indented values, such as a HAR file or what jq prints."""
    content, last = bytearray(), 0
    for number, line in lines:
        content += b"\n" * (number - last - 1)
        content += b"" if isinstance(line, BadRow) else line
        last = number
        if isinstance(line, BadRow) or len(content) > limit:
            too_large = BadRow(f"the document is larger than {limit:,} bytes; split it or raise limits.body_bytes")
            yield number, line if isinstance(line, BadRow) else too_large
            return
    if len(content) > LARGE_BYTES and (archive := archives.split(content)):
        yield 1, archive
        return
    number, position, counted = 1, 0, 0
    try:
        text = content.decode("utf-8-sig")
        while (blank := _BLANK.match(text, position)) and blank.end() < len(text):
            number, counted = number + text.count("\n", counted, blank.end()), blank.end()
            value, position = json.JSONDecoder().raw_decode(text, blank.end())
            yield number, value
    except (ValueError, RecursionError, MemoryError) as error:
        yield getattr(error, "lineno", number), _problem(error)


def _rows(
    value: Any, label: str, line: int, seq: int, claims: Callable[[Any], bool]
) -> Iterator[Exchange | BrokenRow | Claimed]:
    archive = value if isinstance(value, Archive) else archives.of(value)
    for index in archive.order():
        try:
            member = archive.member(index)
            read_member = rows.from_har_entry if archive.is_har else _exchange
            yield Claimed(label, line, member) if claims(member) else read_member(member, label, seq + index)
        except (BadRow, ValueError, RecursionError, MemoryError) as error:
            problem = error if isinstance(error, BadRow) else _problem(error)
            where = f"entry {index + 1}: " if archive.is_har or len(archive.members) > 1 else ""
            yield BrokenRow(label, line, f"{where}{problem}", label, seq + index)


def _exchange(value: Any, label: str, seq: int) -> Exchange:
    if isinstance(value, BadRow):
        raise value
    if not isinstance(value, dict):
        raise BadRow("not a JSON object")
    return rows.from_bare_body(value, seq) if rows.is_bare_body(value) else rows.from_row(value, label, seq)
