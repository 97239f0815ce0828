"""Finds how much history a file of Codex starts with.

Current versions copy nothing when the user goes back or forks. They start a new file, a *segment*, whose `history_base`
names an earlier file and the row at which that is cut. So the size of what is kept has to be read from there.

    rollout-TIME-THREAD.jsonl             calls of 9,000, 12,000 and 15,000 tokens
    rollout-TIME-THREAD_SEGMENT.jsonl     cut after the second, so its first call should read 12,000
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from cachewatch.apis.jsonish import count, dig
from cachewatch.transcripts.format import Transcript
from cachewatch.transcripts.rows import rows

FOLDERS = ("sessions", "archived_sessions")

_NAME = re.compile(r"rollout-[0-9T-]{19}-(?P<thread>[^_.]+)(?:_(?P<segment>[^.]+))?\.jsonl")


class _Payload(msgspec.Struct, gc=False):
    usage: Any = None
    history_base: Any = None


class _Row(msgspec.Struct, gc=False):
    type: str = ""
    ordinal: int = 0
    payload: _Payload | None = None


_ROW = msgspec.json.Decoder(_Row)


class Kept(NamedTuple):
    tokens: int
    """Of the last prompt that is kept. 0 if a compaction has replaced it since."""
    thread: str
    """That sent it."""


class _File(NamedTuple):
    path: Path
    thread: str
    id: str


def is_later_segment(path: Path) -> bool:
    name = _NAME.match(path.name)
    return bool(name and name["segment"])


def kept_by(path: Path, history_base: object) -> Kept | None:
    """None if no call is found ahead of the cut."""
    earlier = _files_before(path)
    # A base is older than the file that names it, so one pass backwards follows the whole chain.
    for position, base in reversed(list(enumerate(earlier))):
        if base.id != dig(history_base, "thread_id"):
            continue
        tokens, end = None, count(history_base, "end_ordinal_exclusive")
        history_base = None
        for file, row in _rows_of(it for it in earlier[position:] if it.thread == base.thread):
            if row.type == "compacted":
                tokens = 0
            elif file == base and row.payload and row.type == "token_usage_record" and row.ordinal < end:
                tokens = count(row.payload.usage, "input_tokens")
            elif file == base and row.payload and row.type == "session_meta":
                history_base = history_base or row.payload.history_base
        if tokens is not None:
            return Kept(tokens, base.thread)
    return None


def _rows_of(files: Iterable[_File]) -> Iterator[tuple[_File, _Row]]:
    for file in files:
        with suppress(OSError):
            yield from ((file, row) for _, _, row in rows(file.path, _ROW, Transcript()))


def _files_before(path: Path) -> list[_File]:
    """Oldest first. Their names sort by time."""
    names = ((_NAME.match(file.name), file) for file in _neighbours(path) if file.name < path.name)
    files = [_File(file, name["thread"], name["segment"] or name["thread"]) for name, file in names if name]
    return sorted(files, key=lambda file: file.path.name)


def _neighbours(path: Path) -> Iterator[Path]:
    """A thread may go on for days, and each day has a folder."""
    root = next((folder.parent for folder in path.absolute().parents if folder.name in FOLDERS), None)
    if root is None:
        yield from path.parent.glob("rollout-*")
        return
    for folder in FOLDERS:
        yield from (root / folder).rglob("rollout-*")
