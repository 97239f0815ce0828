"""OpenCode lets a `baseURL` in its configuration outrank the variables, and has no variable for most providers.

From weakest to strongest: the organization's remote file, the global files, OPENCODE_CONFIG, the project's files, the
`.opencode` folders, OPENCODE_CONFIG_CONTENT, and the managed files. Our base URLs go into OPENCODE_CONFIG_CONTENT.
"""

import json
import os
import re
import sys
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import Any

import json5

from cachewatch.launch.command import last_option
from cachewatch.launch.plan import LeaveAlone, Plan
from cachewatch.launch.settings_files import (
    Unreadable,
    flattened,
    parse_table,
    read_text,
    section,
    small_text,
    up_to_repository,
)
from cachewatch.launch.variables import ANTHROPIC, OPENAI, goes_to_maker, is_on

CONTENT = "OPENCODE_CONFIG_CONTENT"
MANAGED_FOLDER = Path("/Library/Application Support/opencode" if sys.platform == "darwin" else "/etc/opencode")
FILE_NAMES = ("opencode.json", "opencode.jsonc")
WITH_VARIABLE = {"anthropic": ANTHROPIC, "openai": OPENAI}
WITH_ROUTE = {
    "google": ("gemini", "/v1beta", ("GOOGLE_GENERATIVE_AI_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY")),
    "openrouter": ("openrouter", "/api/v1", ("OPENROUTER_API_KEY",)),
}
"""Providers whose default host is a built-in route: the route, the path, and the variables of their keys."""
BOUND_TO_HOST = re.compile(r"bedrock|azure|vertex")
"""These sign a request for its host, or shape it by the host's name."""


def adapt(plan: Plan) -> None:
    # OpenCode adds /v1 only to Anthropic's own host. Any other base URL of the user's ends in whatever it needs.
    is_default = ANTHROPIC.name in plan.url_variables and ANTHROPIC.route not in plan.upstreams
    if is_default or goes_to_maker(plan, ANTHROPIC):
        plan.url_variables[ANTHROPIC.name] += "/v1"
    logins = _logins(plan)
    for provider, variable in WITH_VARIABLE.items():
        # The plugin of such a login picks its host by the URL that it is given.
        if logins.get(f"{provider}.type") == "oauth":
            plan.withdraw(variable.name)
            plan.doubts[variable.name] = str(LeaveAlone(f"OpenCode's {provider} login chooses its own host"))
    if not plan.invocation.client:
        # A script may name a file of its own, which our content would outrank.
        return
    try:
        own = parse_table(plan.environ.get(CONTENT, ""), json5.loads, CONTENT)
        settings, managed = _settings(plan), _merged(plan, [MANAGED_FOLDER / name for name in FILE_NAMES])
    except Unreadable as error:
        plan.notices.append(str(LeaveAlone(f"{error} and may hold a baseURL")))
        return
    paths = {}
    chosen = _model(plan, settings | managed).partition("/")[0]
    for provider in _providers_in_use(plan, settings | managed, logins):
        try:
            if (path := _path_for(plan, provider, settings, managed, logins)) is not None:
                paths[provider] = path
        except LeaveAlone as notice:
            if chosen in ("", provider):
                plan.notices.append(str(notice))
    if paths:
        plan.templates[CONTENT] = lambda proxy_url: _content(own, paths, proxy_url)


def _logins(plan: Plan) -> dict[str, Any]:
    """Only the kind of each login is kept."""
    path = plan.folder("XDG_DATA_HOME", ".local/share") / "opencode/auth.json"
    try:
        logins = parse_table(plan.environ.get("OPENCODE_AUTH_CONTENT") or small_text(path), json.loads, path)
    except Unreadable:
        return {}
    return {key: value for key, value in flattened(logins).items() if key.endswith(".type")}


def _project_folder(plan: Plan) -> Path:
    arguments = plan.client_command
    if chosen := last_option(arguments, "--dir"):
        return Path(chosen)
    if "run" not in arguments:
        for before, argument in pairwise(arguments):
            if not before.startswith(("--prompt", "--agent")) and os.path.isdir(argument):
                return Path(argument)
    return Path.cwd()


def _settings(plan: Plan) -> dict[str, Any]:
    global_folder = plan.folder("XDG_CONFIG_HOME", ".config") / "opencode"
    project = up_to_repository(_project_folder(plan))
    if is_on(plan.environ.get("OPENCODE_DISABLE_PROJECT_CONFIG")):
        project = []
    folders = [folder / ".opencode" for folder in (*project, plan.home)]
    if chosen := plan.environ.get("OPENCODE_CONFIG_DIR"):
        folders.append(Path(chosen))

    paths = [global_folder / name for name in ("config.json", *FILE_NAMES)]
    if chosen := plan.environ.get("OPENCODE_CONFIG"):
        paths.append(Path(chosen))
    paths += [folder / name for folder in (*reversed(project), *dict.fromkeys(folders)) for name in FILE_NAMES]
    content = _parse(plan, plan.environ.get(CONTENT, ""), Path.cwd(), CONTENT)
    settings = _merged(plan, paths) | content
    if any(any(folder.glob("plugin*/*")) for folder in (global_folder, *folders)):
        settings["plugin"] = True
    return settings


