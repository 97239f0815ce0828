"""Finds a Python program's own modules by reading its imports. Nothing is run."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cachewatch.launch.settings_files import small_text

MAX_MODULES = 300
"""Settings are loaded early, so they are among the first modules that a program imports."""

_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+\(?([\w., \t]*)")


def own_modules(source: str, folder: Path) -> dict[Path, str]:
    """The text of each module that `source`, a program in `folder`, imports directly or through another."""
    roots = [folder, Path(), Path("src")]
    found: dict[Path, str] = {}
    waiting = [(source, folder)]
    for text, beside in waiting:
        for name in _imported_names(text):
            for path in _files_of(name, beside, roots):
                if path not in found and len(found) < MAX_MODULES and os.path.isfile(path):
                    found[path] = small_text(path)
                    waiting.append((found[path], path.parent))
    return found


def _imported_names(text: str) -> Iterator[str]:
    for package, names in _IMPORT.findall(text):
        if package:
            yield package
            package = package if package.endswith(".") else f"{package}."
        for name in re.findall(r"[\w.]+", names):
            yield package + name


def _files_of(name: str, beside: Path, roots: list[Path]) -> Iterator[Path]:
    dots = len(name) - len(name.lstrip("."))
    if dots:
        roots = [beside.joinpath(*[".."] * (dots - 1))]
    for root in roots:
        place = Path(os.path.abspath(root))
        for part in filter(None, name.split(".")):
            yield place / f"{part}.py"
            place /= part
            yield place / "__init__.py"
