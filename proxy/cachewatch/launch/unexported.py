"""Finds the variables that a command may set for itself: in a dotenv file, or in its own scripts.

These usually yield to the environment. A base URL of ours would displace theirs, while their key would still be used.
Whether a program loads such a file cannot be seen from outside, so a find is a reason to leave it alone.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cachewatch.launch.command import Script, last_option
from cachewatch.launch.plan import Plan
from cachewatch.launch.settings_files import read_dotenv, upwards

MAX_FOLDERS_BELOW = 2000
"""Enough for the packages of a large project, and still too quick to notice."""

_DOTENV_NAME = re.compile(r"\.env([.-].+)?|.+\.env")
_TEMPLATE_NAME = re.compile(r"example|sample|template|\.dist$|\.bak$")
# NAME=value, ${NAME:-value} and ${NAME:=value}, but not NAME=$NAME/v1.
_SET_BY_SHELL = re.compile(r"""\b(\w+)(?:=|:-|:=)(?!["']?\$\{?\1\b)["']?([^\s"';}]+)""")
# getenv("NAME", fallback), get("NAME") or fallback, and env.NAME ?? fallback. A fallback is a URL or a name.
_SET_BY_CODE = re.compile(
    r"""(?:(?:get|getenv|setdefault)\(\s*["']|\benv\.)(\w+)["']?\s*(?:,|\)\s*or\b|\|\|=?|\?\?=?)\s*"""
    r"""(?:f?["'`](?=https?://)|(?!None\b|undefined\b|null\b)(?=[A-Za-z_]))([^\s"'`),;]+)"""
)


class Setting(NamedTuple):
    name: str
    value: str
    source: str


class Unexported(NamedTuple):
    settings: list[Setting]
    pipes: list[Path]
    """Dotenv files that a secrets manager serves on demand. We cannot look into them."""

    def named(self, *names: str) -> list[Setting]:
        return [setting for setting in self.settings if setting.name in names]


def find_unexported(plan: Plan) -> Unexported:
    found = Unexported([], [])
    for script in plan.invocation.scripts:
        found.settings.extend(_set_by(script))
    for path in dict.fromkeys(_dotenv_files(plan)):
        with suppress(OSError, ValueError):
            if path.is_fifo():
                found.pipes.append(path)
        for name, value in read_dotenv(path).items():
            if value and not plan.environ.get(name):
                # pydantic-settings ignores the case of a name.
                found.settings.append(Setting(name.upper(), value, str(path)))
    return found


def _set_by(script: Script) -> list[Setting]:
    pattern = _SET_BY_SHELL if script.is_shell else _SET_BY_CODE
    return [Setting(name.upper(), value, script.name) for name, value in pattern.findall(script.text)]


def _dotenv_files(plan: Plan) -> Iterator[Path]:
    folders = [each for start in _starting_points(plan) for each in upwards(start)]
    folders += [plan.home, plan.folder("GEMINI_CLI_HOME", "")]
    for folder in dict.fromkeys(folders):
        yield folder / ".gemini" / ".env"
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):
                if _DOTENV_NAME.fullmatch(name) and not _TEMPLATE_NAME.search(name):
                    yield folder / name
    if plan.invocation.client is not None:
        return
    for named in (last_option(plan.command, "--env-file"), plan.environ.get("UV_ENV_FILE")):
        if named:
            yield Path(named)
    # python-dotenv starts at the module that calls it, which may be anywhere in the project.
    yield from (folder / ".env" for folder in islice(_folders_below(Path.cwd()), MAX_FOLDERS_BELOW))
    # A script may name its file: load_dotenv("config/prod.env"), or `source ../keys.env`.
    for script in plan.invocation.scripts:
        for word in re.findall(r"[\w~./-]+", script.text):
            if "/" in word and _DOTENV_NAME.fullmatch(Path(word).name):
                yield Path(re.sub(r"^~(?=/)", lambda _: str(plan.home), word))


def _starting_points(plan: Plan) -> Iterator[Path]:
    yield Path.cwd()
    if plan.invocation.client is not None:
        return
    # A library such as LiteLLM searches from where it is installed, which is beside the program.
    program = shutil.which(plan.command[0], path=plan.environ.get("PATH")) or plan.command[0]
    for word in (program, *plan.command[1:], *plan.environ.get("PYTHONPATH", "").split(os.pathsep)):
        if os.path.exists(word):
            yield Path(word)
            yield Path(os.path.realpath(word))


def _folders_below(top: Path) -> Iterator[Path]:
    """Breadth first, so that a limit cuts off the deepest ones."""
    waiting = [top]
    for folder in waiting:
        yield folder
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                is_source = not entry.name.startswith((".", "__")) and entry.name not in ("node_modules", "venv")
                if is_source and entry.is_dir(follow_symlinks=False):
                    waiting.append(Path(entry.path))
