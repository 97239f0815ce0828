"""Finds how much history a file of Codex starts with.

Current versions copy nothing when the user goes back or forks. They start a new file, a *segment*, whose `history_base`
names an earlier file and the row at which that is cut. So the size of what is kept has to be read from there.

    rollout-TIME-THREAD.jsonl             calls of 9,000, 12,000 and 15,000 tokens
    rollout-TIME-THREAD_SEGMENT.jsonl     cut after the second, so its first call should read 12,000
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from cachewatch.apis.jsonish import as_text, count, dig
from cachewatch.transcripts.format import Transcript
from cachewatch.transcripts.rows import rows

FOLDERS = ("sessions", "archived_sessions")

_NAME = re.compile(r"rollout-[0-9T-]{19}-(?P<thread>[^_.]+)(?:_(?P<segment>[^.]+))?\.jsonl")


class _Payload(msgspec.Struct, gc=False):
    usage: Any = None


class _Row(msgspec.Struct, gc=False):
    type: str = ""
    ordinal: int = 0
    payload: _Payload | None = None


_ROW = msgspec.json.Decoder(_Row)


def is_later_segment(path: Path) -> bool:
    name = _NAME.match(path.name)
    return bool(name and name["segment"])


def kept_tokens(path: Path, history_base: object) -> int | None:
    """The size of the last prompt that is kept. None if that is not found, and 0 if a compaction has replaced it."""
    files = _from_base_on(path, as_text(dig(history_base, "thread_id")))
    end, kept = count(history_base, "end_ordinal_exclusive"), None
    with suppress(OSError):
        for file in files:
            for _, _, row in rows(file, _ROW, Transcript()):
                if row.type == "compacted":
                    kept = 0
                elif row.type == "token_usage_record" and row.payload and file == files[0] and row.ordinal < end:
                    kept = count(row.payload.usage, "input_tokens")
    return kept


def _from_base_on(path: Path, base: str) -> list[Path]:
    """The file with that id, and the later segments of its thread up to `path`. Names sort by time."""
    earlier = sorted((file for file in _neighbours(path) if file.name < path.name), key=lambda file: file.name)
    named = [(name, file) for file in earlier if (name := _NAME.match(file.name))]
    for position, (name, _) in enumerate(named):
        if (name["segment"] or name["thread"]) == base:
            return [file for later, file in named[position:] if later["thread"] == name["thread"]]
    return []


def _neighbours(path: Path) -> Iterator[Path]:
    """A thread may go on for days, and each day has a folder."""
    root = next((folder.parent for folder in path.absolute().parents if folder.name in FOLDERS), None)
    if root is None:
        yield from path.parent.glob("rollout-*")
        return
    for folder in FOLDERS:
        yield from (root / folder).rglob("rollout-*")
