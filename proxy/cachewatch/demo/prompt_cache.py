"""Anthropic's prompt cache as its documentation describes it, for the simulated provider.

Nothing here comes from the audit, so the two can check each other.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

MAX_BREAKPOINTS = 4
LOOK_BACK_BLOCKS = 20
MIN_TOKENS = 1024
"""Claude Sonnet 4.5's minimum, whichever model is named."""
LIFETIMES_S = {"5m": 300, "1h": 3600}
TOOL_INSTRUCTION_TOKENS = 496
BLOCK_FRAME_TOKENS = 3
MESSAGE_PARAMETERS = ("tool_choice", "thinking")
"""A change to one of these keeps the tools and the system prompt, and loses the messages."""

_TOKEN = re.compile(r"[A-Za-z]{1,8}|\d{1,3}|[^\sA-Za-z\d]{1,2}|\n")

Json = dict[str, Any]


@dataclass(frozen=True)
class Prefix:
    """A prompt up to the end of one block."""

    digest: bytes
    tokens: int
    breakpoint_ttl: str | None


@dataclass(frozen=True)
class Charge:
    read: int
    written_5m: int
    written_1h: int
    uncached: int
    entries: tuple[tuple[bytes, int], ...]
    """The digest and lifetime of each entry that the request writes or refreshes."""


@lru_cache(maxsize=256)
def count_tokens(text: str) -> int:
    """Near enough to a real tokenizer for a demo, with no table to load."""
    return len(_TOKEN.findall(text))


def prefixes_of(request: Json) -> list[Prefix]:
    """Raises ValueError, KeyError, TypeError or AttributeError for what is not a Messages request."""
    blocks = list(_blocks_in_cache_order(request))
    if not request["messages"] or not blocks:
        raise ValueError("at least one message is required")
    running = hashlib.sha256(json.dumps(request["model"]).encode())
    tokens = TOOL_INSTRUCTION_TOKENS if request.get("tools") else 0
    prefixes = []
    for number, (context, block) in enumerate(blocks, 1):
        content = {key: value for key, value in block.items() if key != "cache_control"}
        marker = block.get("cache_control") or (request.get("cache_control") if number == len(blocks) else None)
        running.update(json.dumps([context, content]).encode())
        tokens += BLOCK_FRAME_TOKENS + count_tokens(_as_text(content))
        prefixes.append(Prefix(running.digest(), tokens, marker.get("ttl", "5m") if marker else None))
    ttls = [prefix.breakpoint_ttl for prefix in prefixes if prefix.breakpoint_ttl]
    if len(ttls) > MAX_BREAKPOINTS:
        raise ValueError(f"at most {MAX_BREAKPOINTS} blocks may have cache_control")
    if not LIFETIMES_S.keys() >= set(ttls) or ttls != sorted(ttls, key=lambda ttl: -LIFETIMES_S[ttl]):
        raise ValueError("a ttl is 5m or 1h, and 1h comes first")
    return prefixes


def _blocks_in_cache_order(request: Json) -> Iterator[tuple[object, Json]]:
    for tool in request.get("tools") or ():
        if not tool.get("defer_loading"):
            yield "tools", tool
    for block in _as_blocks(request.get("system") or []):
        yield "system", block
    parameters = [request.get(name) for name in MESSAGE_PARAMETERS]
    for message in request["messages"]:
        for block in _as_blocks(message["content"]):
            yield [message["role"], parameters], block


def _as_blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _as_text(block: Json) -> str:
    text = block.get("text", block.get("content"))
    return text if isinstance(text, str) else json.dumps(block, ensure_ascii=False)


class PromptCache:
    def __init__(self) -> None:
        self._entries: dict[bytes, tuple[float, int]] = {}
        """Expiry and lifetime by digest."""

    def bill(self, prefixes: list[Prefix], now: float) -> Charge:
        self._entries = {digest: entry for digest, entry in self._entries.items() if entry[0] > now}
        read, entries = 0, []
        written_to = dict.fromkeys(LIFETIMES_S, 0)
        for index, prefix in enumerate(prefixes):
            if prefix.breakpoint_ttl is None or prefix.tokens < MIN_TOKENS:
                continue
            in_reach = reversed(prefixes[max(0, index + 1 - LOOK_BACK_BLOCKS) : index + 1])
            if found := next((earlier for earlier in in_reach if earlier.digest in self._entries), None):
                read = max(read, found.tokens)
                entries.append((found.digest, self._entries[found.digest][1]))
            if found is not prefix:
                entries.append((prefix.digest, LIFETIMES_S[prefix.breakpoint_ttl]))
                written_to[prefix.breakpoint_ttl] = prefix.tokens
        long_end = max(read, written_to["1h"])
        cached_end = max(long_end, written_to["5m"])
        return Charge(read, cached_end - long_end, long_end - read, prefixes[-1].tokens - cached_end, tuple(entries))

    def store(self, bill: Charge, started: float) -> None:
        """Call when the reply begins. Lifetimes count from the start of the request."""
        for digest, lifetime_s in bill.entries:
            self._entries[digest] = (started + lifetime_s, lifetime_s)
