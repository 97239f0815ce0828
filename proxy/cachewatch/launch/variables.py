"""The base URL variables that every command gets, since any command may use or start any SDK."""

from typing import NamedTuple

from cachewatch.config import BUILT_IN_UPSTREAMS
from cachewatch.launch import anthropic_profiles
from cachewatch.launch.plan import LeaveAlone, Plan
from cachewatch.launch.unexported import Unexported


class Variable(NamedTuple):
    name: str
    route: str
    suffix: str
    """What the provider's default base URL has after the host."""
    spellings: tuple[str, ...]
    """The names under which LangChain and LiteLLM read the same setting."""
    outranks: tuple[str, ...] = ()
    """Variables that choose a host for some library, but only as long as ours is not set."""

    @property
    def way_out(self) -> str:
        return f"to name the upstream, export {self.name} or pass --upstream URL"


ANTHROPIC = Variable(
    "ANTHROPIC_BASE_URL", "anthropic", "", ("ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), ("LANGSMITH_GATEWAY",)
)
OPENAI = Variable("OPENAI_BASE_URL", "openai", "/v1", ("OPENAI_API_BASE",), ("OPENAI_API_BASE",))
GEMINI = Variable("GOOGLE_GEMINI_BASE_URL", "gemini", "", ("GEMINI_API_BASE",))
VARIABLES = (ANTHROPIC, OPENAI, GEMINI)


def is_on(value: object) -> bool:
    return str(value or "").strip().lower() not in ("", "0", "false", "no", "off")


def goes_to_maker(plan: Plan, variable: Variable) -> bool:
    """Whether we are all that stands between the variable's clients and the provider's own host."""
    destination = plan.config.upstream or (plan.config.routes | plan.upstreams)[variable.route]
    maker = BUILT_IN_UPSTREAMS[variable.route]
    return variable.name in plan.url_variables and destination in (maker, maker + variable.suffix)


def redirect_variables(plan: Plan, unexported: Unexported) -> None:
    for variable in VARIABLES:
        for name in (*variable.spellings, variable.name):
            try:
                if name == variable.name:
                    _redirect(plan, variable, unexported)
                elif plan.environ.get(name):
                    _redirect_spelling(plan, variable, name)
            except LeaveAlone as notice:
                plan.doubts[name] = str(notice)


def _redirect_spelling(plan: Plan, variable: Variable, name: str) -> None:
    """Each spelling gets a route of its own, because libraries differ in which one they read."""
    if not plan.config.upstream:
        plan.url_variables[name] = plan.chain_keeping_path(name.lower(), plan.environ[name], name)
    elif variable is GEMINI:
        # LiteLLM expects the version in this one.
        plan.url_variables[name] = "/v1beta"
    else:
        plan.url_variables[name] = variable.suffix


def _redirect(plan: Plan, variable: Variable, unexported: Unexported) -> None:
    name = variable.name
    if plan.config.upstream:
        plan.url_variables[name] = variable.suffix
    elif existing := plan.environ.get(name):
        plan.url_variables[name] = plan.chain(variable.route, existing, name)
    else:
        _refuse_to_displace(plan, variable, unexported)
        if variable is ANTHROPIC and anthropic_profiles.redirect(plan, unexported, variable.way_out):
            return
        plan.url_variables[name] = plan.path_for(variable.route, variable.suffix)


def _refuse_to_displace(plan: Plan, variable: Variable, unexported: Unexported) -> None:
    default = plan.config.routes[variable.route] + variable.suffix
    for setting in unexported.named(variable.name, *variable.outranks):
        if is_on(setting.value) and setting.value.rstrip("/") != default:
            raise LeaveAlone(f"{setting.name} is set in {setting.source} but not exported", variable.way_out)
    for pipe in unexported.pipes:
        raise LeaveAlone(f"{pipe} is a pipe, and may set a base URL", "to name the upstream, export the base URL")
    for rival in variable.outranks:
        value = plan.environ.get(rival, "")
        if not is_on(value) or value.rstrip("/") == default:
            continue
        if rival in plan.url_variables:
            raise LeaveAlone(f"a library that does not read {rival} may use another host", variable.way_out)
        raise LeaveAlone(f"{rival} chooses a host that {variable.name} would displace", variable.way_out)
