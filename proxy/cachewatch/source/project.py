"""The files of a project that may hold a prompt, read within bounds. No other module of the package touches a disk."""

import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

MAX_WILDCARDS = 4
"""In a line of .gitignore. Matching slows by a power of their number, and cannot be interrupted."""
_WILDCARD = re.compile(r"\*+")
_NEVER_SOURCE = GitIgnoreSpec.from_lines(
    [
        *(".git", ".hg", ".svn", "node_modules/", "site-packages/", "__pycache__/", ".*_cache/", ".tox/", ".nox/"),
        *("cassettes/", "__snapshots__/", "logs/", "*.log", "*.log.[0-9]*", "*.snap", "*.ambr", "nohup.out"),
        *("*.har", "*.jsonl", "*.ndjson", "*.min.js", "*.map", "*.lock", "package-lock.json"),
    ]
)
_DATA_SUFFIXES = (".json", ".yaml", ".yml", ".txt", "")
_TRAFFIC = re.compile(
    r'"(?:request_body|startedDateTime|costliest_conversations|http_interactions)"\s*:'
    r'|^(?:http_)?interactions:|"interactions"\s*:\s*\[\s*\{\s*"request"',
    re.MULTILINE,
)
"""What marks a recording, a HAR file, a report or a cassette, whatever its name."""
_SNIFFED_BYTES = 4096


@dataclass(frozen=True)
class Bounds:
    """These hold a large repository, and end a search of a home folder before anyone waits for it."""

    files: int = 20_000
    total_bytes: int = 64 * 2**20
    file_bytes: int = 2**20
    seconds: float = 5


class BoundReached(Exception):
    """Its message names the bound."""


class SourceFile(NamedTuple):
    name: str
    """Relative to the project's folder, with forward slashes."""
    text: str


class _Ignores(NamedTuple):
    folder: Path
    patterns: GitIgnoreSpec


class Project:
    """One pass over a folder. Its time runs from when it is made."""

    def __init__(self, root: Path, left_out: Iterable[Path], bounds: Bounds) -> None:
        self._root, self._bounds = Path(os.path.realpath(root)), bounds
        self._left_out = {Path(os.path.realpath(path)) for path in left_out}
        self._deadline = time.monotonic() + bounds.seconds
        self._files = self._bytes = 0
        self.too_large = 0
        """Text files that were passed over for their size."""

    def check_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise BoundReached(f"{self._bounds.seconds:g} seconds")

    def files(self) -> Iterator[SourceFile]:
        """Shallow files come first, since a bound is more likely to fall in data than in code."""
        folders = [(self._root, self._ignores_from_above())]
        for folder, inherited in folders:
            ignores = inherited + self._ignores_in(folder, ".gitignore")
            for entry in self._entries(folder):
                self.check_time()
                path = Path(entry.path)
                is_folder = entry.is_dir(follow_symlinks=False)
                if self._is_ignored(path, is_folder, ignores):
                    continue
                if is_folder:
                    if not os.path.lexists(path / "pyvenv.cfg"):
                        folders.append((path, ignores))
                elif text := self._source_in(path):
                    yield SourceFile(path.relative_to(self._root).as_posix(), text)

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        entries = []
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in listing:
                self.check_time()
                entries.append(entry)
        return sorted(entries, key=lambda entry: entry.name)

    def _ignores_from_above(self) -> list[_Ignores]:
        """Inside a checkout, the rules of the folders up to its top apply too."""
        above = [self._root, *self._root.parents]
        top = next((folder for folder in above if os.path.lexists(folder / ".git")), None)
        if top is None:
            return []
        ignores = self._ignores_in(top, ".git/info/exclude")
        for folder in reversed(above[1 : above.index(top) + 1]):
            ignores += self._ignores_in(folder, ".gitignore")
        # Whoever names an ignored folder wants it searched.
        return [] if self._root != top and _last_word(ignores, self._root, is_folder=True) else ignores

    def _ignores_in(self, folder: Path, name: str) -> list[_Ignores]:
        valid: list[Any] = []
        for line in _decoded(_read(folder / name, self._bounds.file_bytes)).split("\n"):
            if len(_WILDCARD.findall(line.removeprefix("**/"))) > MAX_WILDCARDS:
                continue
            # Git passes over a pattern that it cannot read.
            with suppress(ValueError, re.error):
                valid += GitIgnoreSpec.from_lines([line]).patterns
        return [_Ignores(folder, GitIgnoreSpec(valid))] if valid else []

    def _is_ignored(self, path: Path, is_folder: bool, ignores: list[_Ignores]) -> bool:
        if path in self._left_out or _NEVER_SOURCE.match_file(path.name + "/" * is_folder):
            return True
        return _last_word(ignores, path, is_folder)

    def _source_in(self, path: Path) -> str:
        """Empty for whatever is no source."""
        bounds = self._bounds
        self._files += 1
        if self._files > bounds.files:
            raise BoundReached(f"{bounds.files:,} files")
        if b"\0" in _read(path, _SNIFFED_BYTES):
            return ""
        data = _read(path, bounds.file_bytes + 1)
        self._bytes += len(data)
        if self._bytes > bounds.total_bytes:
            raise BoundReached(f"{bounds.total_bytes:,} bytes")
        text = _decoded(data)
        if path.suffix.lower() in _DATA_SUFFIXES and _TRAFFIC.search(text):
            return ""
        if len(data) > bounds.file_bytes:
            self.too_large += 1
            return ""
        return text


def _last_word(ignores: list[_Ignores], path: Path, is_folder: bool) -> bool:
    """The deepest file with a pattern for the path says whether it is ignored."""
    for folder, patterns in reversed(ignores):
        ignored = patterns.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if ignored is not None:
            return ignored
    return False


def _read(path: Path, limit_bytes: int) -> bytes:
    """Empty for a link, a FIFO, a device or a file that cannot be read."""
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with open(path, "rb", opener=_open_plain) as file:
                return file.read(limit_bytes) or b""
    return b""


def _open_plain(path: str, flags: int) -> int:
    """The file may have been replaced since it was looked at. Windows has neither flag."""
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n")
