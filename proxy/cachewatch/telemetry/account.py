"""What one emitter says of one call."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from cachewatch.apis.identity import Identity
from cachewatch.apis.jsonish import as_text
from cachewatch.apis.prompt import Unrecorded
from cachewatch.apis.reply import Reply
from cachewatch.text import name, printable
from cachewatch.vocabulary import Omission

MAX_ID_CHARS = 1000
MAX_SPAN_S = 10**6
"""Over eleven days, which no call takes."""
SPAN_ERROR_S = 0.002
"""JavaScript's SDK cuts a span's start to a whole millisecond, which moves its end too. Each of two may be off."""
_TOOL_STOPS = ("tool_call", "tool_calls", "tool_use", "function_call")
_RECURRING_ID = re.compile(r"chatcmpl-[0-9]{1,3}")
"""Ollama draws its ids from a thousand, so they name no call."""


class Authority(IntEnum):
    """Whose figures and model name an account gives. The closer to the provider, the better."""

    CLIENT = 0
    GATEWAY = 1
    PROVIDER = 2


class Content(NamedTuple):
    """A prompt, as the JSON of a request to one of the APIs."""

    layout: str
    """Prompts in different layouts differ in ways that the provider never saw, so they are not compared."""
    api: str
    request: bytes
    unrecorded: frozenset[Unrecorded] = frozenset()
    is_verbatim: bool = False


@dataclass(frozen=True, slots=True)
class Labels:
    session: str = ""
    user: str = ""
    agent: str = ""
    tags: dict[str, str] = field(default_factory=dict)

    def over(self, other: "Labels") -> "Labels":
        """These, with their gaps filled from the other."""
        return Labels(
            self.session or other.session, self.user or other.user, self.agent or other.agent, other.tags | self.tags
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Origin:
    """Where and when an account was given."""

    emitter: str
    app: str
    instance: str = ""
    trace_id: str = ""
    span_id: str = ""
    parent_id: str = ""
    is_event: bool = False
    start: float | None = None
    end: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Account:
    origin: Origin
    reply: Reply
    model: str = ""
    """The one that was asked for."""
    provider: str = ""
    address: str = ""
    api: str = ""
    """Where the emitter is known to use one."""
    content: Content | None = None
    settings: dict[str, object] = field(default_factory=dict)
    """Parameters such as the effort, by their names in the cache rules."""
    authority: Authority = Authority.CLIENT
    gateway_id: str = ""
    """A gateway's id for the reply, which need not be the provider's."""
    key: str = ""
    """The emitter's own name for the call, which all its records of that call have."""
    first_byte_s: float | None = None
    awaits_tool: bool = False
    """The model stopped for a tool's result, so another round is to come."""
    failed: bool = False
    identity: Identity = field(default_factory=Identity)
    """The session is among the labels, since it can be inherited."""
    labels: Labels = field(default_factory=Labels)
    omitted: frozenset[Omission] = frozenset()

    @property
    def ids(self) -> set[str]:
        return {self.reply.id, self.gateway_id, self.key} - {""}


def reply_id(value: Any) -> str:
    """An id is never cut, since what sets it apart may be at its end."""
    text = as_text(value)
    return "" if len(text) > MAX_ID_CHARS or _RECURRING_ID.fullmatch(text) else printable(text)


def stops_for_tool(reasons: Any) -> bool:
    listed = reasons if isinstance(reasons, list) else [reasons]
    return any(name(reason).lower().replace("-", "_") in _TOOL_STOPS for reason in listed)


def span_of_time(value: Any) -> float | None:
    """Seconds, unless the value is no such thing."""
    return float(value) if isinstance(value, int | float) and 0 <= value < MAX_SPAN_S else None
