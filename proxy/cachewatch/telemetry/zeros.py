"""Whether a missing count of cached tokens is a zero that was left out, or something that the emitter cannot tell."""

import re
from dataclasses import replace

from cachewatch.telemetry.account import Account

_EMITTERS = re.compile(
    r"opentelemetry\.instrumentation\.genai\.|openinference\.instrumentation\.(?:anthropic|langchain|openai)$"
    r"|pydantic-ai$"
)
"""By their scopes. They pass the provider's counts on, but only above zero."""
_MODELS = re.compile(r"claude|gemini|gpt-(?!oss)|^o[0-9]")
"""Their makers always tell of the cache. A server of open models need not."""


def with_zeros(account: Account) -> Account:
    usage = account.reply.usage
    if usage and _EMITTERS.match(account.origin.emitter) and _MODELS.search(account.model):
        return replace(account, reply=replace(account.reply, usage=replace(usage, reports_cache=True)))
    return account
