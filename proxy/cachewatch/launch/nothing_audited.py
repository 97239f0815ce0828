"""The likely reason why a command ended with nothing audited."""

from cachewatch.launch.plan import Plan
from cachewatch.summary.tally import Tally

GEMINI_LOGIN_STATUS = 41
BY_CLIENT = {
    "claude": "Claude Code may have sent none, or signed in to a gateway of its own",
    "codex": "Codex may have sent none, or used another provider than its configuration names",
    "gemini": "Gemini CLI may have sent none, or used a Google or Vertex AI login",
    "opencode": "OpenCode may have sent none, or used a provider that has no options.baseURL in its configuration",
}


def why_nothing_was_audited(plan: Plan, status: int, tally: Tally) -> str:
    if tally.results:
        reasons = "; ".join(tally.reasons.values()) or "none was a call to a model"
        return f"requests reached the proxy, but none could be audited: {reasons}"
    return f"no request reached a provider through the proxy: {_likely_reason(plan, status)}"


def _likely_reason(plan: Plan, status: int) -> str:
    if plan.notices:
        return plan.notices[0].replace(", so those requests are not audited", "")
    if status == GEMINI_LOGIN_STATUS and plan.invocation.client in (None, "gemini"):
        return "Gemini CLI exits with 41 until security.auth.selectedType in its settings names a login that works"
    if status:
        return f"the command failed with status {status}, perhaps before it sent one"
    if "ANTHROPIC_CONFIG_DIR" in plan.variables:
        return "the command may use a key of its own instead of the profile; if so, export ANTHROPIC_BASE_URL"
    for client in (plan.invocation.client, *plan.invocation.wrapped):
        if client:
            return BY_CLIENT[client]
    return (
        "the command may choose its host in its own code (base_url, data_residency, Azure, Bedrock, Vertex AI); "
        "point that at `cachewatch serve`"
    )
