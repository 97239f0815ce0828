"""Gemini CLI loads one dotenv file, and lets a base URL choose its login when its settings choose none.

The file is the nearest `.gemini/.env` or `.env` from the current folder upwards, or else the one in the home folder.
It yields to the environment. In a folder that is not trusted, only keys are taken from it.
"""

import json
import os
import stat
import sys
from pathlib import Path
from typing import Any

import json5

from cachewatch.launch.command import last_option
from cachewatch.launch.plan import LeaveAlone, Plan
from cachewatch.launch.settings_files import UNKNOWN_VALUE, Unreadable, flattened, read_dotenv, read_table, upwards
from cachewatch.launch.variables import GEMINI, is_on

VARIABLE = GEMINI.name
SYSTEM_FOLDER = Path("/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli")
DEFAULTS_VARIABLE = "GEMINI_CLI_SYSTEM_DEFAULTS_PATH"
LOGIN_SETTING = "security.auth.selectedType"
KEY_LOGIN = "gemini-api-key"
OTHER_LOGINS = {
    "oauth-personal": "a Google login",
    "compute-default-credentials": "the machine's Google credentials",
    "cloud-shell": "the machine's Google credentials",
    "vertex-ai": "Vertex AI",
}
ROOT_FOLDERS = (Path("/run"), Path("/var/lib"))
"""Where root can keep a file that Gemini CLI accepts as system settings."""


def adapt(plan: Plan) -> None:
    try:
        settings, trusted = _settings(plan)
    except Unreadable as error:
        raise LeaveAlone(str(error)) from None
    dotenv = _dotenv_file(plan, settings, trusted)
    loaded = read_dotenv(dotenv) if dotenv else {}
    has_key = plan.environ.get("GEMINI_API_KEY") or loaded.get("GEMINI_API_KEY")
    if dotenv and trusted and plan.invocation.client:
        excluded = settings.get("advanced.excludedEnvVars")
        if ".gemini" in str(dotenv) or not isinstance(excluded, list):
            excluded = []
        for name, value in loaded.items():
            if name not in plan.environ and name not in excluded:
                plan.client_variables[name] = value
    # A folder may become trusted at the prompt, so its file counts for the login either way.
    variables = {**loaded, **plan.environ}

    login = str(settings.get(LOGIN_SETTING) or "") or _login_from(variables)
    if login in OTHER_LOGINS:
        raise LeaveAlone(f"Gemini CLI uses {OTHER_LOGINS[login]}, and `run` follows only its API key login")
    _refuse_container(plan, settings, variables)
    _follow_dotenv(plan, dotenv)
    # With a base URL of the user's own, Gemini CLI does about its login what it would do without us.
    adds_base_url = VARIABLE in plan.url_variables and GEMINI.route not in plan.upstreams
    if adds_base_url and has_key and not login:
        _choose_key_login(plan)


def _home(plan: Plan) -> Path:
    return plan.folder("GEMINI_CLI_HOME", "")


def _system_files(plan: Plan) -> tuple[Path, Path]:
    system = Path(plan.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or SYSTEM_FOLDER / "settings.json")
    return system, Path(plan.environ.get(DEFAULTS_VARIABLE) or system.parent / "system-defaults.json")


def _settings(plan: Plan) -> tuple[dict[str, Any], bool]:
    """The merged settings, and whether the folder is trusted."""
    system, defaults = (_read(path) if _belongs_to_root(path) else {} for path in _system_files(plan))
    user = _read(_home(plan) / ".gemini/settings.json")
    trusted = _is_trusted(plan, defaults | user | system)
    workspace = _read(Path(".gemini/settings.json")) if trusted else {}
    # This option takes effect after the settings are read, but before the base URL is.
    if "--skip-trust" in plan.client_command and plan.environ.get("GEMINI_RESTRICTED_MODE") != "true":
        trusted = True
    return defaults | user | workspace | system, trusted


def _read(path: Path) -> dict[str, Any]:
    return flattened(read_table(path, json5.loads))


