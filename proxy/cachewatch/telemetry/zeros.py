"""Whether a missing count of cached tokens is a zero that was left out, or something that the emitter cannot tell."""

import re
from dataclasses import replace

from cachewatch.apis.reply import always_tells_of_cache
from cachewatch.telemetry.account import Account
from cachewatch.telemetry.providers import host_of

_EMITTERS = re.compile(
    r"opentelemetry\.instrumentation\.genai\.|openinference\.instrumentation\.(?:anthropic|langchain|openai)$"
    r"|pydantic-ai$"
)
"""By their scopes. They pass the provider's counts on, but only above zero."""


def with_zeros(account: Account) -> Account:
    usage, host = account.reply.usage, account.address or host_of(account.provider)
    if usage and _EMITTERS.match(account.origin.emitter) and always_tells_of_cache(account.model, host):
        return replace(account, reply=replace(account.reply, usage=replace(usage, reports_cache=True)))
    return account
