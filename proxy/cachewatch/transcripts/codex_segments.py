"""Finds how much history a file of Codex starts with.

Current versions copy nothing when the user goes back or forks. They start a new file, a *segment*, whose `history_base`
names an earlier file and the row at which that is cut. So the size of what is kept has to be read from there.

    rollout-TIME-THREAD.jsonl             calls of 9,000, 12,000 and 15,000 tokens
    rollout-TIME-THREAD_SEGMENT.jsonl     cut after the second, so its first call should read 12,000
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from cachewatch.apis.jsonish import as_text, count, dig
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
    folders, before = _folders_by_name(path), path.name
    # A base is older than the file that names it, so the chain ends.
    while base := _latest_with_id(folders, as_text(dig(history_base, "thread_id")), before):
        tokens, end = None, count(history_base, "end_ordinal_exclusive")
        history_base, before = None, base.path.name
        of_thread = (it for it in _files_naming(folders, base.thread) if it.thread == base.thread)
        for file, row in _rows_of(it for it in of_thread if base.path.name <= it.path.name < path.name):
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


def _latest_with_id(folders: dict[str, str], id: str, before: str) -> _File | None:
    files = [file for file in _files_naming(folders, id) if file.id == id and file.path.name < before] if id else []
    return files[-1] if files else None


def _files_naming(folders: dict[str, str], id: str) -> list[_File]:
    """Oldest first. Their names sort by time."""
    matches = filter(None, map(_NAME.match, sorted(name for name in folders if id in name)))
    return [_File(Path(folders[it.string], it.string), it["thread"], it["segment"] or it["thread"]) for it in matches]


def _folders_by_name(path: Path) -> dict[str, str]:
    """A thread may go on for days, and each day has a folder. There are thousands of files, so these are no Paths."""
    root = next((folder.parent for folder in path.absolute().parents if folder.name in FOLDERS), None)
    listings = [it for top in FOLDERS for it in os.walk(root / top)] if root else islice(os.walk(path.parent), 1)
    return {name: folder for folder, _, names in listings for name in names}