def _belongs_to_root(path: Path) -> bool:
    """Gemini CLI skips system settings that anyone else could change."""
    try:
        statuses = [each.stat() for each in upwards(path)]
    except OSError:
        return False
    return all(each.st_uid == 0 and not each.st_mode & (stat.S_IWGRP | stat.S_IWOTH) for each in statuses)


def _is_trusted(plan: Plan, settings: dict[str, Any]) -> bool:
    stated = plan.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
    if stated == "false" or plan.environ.get("GEMINI_RESTRICTED_MODE") == "true":
        return False
    if stated == "true" or settings.get("security.folderTrust.enabled") is False:
        return True
    path = plan.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or _home(plan) / ".gemini/trustedFolders.json"
    rules = read_table(Path(path), json5.loads)
    # The longest rule that covers the folder decides.
    for folder in sorted(rules, key=len, reverse=True):
        covered = os.path.dirname(folder) if rules[folder] == "TRUST_PARENT" else folder
        if Path.cwd().is_relative_to(os.path.realpath(covered)):
            return rules[folder] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def _dotenv_file(plan: Plan, settings: dict[str, Any], trusted: bool) -> Path | None:
    only_home = settings.get("advanced.ignoreLocalEnv") or "--ignore-env" in plan.client_command
    for folder in (*upwards(Path.cwd()), _home(plan)):
        if trusted and os.path.exists(folder / ".gemini/.env"):
            return folder / ".gemini/.env"
        if os.path.exists(folder / ".env") and (folder == _home(plan) or not only_home):
            return folder / ".env"
    return None


def _login_from(variables: dict[str, str]) -> str | None:
    """The login that the variables choose. None for the API key, which a base URL of ours would outrank."""
    if variables.get("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    if variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
        return "vertex-ai"
    if variables.get("GEMINI_API_KEY"):
        return None
    if "true" in (variables.get("CLOUD_SHELL"), variables.get("GEMINI_CLI_USE_COMPUTE_ADC")):
        return "compute-default-credentials"
    return None


def _refuse_container(plan: Plan, settings: dict[str, Any], variables: dict[str, str]) -> None:
    arguments = plan.client_command
    option = not {"-s", "--sandbox"}.isdisjoint(arguments) or last_option(arguments, "--sandbox")
    setting = settings.get("tools.sandbox") or settings.get("tools.sandbox.enabled")
    sandbox = variables.get("GEMINI_SANDBOX") or option or setting
    # On macOS the usual sandbox is no container, and shares our loopback.
    is_seatbelt = sys.platform == "darwin" and str(sandbox).lower() in ("1", "true", "sandbox-exec")
    if is_on(sandbox) and not is_seatbelt:
        raise LeaveAlone("Gemini CLI's sandbox cannot reach a proxy on this machine's loopback")


def _follow_dotenv(plan: Plan, dotenv: Path | None) -> None:
    base_url = plan.client_variables.get(VARIABLE)
    if not base_url or base_url == UNKNOWN_VALUE or plan.config.upstream:
        return
    plan.url_variables[VARIABLE] = plan.chain(GEMINI.route, base_url, f"{VARIABLE} in {dotenv}")
    plan.doubts.pop(VARIABLE, None)


def _choose_key_login(plan: Plan) -> None:
    """Of the places for this setting, only the system defaults are neither the user's files nor stronger than them."""
    _, defaults = _system_files(plan)
    for parent in ROOT_FOLDERS:
        if _belongs_to_root(parent) and os.access(parent, os.W_OK):
            path = plan.scratch_folder(parent) / "system-defaults.json"
            break
    else:
        way_out = f'to audit them, set {LOGIN_SETTING} to "{KEY_LOGIN}" in {_home(plan) / ".gemini/settings.json"}'
        raise LeaveAlone("Gemini CLI refuses a base URL until its settings choose a login", way_out)
    settings = read_table(defaults, json5.loads) if _belongs_to_root(defaults) else {}
    table = settings
    for name in ("security", "auth"):
        if not isinstance(table.get(name), dict):
            table[name] = {}
        table = table[name]
    table["selectedType"] = KEY_LOGIN
    plan.files[path] = lambda _: json.dumps(settings)
    plan.variables[DEFAULTS_VARIABLE] = str(path)
