"""Which agent or library sent a request, as far as it tells. Advice is given in that client's own terms."""

import re
from collections.abc import Mapping
from functools import lru_cache

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import fact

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
# A gateway or a recording may have lost the headers.
_BY_OPENING = {
    "x-anthropic-billing-header:": "claude-code",
    "You are Claude Code, ": "claude-code",
    "You are Codex, ": "codex",
    "You are Gemini CLI, ": "gemini-cli",
    "You are OpenCode, ": "opencode",
    "You are opencode, ": "opencode",
}
CLIENTS = tuple(_BY_USER_AGENT)
PROGRAMS = frozenset(_BY_OPENING.values())


def client_of(headers: Mapping[str, str]) -> str:
    """Empty if it is none that is known."""
    by_header = next((client for header, client in _BY_HEADER.items() if header in headers), "")
    return by_header or _by_user_agent(headers.get("user-agent", "")[:MAX_USER_AGENT_CHARS])


@fact("client", str)
def client_in(block: Block) -> str:
    """The agent whose system prompt opens with this block."""
    if block.section != "system":
        return ""
    return next((client for opening, client in _BY_OPENING.items() if block.text.startswith(opening)), "")


@lru_cache(maxsize=256)
def _by_user_agent(user_agent: str) -> str:
    return next((client for client, pattern in _BY_USER_AGENT.items() if re.search(pattern, user_agent, re.I)), "")
