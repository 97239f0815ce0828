"""Tells from a command line which known client it starts, and which scripts it runs."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cachewatch.launch.python_modules import own_modules
from cachewatch.launch.settings_files import Unreadable, parse_table, section, small_text

PACKAGES = {
    "@anthropic-ai/claude-code": "claude",
    "@openai/codex": "codex",
    "@google/gemini-cli": "gemini",
    "opencode-ai": "opencode",
}
ANSWER_TIMEOUT_S = 20

_PACKAGE_RUNNERS = (("npx",), ("bunx",), ("pnpx",), ("pnpm", "dlx"), ("yarn", "dlx"), ("npm", "exec"), ("node",))
_RUNNER_OPTIONS_WITH_VALUE = ("-p", "--package", "--prefix", "--registry", "--cache")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "fish")
_PREFIXES = ("env", "timeout", "time", "nice", "nohup", "stdbuf", "dotenv", "dotenvx", "direnv", "mise", "op")
_PACKAGE_MANAGERS = ("npm", "npx", "pnpm", "yarn", "bun")
_INTERPRETERS = re.compile(r"python[\d.]*|node|bun")
_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts")
_SHEBANG_OF_SHELL = re.compile(rf"#!.*\b(?:{'|'.join(_SHELLS)})\b")

_NAME = "|".join(map(re.escape, [*PACKAGES, *PACKAGES.values()]))
_STARTED_BY_SHELL = re.compile(
    rf"""(?m)(?:^|[\s;&|(`"'/])(?<!--provider )(?<!--model )({_NAME})(?:@[\w.^~-]+)?(?=$|[\s;)"'])"""
)
# As in ["claude", "-p", prompt] or spawn("gemini", [...]).
_STARTED_BY_CODE = re.compile(rf"""["']({_NAME})["'],\s*(?:\[|\*|["'](?:-|run\b|exec\b))""")
_CONFIGURES_CLIENT = re.compile(
    r"\b(?:(?:ANTHROPIC|CLAUDE|CODEX|GEMINI|GOOGLE|OPENAI|OPENCODE|XDG)_\w+|HOME)="
    r"|\s(?:--setting|--config|--profile|-[cp]\s)|(?:^|[\n;&])\s*(?:cd|source|\.)\s"
)


class Script(NamedTuple):
    name: str
    text: str
    is_shell: bool


class Invocation(NamedTuple):
    client: str | None
    """The client that gets the command's arguments as they are."""
    first_argument: int
    wrapped: list[str]
    """The clients that a script starts, with arguments, variables and a folder that we cannot see."""
    scripts: list[Script]


def recognize(command: Sequence[str], environ: Mapping[str, str]) -> Invocation:
    at = _index_of_program(command)
    scripts = list(_scripts(command, environ))
    if client := _client_named(command[at]):
        # A script may bear the client's name. A version manager's only passes its arguments on; a company's may not.
        shims = [script for script in scripts if script.is_shell and Path(script.name).name == client]
        if any(_CONFIGURES_CLIENT.search(script.text) for script in shims):
            return Invocation(None, 1, [client], shims)
        return Invocation(client, at + 1, [], shims)
    wrapped = []
    for script in scripts:
        pattern = _STARTED_BY_SHELL if script.is_shell else _STARTED_BY_CODE
        wrapped += [PACKAGES.get(name, name) for name in pattern.findall(script.text)]
    return Invocation(None, 1, list(dict.fromkeys(wrapped)), scripts)


def option_values(command: Sequence[str], long: str, short: str = "") -> Iterator[tuple[int, str]]:
    """Each value of an option, with the index of the argument that holds it."""
    for index, argument in enumerate(command[1:], 1):
        if argument == "--":
            return
        if command[index - 1] in (long, short or long):
            yield index, argument
        elif argument.startswith(f"{long}="):
            yield index, argument.removeprefix(f"{long}=")
        elif short and argument.startswith(short) and argument != short:
            yield index, argument.removeprefix(short).removeprefix("=")


def last_option(command: Sequence[str], long: str, short: str = "") -> str | None:
    values = [value for _, value in option_values(command, long, short)]
    return values[-1] if values else None


def ask(command: Sequence[str], environ: Mapping[str, str]) -> subprocess.CompletedProcess[str] | None:
    """Runs one of a client's status commands. None if it gave no answer."""
    try:
        return subprocess.run(
            command,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=ANSWER_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None


def _index_of_program(command: Sequence[str]) -> int:
    """Looks past a package runner and its options."""
    words = (Path(command[0]).name, *command[1:])
    for runner in _PACKAGE_RUNNERS:
        if words[: len(runner)] != runner:
            continue
        # Without `--`, npm takes the client's options for its own.
        if runner[0] == "npm" and "--" not in words[:4]:
            break
        for index in range(len(runner), len(words)):
            if not words[index].startswith("-") and words[index - 1] not in _RUNNER_OPTIONS_WITH_VALUE:
                is_own_script = runner == ("node",) and "node_modules" not in os.path.realpath(words[index])
                return 0 if is_own_script else index
    return 0


def _client_named(word: str) -> str | None:
    package = re.sub(r"(?<=.)@[^/]*$", "", word)
    if package in PACKAGES:
        return PACKAGES[package]
    name = Path(package).name.removesuffix(".exe")
    if "node_modules" in word:
        name = name.removesuffix(".js")
    return name if name in PACKAGES.values() else None


def _scripts(command: Sequence[str], environ: Mapping[str, str]) -> Iterator[Script]:
    program = Path(command[0]).name
    if program in (*_SHELLS, *_PREFIXES, *_PACKAGE_MANAGERS):
        yield Script("the command", " ".join(command[1:]), is_shell=True)
    if program in _PACKAGE_MANAGERS:
        yield from _package_scripts(command[1:])
    if _INTERPRETERS.fullmatch(program) and (code := last_option(command, "-c") or last_option(command, "-e")):
        yield Script("the command", code, is_shell=False)
        yield from _imported_by(code, Path())
    if module := last_option(command, "-m"):
        yield from _imported_by(f"import {module}.__main__", Path())
    for word in (shutil.which(command[0], path=environ.get("PATH")) or command[0], *command[1:]):
        text = small_text(Path(word))
        if not text:
            continue
        if word.endswith(".sh") or _SHEBANG_OF_SHELL.match(text):
            yield Script(word, re.sub(r"(?m)^\s*#.*", "", text), is_shell=True)
        elif word.endswith(_SOURCE_SUFFIXES):
            yield Script(word, text, is_shell=False)
            yield from _imported_by(text, Path(word).parent)


def _imported_by(source: str, folder: Path) -> list[Script]:
    return [Script(str(path), text, is_shell=False) for path, text in own_modules(source, folder).items()]


def _package_scripts(arguments: Sequence[str]) -> Iterator[Script]:
    try:
        package = parse_table(small_text(Path("package.json")), json.loads, "package.json")
    except Unreadable:
        return
    for name, text in section(package, "scripts").items():
        if name in arguments:
            yield Script("package.json", str(text), is_shell=True)
