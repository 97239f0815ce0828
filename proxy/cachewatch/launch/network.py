"""Makes the relay reach an upstream as the client would have: by its forward proxy, and trusting its CAs."""

import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from cachewatch.launch.plan import LOOPBACK, LeaveAlone, Plan
from cachewatch.launch.settings_files import small_text, write_private
from cachewatch.launch.unexported import Unexported

CA_VARIABLES = (
    *("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("CODEX_CA_CERTIFICATE", "DENO_CERT", "SSL_VERIFY"),
)
PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY")
CLIENT_CERTIFICATE_VARIABLES = ("CLAUDE_CODE_CLIENT_CERT", "SSL_CERTIFICATE")
LANGCHAIN_PROXY_VARIABLES = ("OPENAI_PROXY", "ANTHROPIC_PROXY")
"""These ignore NO_PROXY, so the forward proxy would get our plain HTTP, with the key."""
CHECKS_OFF = {"NODE_TLS_REJECT_UNAUTHORIZED": "0", "SSL_VERIFY": "false"}

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def either_case(variables: Mapping[str, str], name: str) -> str:
    return variables.get(name.lower()) or variables.get(name) or ""


def uses_forward_proxy(variables: Mapping[str, str]) -> bool:
    return any(either_case(variables, name) for name in PROXY_VARIABLES)


def exempts_loopback(hosts: str) -> bool:
    return not {"*", LOOPBACK}.isdisjoint(re.split(r"[,\s]+", hosts))


def no_proxy_with_loopback(variables: Mapping[str, str]) -> dict[str, str]:
    """A forward proxy cannot reach this machine's loopback. Clients differ in which spelling they read."""
    exempt = {}
    for name, other in (("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")):
        hosts = variables.get(name) or variables.get(other) or ""
        exempt[name] = hosts if exempts_loopback(hosts) else f"{hosts},{LOOPBACK}".lstrip(",")
    return exempt


def follow_client(plan: Plan, unexported: Unexported) -> None:
    variables = {**plan.environ, **plan.client_variables}
    if not plan.config.upstream:
        _refuse_what_the_relay_lacks(plan, variables)
        _refuse_unexported(plan, unexported)
    _adopt_forward_proxy(plan, variables)
    _join_certificates(plan, variables)
    plan.variables |= no_proxy_with_loopback(variables)


def _refuse_what_the_relay_lacks(plan: Plan, variables: Mapping[str, str]) -> None:
    client = plan.invocation.client
    if variables.get("CLAUDE_CODE_CLIENT_CERT") and client in (None, "claude"):
        raise LeaveAlone("the relay cannot present the client certificate in CLAUDE_CODE_CLIENT_CERT")
    if client is None:
        if variables.get("SSL_CERTIFICATE"):
            raise LeaveAlone("the relay cannot present the client certificate in SSL_CERTIFICATE")
        for name in LANGCHAIN_PROXY_VARIABLES:
            if variables.get(name):
                raise LeaveAlone(f"{name} would take requests past the proxy", "export HTTPS_PROXY in its place")
    for name, off in CHECKS_OFF.items():
        if variables.get(name, "").lower() == off and not plan.config.relay.ca_bundle and client != "codex":
            way_out = "to audit them, name the upstream's CA in relay.ca_bundle"
            raise LeaveAlone(f"{name} turns off certificate checks that the relay would make", way_out)


def _refuse_unexported(plan: Plan, unexported: Unexported) -> None:
    names = [*CA_VARIABLES, *PROXY_VARIABLES, *CLIENT_CERTIFICATE_VARIABLES, *LANGCHAIN_PROXY_VARIABLES, *CHECKS_OFF]
    if uses_forward_proxy(plan.environ):
        names.append("NO_PROXY")
    scripts = [script.name for script in plan.invocation.scripts]
    for setting in unexported.named(*names):
        # The dotenv files that a known client loads are in its variables already.
        may_apply = plan.invocation.client is None or setting.source in scripts
        if may_apply and not either_case(plan.environ, setting.name):
            reason = f"{setting.name} is set in {setting.source}, and the relay would connect without it"
            raise LeaveAlone(reason, "to audit them, export it")


def _adopt_forward_proxy(plan: Plan, variables: Mapping[str, str]) -> None:
    adopted = {}
    for name in (*PROXY_VARIABLES, "NO_PROXY"):
        # The lower-case spelling wins in the relay.
        if value := either_case(plan.client_variables, name):
            adopted[name.lower()] = value
    # These two also use HTTP_PROXY for https.
    uses_any_proxy = plan.invocation.client in ("claude", "gemini") and not either_case(variables, "HTTPS_PROXY")
    if uses_any_proxy and (value := either_case(variables, "HTTP_PROXY")):
        adopted["https_proxy"] = value
    for name, value in adopted.items():
        is_http = name == "no_proxy" or re.match(r"https?://.|[\w.-]+(:\d+)?/?$", value)
        if not (is_http and value.isprintable()):
            raise LeaveAlone(f"the client's {name.upper()} does not describe an http(s) proxy")
    plan.relay_variables = adopted


def _join_certificates(plan: Plan, variables: Mapping[str, str]) -> None:
    paths = [Path(variables[name]) for name in CA_VARIABLES if variables.get(name)]
    certificates = [each for path in paths for each in _certificates(path)]
    if not certificates:
        return
    if configured := plan.config.relay.ca_bundle:
        own = _certificates(configured)
        if not own:
            # The relay reports a bundle that it cannot use.
            return
        certificates += own
    plan.ca_bundle = plan.scratch_folder() / "ca-bundle.pem"
    write_private(plan.ca_bundle, "\n".join(dict.fromkeys(certificates)) + "\n")


def _certificates(path: Path) -> list[str]:
    """Without a private key that the file may hold, and without a damaged entry that would spoil the bundle."""
    context, usable = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), []
    for certificate in _CERTIFICATE.findall(small_text(path)):
        with suppress(ssl.SSLError, TypeError):
            context.load_verify_locations(cadata=certificate)
            usable.append(certificate)
    return usable
