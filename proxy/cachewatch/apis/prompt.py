"""A request in neutral terms: blocks in cache order, and the settings that bear on the cache."""

from typing import Any, Literal, NamedTuple

from msgspec import field

from cachewatch.apis.blocks import Block, digest_of
from cachewatch.apis.jsonish import compact
from cachewatch.records import Record
from cachewatch.vocabulary import Cause


class Slot(Record, frozen=True, array_like=True):
    """A block at its place in one request."""

    block: Block
    path: str
    breakpoint_s: float | None = None


Unrecorded = Literal["markers", "tools", "system"]


class Hint(NamedTuple):
    """Something that a source knows to have changed since the call before. It explains a miss, and never makes one."""

    cause: Cause
    variant: str
    detail: str


class Interim(NamedTuple):
    """An earlier call of the same caller that was audited apart, as one is whose content was not recorded."""

    time: float
    input_tokens: int
    called: tuple[str, ...]


class Prompt(Record, frozen=True):
    slots: list[Slot]
    model: str = ""
    parameters: dict[str, int] = field(default_factory=dict)
    """Digests of the settings that may bear on the cache. The rules say which are known to."""
    schema: Block | None = None
    """The required shape of the output, which providers write into the prompt."""
    forces_tool: bool = False
    automatic_breakpoint_s: float | None = None
    """The request asks the provider to mark its last block."""
    only_marked: bool = False
    """The request switches off the provider's own choice of what to cache."""
    lifetime_s: float | None = None
    cache_key: str = ""
    continues: str = ""
    """The id of history that the server holds."""
    server_thread: str = ""
    """An id that will stand for this history too, once the reply has been added to it."""
    has_unseen: bool = False
    """The provider adds content that is not in the body."""
    keeps_thinking: bool | None = None
    """Whether thinking from earlier turns stays in the prompt, where the request says."""
    server_keeps_reply: bool = False
    restored: bool = False
    """The history was rebuilt from a transcript that lacks the provider's thought signatures."""
    is_warm_up: bool = False
    """It opens a connection's state without running the model, and need not store anything."""
    is_probe: bool = False
    unrecorded: frozenset[Unrecorded] = frozenset()
    """What the source of this call left out. That proves nothing about it, so it is never blamed."""
    in_background: bool = False
    """The call may go on after its reply, and the client fetches the result later."""
    stands_in: bool = False
    """None of it was recorded, and its round is made from the usage."""
    hints: tuple[Hint, ...] = ()
    interim: tuple[Interim, ...] = ()
    source_hides_reads: bool = False
    """The server may have told of its cache, but the source of this call leaves that out."""

    @property
    def is_marked(self) -> bool:
        if self.automatic_breakpoint_s is not None:
            return True
        return any(slot.breakpoint_s is not None for slot in reversed(self.slots))


def parameters(values: dict[str, Any]) -> dict[str, int]:
    """Values that are None are defaults, and stating a default is no change."""
    return {name: digest_of_value(value) for name, value in values.items() if value is not None}


def digest_of_value(value: Any) -> int:
    return digest_of(compact(value))


def unless_default(value: Any, *defaults: Any) -> Any:
    return None if value in defaults else value
