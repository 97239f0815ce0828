"""A reply in neutral terms, and the events of a body however it was framed."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from cachewatch.apis.jsonish import Object, as_text
from cachewatch.records import ProviderDiagnosis
from cachewatch.wire.eventstream import EventStreamParser
from cachewatch.wire.sse import events_with

Progress = Literal["unstated", "running", "ended"]

_DATA_LINE = re.compile(rb"(?:^|[\r\n])data:")
_RUNNING = ("queued", "in_progress", "cancelling")
_CLOSED_MODELS = re.compile(r"claude|gemini|gpt-(?!oss)|codex|^o[0-9]")
_HOSTS_THAT_TELL = ("api.deepseek.com", "api.x.ai")
"""Every recorded reply of theirs has a count of cached tokens."""


@dataclass(frozen=True, slots=True)
class Usage:
    input_total: int
    """The whole prompt, cached tokens included."""
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_long: int | None = None
    """The part of `cache_write` with the longer lifetime; None where the reply does not say."""
    reports_cache: bool = False
    cache_was_added: bool = False
    """The API counts cached tokens apart from the input, so the total is a sum of ours."""
    reasoning: int = 0
    """The part of `output` that was thinking."""
    summed: bool = False
    """The provider ran several passes and added them up, so the total is not the size of the prompt."""
    context_tokens: int | None = None
    unlisted: tuple[tuple[str, "Usage"], ...] = ()
    """(model, usage) of passes that are billed but left out of the totals."""
    units: dict[str, int] = field(default_factory=dict)
    """Counts with a price of their own, by their name in the price data."""
    charged_usd: float | None = None
    charged_prompt_usd: float | None = None
    """What the reply says that the request cost, and the prompt's part of that."""
    compacted_from: int = 0
    """The size of the prompt as sent, where the provider compacted it and then answered from the summary."""


@dataclass(frozen=True, slots=True)
class Reply:
    usage: Usage | None = None
    model: str = ""
    id: str = ""
    failed: bool = False
    """An error arrived after the status line."""
    called: tuple[str, ...] = ()
    served_by: str = ""
    price_context: dict[str, str] = field(default_factory=dict)
    diagnosis: ProviderDiagnosis | None = None
    cleared_tokens: int = 0
    """Removed by the provider's context editing, invisibly to the request."""
    dropped_thinking: bool = False
    holds_summary: bool = False
    """The provider compacted the history, and the reply holds the summary."""
    output: bytes | None = None
    """JSON of the items that the server adds to a history that it holds."""
    progress: Progress = "unstated"
    """Only the APIs that can run a call in the background state it."""
    is_fallback: bool = False
    """`model` answered in place of the one that was asked for, which declined."""


def always_tells_of_cache(model: str, host: str) -> bool:
    """The makers of closed models do. A server of open models need not."""
    return host in _HOSTS_THAT_TELL or _CLOSED_MODELS.search(model) is not None


def without_idle_zeros(reply: Reply, host: str) -> Reply:
    """Clients write a 0 also where the server told nothing of a cache."""
    usage = reply.usage
    if usage is None or usage.cache_read or usage.cache_write or always_tells_of_cache(reply.model, host):
        return reply
    return replace(reply, usage=replace(usage, reports_cache=False))


def progress_of(status: Any) -> Progress:
    if not status:
        return "unstated"
    return "running" if status in _RUNNING else "ended"


class Events:
    """The JSON objects of a reply body: one, an array, server-sent events or AWS frames.

    The first bytes decide, because content types are often wrong or missing.
    """

    def __init__(self, body: bytes) -> None:
        body = body.removeprefix(b"\xef\xbb\xbf")
        self._stream = b""
        self._payloads: list[bytes] = []
        self._is_framed = body[:1] == b"\0"
        if self._is_framed:
            self._payloads = list(_aws_payloads(body))
        elif body[:1024].lstrip()[:1] in (b"{", b"[", b""):
            self._payloads = [body]
        else:
            self._stream = body

    def mentioning(self, *words: bytes) -> Iterator[Object]:
        """Parses only events that contain one of the words. Most of a stream is text deltas, which do not."""
        for payload in self._payloads or events_with(self._stream, words):
            if not any(word in payload for word in words):
                continue
            value = _parsed(payload)
            yield from (event for event in (value if isinstance(value, list) else [value]) if isinstance(event, dict))

    @property
    def is_stream(self) -> bool:
        return self._is_framed or _DATA_LINE.search(self._stream) is not None

    @property
    def is_unreadable(self) -> bool:
        """Such as a gateway's login page, or half of a JSON reply. No body at all is not."""
        if self.is_stream:
            return False
        return bool(self._stream) or any(body.strip() and _parsed(body) is None for body in self._payloads)

    def holds(self, words: Iterable[bytes]) -> bool:
        """It searches from the end. A word that only opens an empty string does not count."""
        for word in words:
            for part in (self._stream, *self._payloads[::-1]):
                at = part.rfind(word)
                if at >= 0 and not part.startswith(b'"', at + len(word)):
                    return True
        return False

    def text(self) -> str:
        """What the model wrote, in any API's shape. Good enough to recognise it when it is quoted back."""
        return "".join(piece for event in self.mentioning(b"{") for piece in _texts(event, depth=7))


def _texts(value: Any, depth: int) -> Iterator[str]:
    if depth and isinstance(value, list):
        for element in value:
            yield from _texts(element, depth - 1)
    elif depth and isinstance(value, dict) and not value.get("thought"):
        for key, member in value.items():
            if key in ("text", "content", "delta") and isinstance(member, str):
                yield member
            elif key not in ("tools", "instructions", "summary", "reasoningContent"):
                yield from _texts(member, depth - 1)


def _parsed(payload: bytes) -> Any:
    """One broken event, such as the last of a cut stream, must not hide the usage in another."""
    try:
        return json.loads(payload.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def _aws_payloads(body: bytes) -> Iterator[bytes]:
    for frame in EventStreamParser().feed(body):
        kind = frame.headers.get(":event-type", "")
        if frame.headers.get(":message-type") in ("exception", "error"):
            yield b'{"error":"exception"}'
        elif kind != "chunk":
            yield b"{%s:%s}" % (json.dumps(kind).encode(), frame.payload)
        elif isinstance(chunk := _parsed(frame.payload), dict):
            try:
                yield base64.b64decode(as_text(chunk.get("bytes")))
            except ValueError:
                continue
