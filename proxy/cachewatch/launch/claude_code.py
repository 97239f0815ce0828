"""Claude Code lets the `env` of its settings override the environment.

From weakest to strongest: ~/.claude.json, the user's settings, the project's, the local ones, `--settings`, and managed
settings. A base URL from any but the last is replaced through `--settings`, of which only the last one counts.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cachewatch.launch.command import ask, last_option, option_values
from cachewatch.launch.network import either_case, exempts_loopback, no_proxy_with_loopback, uses_forward_proxy
from cachewatch.launch.plan import USE_SERVE, USE_UPSTREAM, Insertion, LeaveAlone, Plan
from cachewatch.launch.settings_files import (
    Unreadable,
    has_macos_policy,
    parse_table,
    read_table,
    section,
    up_to_repository,
)
from cachewatch.launch.variables import ANTHROPIC, goes_to_maker, is_on

VARIABLE = ANTHROPIC.name
ROUTE = "claude"
MANAGED_FOLDER = Path("/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code")
OTHER_TRANSPORTS = (
    *("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_MANTLE", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"),
    *("CLAUDE_CODE_USE_ANTHROPIC_AWS", "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD", "CLAUDE_CODE_USE_GATEWAY"),
    "ANTHROPIC_UNIX_SOCKET",
)
HOST_POLICIES = ("allowedProviders", "forceLoginGatewayUrl", "forceRemoteSettingsRefresh", "policyHelper")
"""Managed settings under which Claude Code may refuse our base URL, or get another that we cannot see."""
RESTORED = {"ENABLE_TOOL_SEARCH": "true", "CLAUDE_CODE_GATEWAY_HINT_HEADERS": "1"}
"""Documented switches for what Claude Code does by default only when it talks to Anthropic's own host."""


class Source(NamedTuple):
    name: str
    """A file's path, or the option's name."""
    settings: dict[str, Any]
    kind: str

    @property
    def variables(self) -> dict[str, str]:
        return {name: str(value) for name, value in section(self.settings, "env").items() if value is not None}


def adapt(plan: Plan) -> None:
    try:
        sources = _sources(plan)
    except Unreadable as error:
        raise LeaveAlone(str(error), USE_SERVE) from None
    sources = _without_untrusted(plan, sources)
    for source in sources:
        plan.client_variables |= source.variables
    _refuse_other_transports(plan, sources)

    deciding = _strongest(sources, VARIABLE)
    overrides = _loopback_exemption(plan, sources)
    if deciding or overrides:
        _override_settings(plan, sources, deciding, overrides)
    if _goes_to_anthropic(plan):
        plan.changes.append(
            "behind a base URL, Claude Code does not fetch its organization's managed settings or policy limits, "
            "drops its global cache scope, and misses the cache once in a session that began without one"
        )


def restore_defaults(plan: Plan) -> None:
    """Any command may start Claude Code. Behind the user's own gateway these were off before, and stay off."""
    if _goes_to_anthropic(plan):
        plan.variables |= {name: plan.environ.get(name, value) for name, value in RESTORED.items()}


def _goes_to_anthropic(plan: Plan) -> bool:
    if ROUTE in plan.upstreams:
        return plan.upstreams[ROUTE] == "https://api.anthropic.com"
    return goes_to_maker(plan, ANTHROPIC)


def _global_config(plan: Plan) -> Path:
    return plan.folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"


def _sources(plan: Plan) -> list[Source]:
    arguments, here = plan.client_command, Path.cwd()
    user_folder = plan.folder("CLAUDE_CONFIG_DIR", ".claude")
    files = [("user", user_folder / "settings.json")]
    if (here / ".claude").resolve() != user_folder.resolve():
        files.append(("project", here / ".claude/settings.json"))
    files.append(("local", here / ".claude/settings.local.json"))
    root = up_to_repository(here)[-1]
    if root != here and (root / ".git").exists():
        files.append(("local", root / ".claude/settings.local.json"))

    chosen = "" if "--restricted" in arguments else last_option(arguments, "--setting-sources")
    if chosen is not None:
        files = [(kind, path) for kind, path in files if kind in map(str.strip, chosen.split(","))]
    sources = [_file_source(kind, path) for kind, path in [("global", _global_config(plan)), *files]]

    if given := last_option(arguments, "--settings"):
        if given.lstrip().startswith("{"):
            sources.append(Source("--settings", parse_table(given, json.loads, "--settings"), "option"))
        elif Path(given).is_file():
            sources.append(Source(given, read_table(Path(given), json.loads), "option"))
        else:
            raise Unreadable("the file of --settings")

    managed = [MANAGED_FOLDER / "managed-settings.json", *sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))]
    # The last copy of what the organization serves. Behind a base URL it would not be fetched again.
    managed.append(user_folder / "remote-settings.json")
    return sources + [_file_source("managed", path) for path in managed]


def _file_source(kind: str, path: Path) -> Source:
    # Claude Code skips a file that is not plain JSON.
    with suppress(Unreadable):
        return Source(str(path), read_table(path, json.loads), kind)
    return Source(str(path), {}, kind)


