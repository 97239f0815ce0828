"""Codex takes its base URL from its configuration alone, so it gets a `-c` override."""

import json
import subprocess
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cachewatch.launch.plan import Insertion, Plan

ROUTE = "codex"
CHATGPT_BASE_URL = "https://chatgpt.com/backend-api/codex"
LOGIN_STATUS_TIMEOUT_S = 10


def adapt(plan: Plan) -> None:
    overrides = list(_option_values(plan.command, "-c", "--config"))
    try:
        settings = _settings(plan, [value for _, value in overrides])
    except (OSError, ValueError, RecursionError):
        plan.leave_alone("Codex's configuration cannot be read")
        return
    provider = settings.get("model_provider", "openai")
    key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
    if "--oss" in plan.command or (provider != "openai" and key not in settings):
        plan.leave_alone("Codex uses a provider without a base_url in its configuration")
        return
    if (path := _path(plan, key, settings.get(key))) is not None:
        # The last override of a key wins.
        at = overrides[-1][0] + 1 if overrides else 1
        plan.insertion = Insertion(at, path, lambda url: ["-c", f"{key}={json.dumps(url)}"])


def _path(plan: Plan, key: str, configured: object) -> str | None:
    if plan.config.upstream:
        return "/v1"
    if configured:
        return plan.chain(ROUTE, configured, f"Codex's {key}")
    # Only `codex exec` lets this key take the place of a stored login.
    has_key = plan.environ.get("CODEX_API_KEY") and not {"exec", "e"}.isdisjoint(plan.command)
    login = "API key" if has_key else _login_status(plan)
    if "using ChatGPT" in login:
        return plan.chain(ROUTE, CHATGPT_BASE_URL, "ChatGPT's URL")
    if "API key" in login:
        return plan.chain(ROUTE, plan.config.routes["openai"] + "/v1", "OpenAI's URL")
    plan.leave_alone("Codex is not logged in yet")
    return None


def _login_status(plan: Plan) -> str:
    """The kind of login decides the default host. Asking Codex spares us from opening its credentials."""
    try:
        answer = subprocess.run(
            [plan.command[0], "login", "status"],
            env=plan.environ,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=LOGIN_STATUS_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return (answer.stdout + answer.stderr).decode(errors="replace") if answer.returncode == 0 else ""


def _settings(plan: Plan, overrides: list[str]) -> dict[str, Any]:
    """By dotted key: the file, then the chosen profile, then the command line."""
    home = plan.folder("CODEX_HOME", ".codex")
    given: dict[str, Any] = {}
    for override in overrides:
        key, _, value = override.partition("=")
        given |= _flattened({key.strip(): _toml_value(value.strip())})
    settings = _read(home / "config.toml")
    flagged = [name for _, name in _option_values(plan.command, "-p", "--profile")]
    if profile := flagged[-1] if flagged else (settings | given).get("profile"):
        table = f"profiles.{profile}."
        settings |= {key.removeprefix(table): value for key, value in settings.items() if key.startswith(table)}
        settings |= _read(home / f"{profile}.config.toml")
    return settings | given


def _read(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with path.open("rb") as file:
        return _flattened(tomllib.load(file))


def _toml_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text  # Codex takes what is not TOML as a string.


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _option_values(command: Sequence[str], short: str, long: str) -> Iterator[tuple[int, str]]:
    """Each value of an option, with the index of the argument that holds it."""
    for index, argument in enumerate(command[1:], 1):
        if argument == "--":
            return
        if command[index - 1] in (short, long):
            yield index, argument
        elif argument.startswith(f"{long}="):
            yield index, argument.removeprefix(f"{long}=")
        elif argument.startswith(short) and argument != short:
            yield index, argument.removeprefix(short).removeprefix("=")
