"""Counts of the requests that the history lacks. They lie in a plain file beside it, as it could not take them."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from cachewatch.summary.counters import Cost
from cachewatch.summary.tally import Tally
from cachewatch.vocabulary import Result

FILE_NAME = "unstored.jsonl"
MAX_BYTES = 2**20
"""Past it, the older half goes."""


class Missing(msgspec.Struct, frozen=True):
    time: float
    """Of the latest of them."""
    app: str
    result: Result
    reason: str | None
    spend: Cost

    def tally(self) -> Tally:
        if self.result == "ok":
            return Tally(unstored=self.spend)
        return Tally({self.result: self.spend.count}, {self.result: self.reason} if self.reason else {})


def append(history: Path, rows: Iterable[Missing]) -> None:
    """Raises OSError."""
    path = history.with_name(FILE_NAME)
    with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        # The line break comes first, so that a line that a full disk cut short swallows no other.
        file.write(b"".join(b"\n" + msgspec.json.encode(row) for row in rows))
    if path.stat().st_size > MAX_BYTES:
        kept = read(history)
        path.unlink()
        append(history, kept[len(kept) // 2 :])


def read(history: Path) -> list[Missing]:
    rows = []
    with suppress(OSError):
        for line in history.with_name(FILE_NAME).read_bytes().splitlines():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                rows.append(msgspec.json.decode(line, type=Missing))
    return rows


def drop_before(history: Path, time: float) -> None:
    rows = read(history)
    kept = [row for row in rows if row.time >= time]
    if len(kept) < len(rows):
        history.with_name(FILE_NAME).unlink(missing_ok=True)
        if kept:
            append(history, kept)
