"""Blocks: the neutral pieces of a prompt, each held once however many requests resend it."""

import re
import sys
from dataclasses import dataclass
from typing import Any, Literal
from weakref import WeakValueDictionary

from xxhash import xxh3_64_intdigest

from cachewatch.apis.media import Media
from cachewatch.vocabulary import Section

Form = Literal[
    "text",
    "document",
    "definition",
    "builtin",
    "call",
    "result",
    "media",
    "thinking",
    "summary",
    "reference",
    "billing",
    "turn_scoped",
    "other",
]
"""`builtin`: a tool that the provider defines. `summary`: the provider's compaction item.
`reference`: an item that the server holds. `billing`: Claude Code's attribution line.
`turn_scoped`: a message that the model sees only until the user's next one."""
Role = Literal["system", "user", "assistant"]

DEFAULT_LIFETIME = 0.0
"""A breakpoint that names no lifetime."""
BLOCK_OVERHEAD_BYTES = 1000

_BILLING_LINE = "x-anthropic-billing-header:"
_INJECTED = re.compile(
    r"\s*(?:<[\w-]{0,64}(?:reminder|context|instructions|memor|rules|environment|attach|document|file|skill)"
    r"[\w-]{0,64}[\s>]"
    r"|# \S+\.md instructions|Contents of \S+\.md)",
    re.IGNORECASE,
)
_SECTION_OF_FORM: dict[Form, Section] = {
    "definition": "tools",
    "builtin": "tools",
    "result": "tool_results",
    "media": "media",
    "thinking": "thinking",
    "summary": "injected",
    "document": "injected",
}


@dataclass(frozen=True, slots=True)
class Part:
    """What an API module makes of one JSON value."""

    form: Form
    role: Role
    text: str
    path: str
    """Relative to the value that was handed to the API module."""
    name: str = ""
    call_id: str = ""
    opaque: str = ""
    """Sent along and compared, but not tokenized as text: signatures, flags, media data."""
    media: Media | None = None


@dataclass(frozen=True, slots=True)
class Breakpoint:
    """A cache marker. It covers everything up to the part before it."""

    lifetime_s: float = DEFAULT_LIFETIME


def digest_of(text: str) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


class Block:
    """Content without a position. Blocks come from a pool, so equal content is the same object."""

    __slots__ = (
        "__weakref__",
        "_pool",
        "call_id",
        "content",
        "digest",
        "form",
        "media",
        "memo",
        "name",
        "opaque_chars",
        "role",
        "section",
        "size_bytes",
        "text",
    )

    def __init__(self, part: Part, section: Section, content: int, digest: int, pool: "BlockPool") -> None:
        self.form: Form = part.form
        self.role: Role = part.role
        self.section: Section = section
        self.text = part.text
        self.name = part.name
        self.call_id = part.call_id
        self.media = part.media
        self.opaque_chars = len(part.opaque)
        self.content = content
        """The same for equal content under another call id or signature."""
        self.digest = digest
        self.memo: dict[object, Any] = {}
        """What later stages derive from the block, so that they do it once."""
        self._pool = pool
        # Half as much again for the memo, which is mostly line digests.
        self.size_bytes = sys.getsizeof(self.text) * 3 // 2 + sys.getsizeof(self.call_id) + BLOCK_OVERHEAD_BYTES
        pool.size_bytes += self.size_bytes

    def __del__(self) -> None:
        self._pool.size_bytes -= self.size_bytes


class BlockPool:
    """Knows the size of all blocks that anything still refers to."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self._blocks: WeakValueDictionary[int, Block] = WeakValueDictionary()
        self._by_content: WeakValueDictionary[int, Block] = WeakValueDictionary()

    def intern(self, part: Part, opens_prompt: bool) -> Block:
        section = _section(part, opens_prompt)
        content = digest_of(f"{part.form}\0{part.name}\0{part.text}\0{part.opaque if part.media else ''}")
        digest = digest_of(f"{content}\0{section}\0{part.role}\0{part.call_id}\0{'' if part.media else part.opaque}")
        block = self._blocks.get(digest)
        if block is None:
            block = self._blocks[digest] = Block(part, section, content, digest, self)
            # Under a new call id the text is still the same, and need not be tokenized again.
            if part.form in ("call", "result"):
                block.memo = self._by_content.get(content, block).memo
                self._by_content[content] = block
        return block


def text_part(role: Role, text: str, path: str) -> Part:
    is_billing_line = role == "system" and text.startswith(_BILLING_LINE) and "\n" not in text.strip()
    return Part("billing" if is_billing_line else "text", role, text, path)


def _section(part: Part, opens_prompt: bool) -> Section:
    if part.form in _SECTION_OF_FORM:
        return _SECTION_OF_FORM[part.form]
    if part.role == "system":
        return "system" if opens_prompt else "injected"
    return "injected" if part.role == "user" and _INJECTED.match(part.text) else part.role
