"""What every command gets, and the list of clients that need more than environment variables."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cachewatch.config import BUILT_IN_UPSTREAMS, Config
from cachewatch.launch import claude_code, codex, opencode
from cachewatch.launch.plan import Plan

LOOPBACK = "127.0.0.1"


class Variable(NamedTuple):
    name: str
    route: str
    suffix: str
    """What the provider's default base URL has after the host."""


VARIABLES = (
    Variable("ANTHROPIC_BASE_URL", "anthropic", ""),
    Variable("OPENAI_BASE_URL", "openai", "/v1"),
    Variable("GOOGLE_GEMINI_BASE_URL", "gemini", ""),
)
CLIENTS: dict[str, Callable[[Plan], None]] = {
    "claude": claude_code.adapt,
    "codex": codex.adapt,
    "opencode": opencode.adapt,
}


def plan_launch(command: Sequence[str], environ: Mapping[str, str], config: Config) -> Plan:
    plan = Plan(command, environ, config)
    for variable in VARIABLES:
        _redirect(plan, variable)
    if adapt := CLIENTS.get(plan.program):
        adapt(plan)
    _keep_tool_search(plan)
    _exempt_loopback(plan)
    return plan


def _redirect(plan: Plan, variable: Variable) -> None:
    name, route, suffix = variable
    path: str | None = plan.path_for(route, suffix)
    if not plan.config.upstream:
        if existing := plan.environ.get(name):
            path = plan.chain(route, existing, name)
        elif _is_in_dotenv(name):
            plan.leave_alone(f"{name} is set in .env but not exported")
            path = None
    if path is not None:
        plan.url_variables[name] = path


def _is_in_dotenv(name: str) -> bool:
    """dotenv loaders yield to the environment, so our variable would displace the file's, but not the file's key."""
    dotenv = Path(".env")
    try:
        content = dotenv.read_bytes() if dotenv.is_file() else b""
    except OSError:
        return False
    return bool(re.search(rb"(?m)^[ \t]*(?:export[ \t]+)?%b[ \t]*=" % name.encode(), content))


def _keep_tool_search(plan: Plan) -> None:
    """Some versions of Claude Code send every tool in full to a custom base URL. Any command may start one."""
    routes = plan.config.routes | plan.upstreams
    destination = plan.config.upstream or plan.upstreams.get(claude_code.ROUTE) or routes["anthropic"]
    # Behind the user's own gateway it was off before, and the gateway may not support it.
    if destination == BUILT_IN_UPSTREAMS["anthropic"] and "ANTHROPIC_BASE_URL" in plan.url_variables:
        plan.variables["ENABLE_TOOL_SEARCH"] = plan.environ.get("ENABLE_TOOL_SEARCH", "true")


def _exempt_loopback(plan: Plan) -> None:
    """A forward proxy cannot reach this machine's loopback. Clients differ in which spelling they read."""
    for name, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
        hosts = plan.environ.get(name) or plan.environ.get(other)
        plan.variables[name] = hosts if hosts == "*" else f"{hosts},{LOOPBACK}" if hosts else LOOPBACK
