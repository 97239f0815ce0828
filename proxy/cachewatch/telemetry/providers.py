"""From an emitter's name for a provider to the host that selects prices and cache rules."""

import re
from typing import Any
from urllib.parse import urlsplit

from cachewatch.apis.jsonish import as_text
from cachewatch.text import name

# The first match wins, since a reseller's name may hold the maker's, as in `vertex.anthropic.messages`.
_HOSTS = {
    r"bedrock|^aws": "bedrock-runtime.us-east-1.amazonaws.com",
    r"vertex": "aiplatform.googleapis.com",
    r"^az": "openai.azure.com",
    r"openrouter": "openrouter.ai",
    r"anthropic": "api.anthropic.com",
    r"gemini|google|^gcp": "generativelanguage.googleapis.com",
    r"^openai": "api.openai.com",
    r"deepseek": "api.deepseek.com",
    r"groq": "api.groq.com",
    r"mistral": "api.mistral.ai",
    r"^x_?ai": "api.x.ai",
    r"moonshot": "api.moonshot.ai",
}


def host_of(provider: str) -> str:
    """A provider that is not listed stands for its own host."""
    listed = (host for pattern, host in _HOSTS.items() if re.search(pattern, provider, re.IGNORECASE))
    return next(listed, re.sub(r"[^a-z0-9._-]", "", provider.lower()) or "unknown")


def address_in(value: Any) -> str:
    """The host in a URL, or a host that is given alone."""
    text = as_text(value)
    try:
        return name(urlsplit(text if "//" in text else f"//{text}").hostname)
    except ValueError:
        return ""


def is_claude(model: str, provider: str) -> bool:
    return "claude" in model.lower() or "anthropic" in provider.lower()
