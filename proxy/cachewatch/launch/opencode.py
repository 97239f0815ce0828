"""OpenCode expects the /v1 in ANTHROPIC_BASE_URL that Anthropic's own clients add themselves."""

from cachewatch.launch.plan import Plan

VARIABLE = "ANTHROPIC_BASE_URL"


def adapt(plan: Plan) -> None:
    # A base URL that the user already had ends in whatever it needs.
    if VARIABLE in plan.url_variables and "anthropic" not in plan.upstreams:
        plan.url_variables[VARIABLE] += "/v1"
