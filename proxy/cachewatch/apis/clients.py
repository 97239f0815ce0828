"""Which agent or library sent a request, as far as its headers tell. Advice is given in that client's own terms."""

import re
from collections.abc import Mapping
from functools import lru_cache

MAX_USER_AGENT_CHARS = 300

# The first match wins, since a client's User-Agent often holds that of the library beneath it.
_BY_USER_AGENT = {
    "claude-code": r"claude-cli/|claude-code/",
    "codex": r"\bcodex[-_\w]*/",
    "gemini-cli": r"geminicli",
    "opencode": r"opencode/",
    "langchain": r"langchain",
    "pydantic-ai": r"pydantic-ai/",
    "openai-agents": r"^agents/python",
    "litellm": r"litellm/",
    "vercel-ai": r"ai-sdk[-/]|^ai/",
    "anthropic-sdk": r"anthropic\w*/python",
    "openai-sdk": r"openai/python",
}
_BY_HEADER = {
    "x-claude-code-session-id": "claude-code",
    "x-codex-window-id": "codex",
    "x-opencode-session-id": "opencode",
}
CLIENTS = tuple(_BY_USER_AGENT)


def client_of(headers: Mapping[str, str]) -> str:
    """Empty if it is none that is known."""
    by_header = next((client for header, client in _BY_HEADER.items() if header in headers), "")
    return by_header or _by_user_agent(headers.get("user-agent", "")[:MAX_USER_AGENT_CHARS])


@lru_cache(maxsize=256)
def _by_user_agent(user_agent: str) -> str:
    return next((client for client, pattern in _BY_USER_AGENT.items() if re.search(pattern, user_agent, re.I)), "")
