"""Codex takes its base URL from its configuration alone, so it gets a `-c` override.

From weakest to strongest: the system's file, the user's, the profile, `-c`, and the managed file. Codex lets no
project choose a host. With a ChatGPT login, the workspace has the last word.
"""

import json
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cachewatch.launch.codex_account import login_status, read_workspace
from cachewatch.launch.command import last_option, option_values
from cachewatch.launch.network import either_case, exempts_loopback, uses_forward_proxy
from cachewatch.launch.plan import USE_UPSTREAM, Insertion, LeaveAlone, Plan
from cachewatch.launch.settings_files import Unreadable, flattened, has_macos_policy, read_dotenv, read_table

ROUTE = "codex"
SYSTEM_FOLDER = Path("/etc/codex")
CHATGPT_ORIGIN = "https://chatgpt.com"
CHATGPT_PATH = "/backend-api/codex"
HOST_SETTINGS = ("model_provider", "model_providers", "openai_base_url", "chatgpt_base_url")
ELSEWHERE_OPTIONS = ("--oss", "--remote", "--cloud")


def adapt(plan: Plan) -> None:
    if not plan.invocation.client:
        raise LeaveAlone("a script starts Codex, which reads no base URL variable", "to audit them, run `codex` itself")
    start = plan.invocation.first_argument
    arguments = plan.client_command
    for argument in arguments:
        if (option := argument.partition("=")[0]) in ELSEWHERE_OPTIONS:
            raise LeaveAlone(f"Codex chooses its own host under {option}")
    overrides = list(option_values(arguments, "--config", "-c"))
    try:
        settings = _settings(plan, [value for _, value in overrides])
        provider = settings.get("model_provider", "openai")
        key = "openai_base_url" if provider == "openai" else f"model_providers.{provider}.base_url"
        _refuse_managed_host(key)
    except Unreadable as error:
        raise LeaveAlone(str(error)) from None
    if provider != "openai" and not settings.get(key):
        raise LeaveAlone(f"Codex's provider {provider} has no base_url", f"to name the upstream, set {key}")
    if provider == "amazon-bedrock" or any(name.startswith(f"model_providers.{provider}.aws.") for name in settings):
        raise LeaveAlone(f"Codex signs the requests of its provider {provider} for their host")
    _read_variables(plan)

    path = "/v1" if plan.config.upstream else plan.chain(ROUTE, _base_url(plan, settings, key), f"Codex's {key}")
    # The last override of a key wins.
    at = start + (overrides[-1][0] if overrides else 0)
    plan.insertion = Insertion(at, path, lambda url: ["-c", f"{key}={json.dumps(url)}"])


def _base_url(plan: Plan, settings: dict[str, Any], key: str) -> object:
    configured = settings.get(key)
    uses_login = key == "openai_base_url" or settings.get(key.removesuffix("base_url") + "requires_openai_auth")
    if not uses_login:
        return configured
    codex = list(plan.command[: plan.invocation.first_argument])
    # The profile may say where the login is kept, and which backend knows the workspace.
    for name in ("cli_auth_credentials_store", "chatgpt_base_url"):
        if name in settings:
            codex += ["-c", f"{name}={json.dumps(str(settings[name]))}"]
    # Only `codex exec` lets this key take the place of a stored login.
    has_key = plan.environ.get("CODEX_API_KEY") and not {"exec", "e"}.isdisjoint(plan.client_command)
    login = "API key" if has_key else login_status(codex, plan.environ)
    if "using ChatGPT" in login:
        return _workspace_url(plan, codex, settings, str(configured or ""))
    if configured:
        return configured
    if "API key" in login:
        return plan.config.routes["openai"] + "/v1"
    raise LeaveAlone("Codex is not logged in yet, and the login decides its host", "log in, or pass --upstream URL")


