"""Claude Code lets a base URL in its settings files override the environment."""

import json
from pathlib import Path

from cachewatch.launch.plan import Insertion, Plan

VARIABLE = "ANTHROPIC_BASE_URL"
ROUTE = "claude"
PROJECT_SETTINGS = (Path(".claude/settings.json"), Path(".claude/settings.local.json"))
_SETTINGS_FLAGS = ("--settings", "--setting-sources")


def adapt(plan: Plan) -> None:
    user_settings = plan.folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"
    for path in PROJECT_SETTINGS:
        # Whether a project may redirect the user's key is for Claude Code's own trust prompt to decide.
        if _base_url(path) and path.resolve() != user_settings.resolve():
            plan.leave_alone(f"{path} sets {VARIABLE}")
            return
    existing = _base_url(user_settings)
    if not existing:
        return
    if any(argument.partition("=")[0] in _SETTINGS_FLAGS for argument in plan.command):
        plan.leave_alone(f"{user_settings} sets {VARIABLE} and the command chooses its own settings")
        return
    route_path = "" if plan.config.upstream else plan.chain(ROUTE, existing, f"{VARIABLE} in {user_settings}")
    if route_path is not None:
        plan.insertion = Insertion(1, route_path, lambda url: ["--settings", json.dumps({"env": {VARIABLE: url}})])


def _base_url(settings: Path) -> object:
    try:
        return json.loads(settings.read_bytes())["env"][VARIABLE]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