def _without_untrusted(plan: Plan, sources: list[Source]) -> list[Source]:
    """Whether a project may redirect the user's key is for Claude Code's own trust prompt to decide."""
    if not {"-p", "--print"}.isdisjoint(plan.client_command):
        return sources
    projects = section(sources[0].settings, "projects")
    if section(projects, str(Path.cwd())).get("hasTrustDialogAccepted"):
        return sources
    for source in sources:
        if source.kind not in ("project", "local"):
            continue
        for name in source.variables:
            if name.upper().endswith(("_BASE_URL", "_PROXY", "_CERT", "_CERTS")) or name in OTHER_TRANSPORTS:
                reason = f"{source.name} sets {name}, and Claude Code may not trust this folder yet"
                raise LeaveAlone(reason, "answer its trust prompt in this folder, then run it again")
    return [source for source in sources if source.kind not in ("project", "local")]


def _strongest(sources: list[Source], *names: str) -> Source | None:
    setting = [source for source in sources if any(name in source.variables for name in names)]
    return setting[-1] if setting else None


def _refuse_other_transports(plan: Plan, sources: list[Source]) -> None:
    variables = {**plan.environ, **plan.client_variables}
    for name in OTHER_TRANSPORTS:
        if is_on(variables.get(name)):
            raise LeaveAlone(f"{name} makes Claude Code connect in a way that `run` cannot follow")
    if has_macos_policy("com.anthropic.claudecode"):
        raise LeaveAlone("a device policy may choose Claude Code's host")
    for source in sources:
        if source.kind != "managed":
            continue
        for name in (VARIABLE, *HOST_POLICIES):
            if name in source.variables or source.settings.get(name):
                raise LeaveAlone(f"{source.name} sets {name}", "ask your administrator about `cachewatch serve`")
    # These choose a profile after we have looked for one.
    chooser = _strongest(sources, "ANTHROPIC_PROFILE", "ANTHROPIC_CONFIG_DIR")
    if chooser and not (variables.get(VARIABLE) or plan.config.upstream):
        raise LeaveAlone(f"{chooser.name} chooses an Anthropic profile", ANTHROPIC.way_out)


def _loopback_exemption(plan: Plan, sources: list[Source]) -> dict[str, str]:
    """A NO_PROXY in the settings outranks ours, and would send our plain HTTP to the forward proxy."""
    variables = {**plan.environ, **plan.client_variables}
    source = _strongest(sources, "NO_PROXY", "no_proxy")
    if source is None or not uses_forward_proxy(variables):
        return {}
    if exempts_loopback(either_case(plan.client_variables, "NO_PROXY")):
        return {}
    if source.kind == "managed" or not plan.invocation.client:
        raise LeaveAlone(f"NO_PROXY in {source.name} lacks 127.0.0.1", "to audit them, add it there")
    return no_proxy_with_loopback(plan.client_variables)


def _override_settings(plan: Plan, sources: list[Source], deciding: Source | None, overrides: dict[str, str]) -> None:
    path = None
    if deciding:
        if not plan.invocation.client:
            reason = f"{deciding.name} sets {VARIABLE}, and a script starts Claude Code"
            raise LeaveAlone(reason, "to audit them, run `claude` itself")
        path = _path_for(plan, deciding)
        plan.doubts.pop(VARIABLE, None)
    given = next((source for source in sources if source.kind == "option"), None)

    def settings(proxy_url: str) -> str:
        own = given.settings if given else {}
        url = {} if path is None else {VARIABLE: proxy_url + path}
        return json.dumps(own | {"env": section(own, "env") | overrides | url})

    start = plan.invocation.first_argument
    at = start + max((index for index, _ in option_values(plan.client_command, "--settings")), default=0)
    if given is None or given.name == "--settings":
        plan.insertion = Insertion(at, "", lambda proxy_url: ["--settings", settings(proxy_url)])
        return
    if "sandbox" in given.settings or "(/" in json.dumps(given.settings.get("permissions")):
        raise LeaveAlone(f"{given.name} has paths that would change their meaning in a copy", USE_SERVE)
    # The file may hold a key, which other users could read in an argument.
    copy = plan.scratch_folder() / "settings.json"
    plan.files[copy] = settings
    plan.insertion = Insertion(at, "", lambda _: ["--settings", str(copy)])


def _path_for(plan: Plan, source: Source) -> str:
    if plan.config.upstream:
        return ""
    base_url = source.variables[VARIABLE]
    if not base_url:
        raise LeaveAlone(f"{source.name} clears {VARIABLE}", USE_UPSTREAM)
    path = plan.chain(ROUTE, base_url, f"{VARIABLE} in {source.name}")
    if source.kind != "global" and _is_rejected(plan, source):
        raise LeaveAlone(f"Claude Code does not take {VARIABLE} from {source.name}", "`claude doctor` says why")
    return path


def _is_rejected(plan: Plan, source: Source) -> bool:
    """Claude Code skips a whole file for one setting of the wrong type. Only it knows the types, so we ask it."""
    given = json.dumps(source.settings) if source.name == "--settings" else source.name
    question = ["--setting-sources=", "--settings", given, "auth", "status", "--text"]
    environ = {name: value for name, value in plan.environ.items() if name != VARIABLE}
    answer = ask([*plan.command[: plan.invocation.first_argument], *question], environ)
    if answer is None:
        return False
    is_status = any(words in answer.stdout for words in ("API key", "Auth token", "Login method", "Not logged in"))
    return is_status and f"base URL: {plan.upstreams[ROUTE]}" not in answer.stdout