def _merged(plan: Plan, paths: list[Path]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for path in paths:
        settings |= _parse(plan, read_text(path), path.parent, path)
    return settings


def _parse(plan: Plan, text: str, folder: Path, source: object) -> dict[str, Any]:
    text = re.sub(r"\{env:([^}]+)\}", lambda match: plan.environ.get(match[1], ""), text)
    table = parse_table(text, json5.loads, source)

    def content_of(match: re.Match[str]) -> str:
        return small_text(plan.home / match[1][2:] if match[1].startswith("~/") else folder / match[1]).strip()

    settings = flattened(table)
    for key, value in settings.items():
        if key.endswith(".baseURL") and isinstance(value, str):
            settings[key] = re.sub(r"\{file:([^}]+)\}", content_of, value)
    # A provider's name may hold a dot, and its table may be empty, so the names are kept apart.
    return settings | {f"provider {name}": True for name in section(table, "provider")}


def _configured_providers(settings: dict[str, Any]) -> list[str]:
    return [key.removeprefix("provider ") for key in settings if key.startswith("provider ")]


def _model(plan: Plan, settings: dict[str, Any]) -> str:
    return str(last_option(plan.client_command, "--model", "-m") or settings.get("model") or "")


def _providers_in_use(plan: Plan, settings: dict[str, Any], logins: dict[str, Any]) -> list[str]:
    providers = _configured_providers(settings)
    for name, (_, _, keys) in WITH_ROUTE.items():
        if f"{name}.type" in logins or any(plan.environ.get(key) for key in keys):
            providers.append(name)
    if model := _model(plan, settings):
        providers.append(model.partition("/")[0])
    return list(dict.fromkeys(providers))


def _path_for(
    plan: Plan, provider: str, settings: dict[str, Any], managed: dict[str, Any], logins: dict[str, Any]
) -> str | None:
    """None if the provider's variable does the job."""
    table = f"provider.{provider}."
    name = f"OpenCode's provider {provider}"
    if any(key.startswith(table) and key.endswith((".baseURL", ".api")) for key in managed):
        raise LeaveAlone(f"{MANAGED_FOLDER} sets the host of {name}")
    if logins.get(f"{provider}.type") == "oauth":
        if provider in WITH_VARIABLE:
            return None
        raise LeaveAlone(f"the login of {name} chooses its own host")
    if BOUND_TO_HOST.search(f"{provider} {settings.get(table + 'npm')}"):
        raise LeaveAlone(f"{name} needs its own host name")

    if base_url := settings.get(table + "options.baseURL"):
        if plan.config.upstream:
            raise LeaveAlone(f"{name} has a baseURL, which --upstream does not replace", "leave --upstream out")
        base_url = re.sub(r"\$\{([^}]+)\}", lambda match: plan.environ.get(match[1], "?"), str(base_url))
        if base_url.rstrip("/") == "https://api.anthropic.com":
            base_url += "/v1"
        if provider in WITH_VARIABLE:
            plan.doubts.pop(WITH_VARIABLE[provider].name, None)
        route = f"opencode-{len(plan.upstreams)}"
        return plan.chain_keeping_path(route, base_url, f"the baseURL of {name}")

    way_out = f"to name the upstream, set {table}options.baseURL"
    if any(key.startswith(table) and key.endswith((".api", ".npm")) for key in settings):
        raise LeaveAlone(f"{name} is defined without a baseURL", way_out)
    if provider in WITH_VARIABLE:
        return None
    if provider not in WITH_ROUTE:
        raise LeaveAlone(f"{name} takes its host from OpenCode's catalogue", way_out)
    has_catalogue = plan.environ.get("OPENCODE_MODELS_URL") or plan.environ.get("OPENCODE_MODELS_PATH")
    if "wellknown" in logins.values() or settings.get("plugin") or has_catalogue:
        raise LeaveAlone(f"a plugin or a remote file may set the host of {name}", way_out)
    # With no model chosen, OpenCode prefers the providers that its configuration names.
    if provider not in _configured_providers(settings) and not _model(plan, settings):
        raise LeaveAlone(f"a baseURL for {name} could change the default model", "to audit them, pass --model")
    route, suffix, _ = WITH_ROUTE[provider]
    return plan.path_for(route, "/v1" if plan.config.upstream and provider != "google" else suffix)


def _content(own: dict[str, Any], paths: dict[str, str], proxy_url: str) -> str:
    content = deepcopy(own)
    providers = content["provider"] = section(content, "provider")
    for name, path in paths.items():
        provider = providers[name] = section(providers, name)
        provider["options"] = section(provider, "options") | {"baseURL": proxy_url + path}
    return json.dumps(content)
