"""Which files a scan looks at. One whose name suggests credentials or settings is never opened."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cachewatch.errors import UserError
from cachewatch.transcripts.formats import FORMATS

_PACKED = r"(?:\.(?:zst|gz|xz))?"
_MAY_BE_TRANSCRIPT = re.compile(rf"\.(?:jsonl?|ndjson|jsonl\.record|db){_PACKED}$", re.IGNORECASE)
_IS_PRIVATE = re.compile(
    r"(?:^|[-_.])(?:o?auth|creds|credentials?|tokens?|secrets?|keys?|accounts?|settings|config|mcp)(?:[-_.].*)?"
    rf"\.(?:json|db){_PACKED}$|^\.claude\.json",
    re.IGNORECASE,
)
_NOT_SEARCHED = ("node_modules", ".git")


def is_private(path: Path) -> bool:
    """Also by the name of the file that a link leads to."""
    names = (path.name, path.resolve().name) if path.is_symlink() else (path.name,)
    return any(_IS_PRIVATE.search(name) for name in names)


def usual_files(home: Path, environment: Mapping[str, str]) -> list[Path]:
    found = (path for each in FORMATS for path in each.usual_files(home, environment))
    return _distinct(path for path in found if path.is_file())


def files_in(paths: Sequence[Path], problems: list[str]) -> list[Path]:
    """Raises UserError for a path that is not there. `problems` gains the folders that cannot be listed."""
    return _distinct(file for path in paths for file in _files_in(path, problems))


def _files_in(path: Path, problems: list[str]) -> Iterator[Path]:
    if not path.is_dir():
        if not path.is_file():
            raise UserError(f"cannot read {path}: it is no file or folder")
        if is_private(path):
            raise UserError(
                f"{path} is not opened, since its name suggests credentials; rename it if it is a transcript"
            )
        yield path
        return

    def note(error: OSError) -> None:
        problems.append(f"Cannot list {error.filename}: {error.strerror}.")

    for folder, inner, names in os.walk(path, onerror=note):
        inner[:] = [name for name in inner if name not in _NOT_SEARCHED]
        files = (Path(folder, name) for name in names if _MAY_BE_TRANSCRIPT.search(name))
        yield from (file for file in files if file.is_file())


def _distinct(paths: Iterator[Path]) -> list[Path]:
    """Codex may leave a compressed copy beside a file, and the plain one is the later."""
    by_name = {os.path.abspath(path): path for path in paths}
    wanted = (name for name in sorted(by_name) if not (name.endswith(".zst") and name.removesuffix(".zst") in by_name))
    return [by_name[name] for name in wanted]
