"""Other programs' settings files. Nested settings become a table with dotted keys, so that layers merge with `|`."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

from cachewatch.errors import UserError

MAX_TEXT_BYTES = 2**20
"""Scripts and dotenv files are far smaller. A larger argument is the command's data."""
UNKNOWN_VALUE = "?"
MACOS_POLICIES = Path("/Library/Managed Preferences")

_ASSIGNED_NAME = re.compile(r"(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:]")


class Unreadable(Exception):
    def __init__(self, source: object) -> None:
        # A parser's own message may quote the file, which may hold a key.
        super().__init__(f"{source} cannot be read")


def upwards(folder: Path) -> list[Path]:
    """The folder and its parents, nearest first."""
    folder = Path(os.path.abspath(folder))
    return [folder, *folder.parents]


def up_to_repository(folder: Path) -> list[Path]:
    """The same, but ending at the root of the git repository if there is one."""
    folders = []
    for each in upwards(folder):
        folders.append(each)
        if os.path.exists(each / ".git"):
            break
    return folders


def small_text(path: Path) -> str:
    """Empty for anything but a small regular text file. Reading a pipe would take its content from the command."""
    try:
        if not path.is_file() or path.stat().st_size > MAX_TEXT_BYTES:
            return ""
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError):
        return ""
    return "" if "\0" in text else text


def read_text(path: Path) -> str:
    """Empty if there is no such file."""
    if not os.path.exists(path):
        return ""
    if not os.path.isfile(path):
        raise Unreadable(path)
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        raise Unreadable(path) from None


def read_table(path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
    return parse_table(read_text(path), parse, path)


def parse_table(text: str, parse: Callable[[str], Any], source: object) -> dict[str, Any]:
    try:
        table = parse(text) if text.strip() else {}
    except (ValueError, RecursionError):
        raise Unreadable(source) from None
    if not isinstance(table, dict):
        raise Unreadable(source)
    return table


def flattened(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def section(table: dict[str, Any], key: str) -> dict[str, Any]:
    value = table.get(key)
    return value if isinstance(value, dict) else {}


def read_dotenv(path: Path) -> dict[str, str]:
    """A line that only some loaders accept, such as `NAME: value`, still counts, with an unknown value."""
    text = small_text(path)
    values = dict.fromkeys(_ASSIGNED_NAME.findall(text), UNKNOWN_VALUE)
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value is not None:
            values[binding.key] = binding.value
    return values


def write_private(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def has_macos_policy(domain: str) -> bool:
    return any(any(MACOS_POLICIES.glob(pattern)) for pattern in (f"{domain}.plist", f"*/{domain}.plist"))
