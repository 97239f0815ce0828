"""Makes the plan: first what every command gets, then what a known client needs beyond that."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.launch import claude_code, codex, gemini_cli, libraries, network, opencode
from cachewatch.launch.command import recognize
from cachewatch.launch.plan import LeaveAlone, Plan
from cachewatch.launch.unexported import find_unexported
from cachewatch.launch.variables import ANTHROPIC, GEMINI, OPENAI, redirect_variables


class Client(NamedTuple):
    adapt: Callable[[Plan], None]
    variables: tuple[str, ...]
    """The base URL variables that it reads."""


CLIENTS = {
    "claude": Client(claude_code.adapt, (ANTHROPIC.name,)),
    "codex": Client(codex.adapt, ()),
    "gemini": Client(gemini_cli.adapt, (GEMINI.name,)),
    "opencode": Client(opencode.adapt, (ANTHROPIC.name, OPENAI.name)),
}


def plan_launch(command: Sequence[str], environ: Mapping[str, str], config: Config) -> Plan:
    try:
        plan = Plan(command, dict(environ), config, recognize(command, environ))
        _fill(plan)
    except OSError as error:
        raise UserError(f"cannot look at {error.filename or 'the current folder'}: {error.strerror}") from None
    return plan


def _fill(plan: Plan) -> None:
    unexported = find_unexported(plan)
    redirect_variables(plan, unexported)
    direct = plan.invocation.client
    for name in [direct] if direct else plan.invocation.wrapped:
        _adapt(plan, CLIENTS[name])
    claude_code.restore_defaults(plan)
    if not (direct or plan.invocation.wrapped):
        libraries.add_notices(plan, unexported)
    try:
        network.follow_client(plan, unexported)
    except LeaveAlone as notice:
        plan.withdraw_all()
        plan.notices = [str(notice)]

    # The other variables matter only to programs that the client may start.
    doubts = [notice for name, notice in plan.doubts.items() if not direct or name in CLIENTS[direct].variables]
    plan.notices = list(dict.fromkeys([*plan.notices, *doubts]))


def _adapt(plan: Plan, client: Client) -> None:
    try:
        client.adapt(plan)
    except LeaveAlone as notice:
        plan.withdraw(*client.variables)
        plan.notices.append(str(notice))
        if ANTHROPIC.name in client.variables:
            plan.variables.pop("ANTHROPIC_CONFIG_DIR", None)
            plan.changes.clear()
