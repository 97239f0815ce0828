"""Blocks: the neutral pieces of a prompt. A block holds no text of its own, so it can be kept for long and stored."""

import re
from typing import Any, Literal

import msgspec
from xxhash import xxh3_64_intdigest

from cachewatch.apis.media import Media
from cachewatch.records import Record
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


class Part(Record, frozen=True):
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
    by_provider: bool = False
    """The result of a tool that the provider ran. The user has no say in its form."""


class Breakpoint(Record, frozen=True):
    """A cache marker. It covers everything up to the part before it."""

    lifetime_s: float = DEFAULT_LIFETIME


def digest_of(text: str) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))


class Recent:
    """What is at hand of a block for a while after it was parsed.

    It is no dataclass, so that msgspec cannot store it by accident.
    """

    __slots__ = ("call_id", "memo", "text")

    def __init__(self, text: str, call_id: str, memo: dict[object, Any]) -> None:
        self.text, self.call_id = text, call_id
        self.memo = memo
        """What later stages derive from the text, so that they do it once."""


class Block(msgspec.Struct, array_like=True, eq=False, weakref=True):
    """Content without a position. Blocks come from a pool, so equal content is the same object."""

    digest: int
    content: int
    """The same for equal content under another call id or signature."""
    form: Form
    role: Role
    section: Section
    name: str
    call_id: int
    """A digest, or 0 if there is none."""
    chars: int
    opaque_chars: int
    media: Media | None
    family: int = 0
    tokens: int = 0
    """As last estimated, for that family of models."""
    facts: bytes = b""
    """What stands in for the text once that is gone; see `apis.facts`."""
    recent: Recent | None = None
    by_provider: bool = False

    @property
    def text(self) -> str:
        """Empty once it is no longer at hand."""
        return self.recent.text if self.recent else ""


def block_of(part: Part, opens_prompt: bool) -> Block:
    """The block that a part becomes, as yet without its text."""
    section = _section(part, opens_prompt)
    content = digest_of(f"{part.form}\0{part.name}\0{part.text}\0{part.opaque if part.media else ''}")
    digest = digest_of(f"{content}\0{section}\0{part.role}\0{part.call_id}\0{'' if part.media else part.opaque}")
    call_id = digest_of(part.call_id) if part.call_id else 0
    sizes = len(part.text), len(part.opaque)
    named = part.form, part.role, section, part.name, call_id
    return Block(digest, content, *named, *sizes, part.media, by_provider=part.by_provider)


def text_part(role: Role, text: str, path: str) -> Part:
    is_billing_line = role == "system" and text.startswith(_BILLING_LINE) and "\n" not in text.strip()
    return Part("billing" if is_billing_line else "text", role, text, path)


def _section(part: Part, opens_prompt: bool) -> Section:
    if part.form in _SECTION_OF_FORM:
        return _SECTION_OF_FORM[part.form]
    if part.role == "system":
        return "system" if opens_prompt else "injected"
    return "injected" if part.role == "user" and _INJECTED.match(part.text) else part.role