def _workspace_url(plan: Plan, codex: list[str], settings: dict[str, Any], configured: str) -> str:
    workspace = read_workspace([*codex, "-c", 'model_provider="openai"'], plan.environ)
    if workspace is None:
        raise LeaveAlone("Codex does not say which host its ChatGPT workspace uses", USE_UPSTREAM)
    for name in HOST_SETTINGS:
        if name in workspace.served_settings:
            raise LeaveAlone(f"your organization sets Codex's {name}", USE_UPSTREAM)
    backends = {CHATGPT_ORIGIN, _origin(str(settings.get("chatgpt_base_url", ""))), workspace.origin}
    if configured and _origin(configured) not in backends and not _origin(configured).endswith(".chatgpt.com"):
        return configured
    if workspace.needs_header:
        raise LeaveAlone(f"Codex would stop naming its workspace's region to {workspace.origin} behind a proxy")
    if workspace.origin is None:
        if "chatgpt_base_url" in settings and not configured:
            raise LeaveAlone("this version of Codex does not say whether chatgpt_base_url applies", USE_UPSTREAM)
        return configured or CHATGPT_ORIGIN + CHATGPT_PATH
    if configured and _origin(configured) != workspace.origin:
        raise LeaveAlone(f"Codex may move its base URL to its workspace's host, {workspace.origin}", USE_UPSTREAM)
    return configured or workspace.origin.rstrip("/") + CHATGPT_PATH


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url.lower())
    except ValueError:
        return ""
    return f"{parts.scheme}://{parts.netloc.removesuffix(':443')}"


def _settings(plan: Plan, overrides: list[str]) -> dict[str, Any]:
    home = plan.folder("CODEX_HOME", ".codex")
    arguments = plan.client_command
    given: dict[str, Any] = {}
    for override in overrides:
        key, _, value = override.partition("=")
        given |= flattened({key.strip(): _toml_value(value.strip())})
    reads_home = "--ignore-user-config" not in arguments
    settings = _read(SYSTEM_FOLDER / "config.toml")
    if reads_home:
        settings |= _read(home / "config.toml")
    if profile := last_option(arguments, "--profile", "-p") or (settings | given).get("profile"):
        table = f"profiles.{profile}."
        settings |= {key.removeprefix(table): value for key, value in settings.items() if key.startswith(table)}
        if reads_home:
            settings |= _read(home / f"{profile}.config.toml")
    return settings | given | _read(SYSTEM_FOLDER / "managed_config.toml")


def _refuse_managed_host(key: str) -> None:
    """These outrank an override, or forbid one."""
    way_out = "ask your administrator about `cachewatch serve`"
    if has_macos_policy("com.openai.codex"):
        raise LeaveAlone("a device policy may choose Codex's host", way_out)
    managed, required = SYSTEM_FOLDER / "managed_config.toml", SYSTEM_FOLDER / "requirements.toml"
    if key in _read(managed):
        raise LeaveAlone(f"{managed} sets {key}", way_out)
    for name in read_table(required, tomllib.loads):
        if name in (*HOST_SETTINGS, "application"):
            raise LeaveAlone(f"{required} sets {name}", way_out)


def _read_variables(plan: Plan) -> None:
    """Codex's own dotenv file outranks the environment, but for names that start with CODEX_."""
    path = plan.folder("CODEX_HOME", ".codex") / ".env"
    loaded = {name: value for name, value in read_dotenv(path).items() if not name.upper().startswith("CODEX_")}
    hosts = either_case(loaded, "NO_PROXY")
    if hosts and not exempts_loopback(hosts) and uses_forward_proxy({**plan.environ, **loaded}):
        raise LeaveAlone(f"NO_PROXY in {path} lacks 127.0.0.1", "to audit them, add it there")
    plan.client_variables |= loaded


def _read(path: Path) -> dict[str, Any]:
    return flattened(read_table(path, tomllib.loads))


def _toml_value(text: str) -> Any:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return text.strip("\"'")  # Codex takes what is not TOML as a string.
