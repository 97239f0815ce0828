"""A request in neutral terms: blocks in cache order, and the settings that bear on the cache."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cachewatch.apis.blocks import Block
from cachewatch.apis.jsonish import compact


class Slot(NamedTuple):
    """A block at its place in one request."""

    block: Block
    path: str
    breakpoint_s: float | None = None


class Parameter(NamedTuple):
    """A setting that can invalidate the cache. Only the digest of its value is kept."""

    digest: int
    documented: bool
    """False where the provider does not say that it matters: blamed only when nothing else explains a miss."""


@dataclass(frozen=True, slots=True)
class Prompt:
    slots: list[Slot]
    model: str = ""
    parameters: dict[str, Parameter] = field(default_factory=dict)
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


def parameters(documented: dict[str, Any], suspected: dict[str, Any]) -> dict[str, Parameter]:
    """Values that are None are defaults, and stating a default is no change."""
    return {
        name: Parameter(hash(compact(value)), is_documented)
        for values, is_documented in ((documented, True), (suspected, False))
        for name, value in values.items()
        if value is not None
    }


def unless_default(value: Any, *defaults: Any) -> Any:
    return None if value in defaults else value
