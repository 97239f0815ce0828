"""What agent clients say about a request: whose it is and what it is for."""

import re
from dataclasses import dataclass

from cachewatch.apis.clients import PROGRAMS, client_in, client_of
from cachewatch.apis.jsonish import as_object, as_text, dig
from cachewatch.apis.request import RequestBody
from cachewatch.text import printable

_SESSION = (
    "x-claude-code-session-id",
    "session-id",
    "session_id",
    "x-opencode-session-id",
    "x-session-id",
    "x-litellm-session-id",
)
_THREAD = ("x-claude-code-agent-id", "thread-id", "thread_id", "conversation_id")
_PARENT = (
    "x-claude-code-parent-agent-id",
    "x-codex-parent-thread-id",
    "x-opencode-parent-session-id",
    "x-parent-session-id",
)
_SESSION_IN_USER_ID = re.compile(r'(?:_session_|"session_id":\s*")([\w-]+)')
_CODEX_COMPACTION = re.compile(r'"request_kind":\s*"compaction"')
_MAX_ID_CHARS = 200


@dataclass(frozen=True, slots=True)
class Identity:
    session: str = ""
    """Shared by a conversation and its titles, subagents and forks."""
    thread: str = ""
    """Names exactly one conversation."""
    parent: str = ""
    """The thread or session that started this one."""
    asks_for_summary: bool = False
    follows_compaction: bool = False
    compaction_trigger: str | None = None
    window: str = ""
    """Changes at each compaction."""
    client: str = ""
    """One of `apis.clients.CLIENTS`."""


def read_identity(request: RequestBody) -> Identity:
    # On a WebSocket the headers are those of the first request, so the body has the last word.
    fields = request.headers | {key: as_text(value) for key, value in as_object(request.get("client_metadata")).items()}

    def first(*keys: str) -> str:
        return printable(next((fields[key][:_MAX_ID_CHARS] for key in keys if fields.get(key)), ""))

    in_body = _SESSION_IN_USER_ID.search(as_text(dig(request.get("metadata"), "user_id")))
    trigger = first("x-claude-code-context-compacted")
    return Identity(
        session=first(*_SESSION) or (in_body[1][:_MAX_ID_CHARS] if in_body else ""),
        thread=first(*_THREAD),
        parent=first(*_PARENT),
        asks_for_summary=first("x-claude-code-request-class") == "compaction"
        or bool(_CODEX_COMPACTION.search(fields.get("x-codex-turn-metadata", "")))
        or request.path.endswith("/compact"),
        follows_compaction=bool(trigger),
        compaction_trigger=trigger if trigger in ("auto", "manual") else None,
        window=first("x-codex-window-id"),
        client=_client(request, fields),
    )


def _client(request: RequestBody, fields: dict[str, str]) -> str:
    """An agent's prompt outranks the User-Agent of a library, which may be that of a gateway in between."""
    system = (slot.block for slot in request.slots if slot.block.section != "tools")
    by_prompt = next(map(client_in, system), "")
    by_headers = client_of(fields)
    return by_headers if by_headers in PROGRAMS else by_prompt or by_headers


def user_of(request: RequestBody) -> str:
    """Whom the client says that the request is for. That can name a person, so it is no part of an Identity."""
    stated = request.get("user") or request.get("safety_identifier") or dig(request.get("metadata"), "user_id")
    return printable(as_text(stated)[:_MAX_ID_CHARS])
