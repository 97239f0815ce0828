"""One call to a model as a transcript or telemetry tells of it: the way in for sources that are not HTTP."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cachewatch.apis.blocks import Form, Role
from cachewatch.apis.identity import Identity
from cachewatch.apis.prompt import Hint, Interim, Unrecorded
from cachewatch.apis.reply import Reply
from cachewatch.exchange import DEFAULT_APP, Exchange
from cachewatch.vocabulary import Omission, Section, Via

CHARS_PER_TOKEN = 4
"""It sizes only what the growth in usage cannot: the stretches of a first call, and those beside unseen content."""


class Stretch(NamedTuple):
    """A part of a prompt of which the kind and the length are known, but not the text."""

    section: Section
    chars: int = 0
    form: Form = "other"
    role: Role = "user"
    tool: str = ""
    call_id: int = 0
    """A digest, by which a result finds its call."""
    content: int = 0
    """A digest, by which a repeat is known. 0 equals nothing."""

    @property
    def tokens(self) -> int:
        """A guess."""
        return self.chars // CHARS_PER_TOKEN + 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    via: Via
    api: str
    """Whose shape `request` has, and whose rules apply."""
    host: str
    """The provider's. It selects prices and cache rules."""
    model: str
    """The one that was asked for."""
    reply: Reply
    """Its id is the provider's own, where that is known. By it a call counts once, whoever else tells of it."""
    request: bytes = b""
    """JSON, as far as it was recorded. Empty if none of the prompt was.

    Without it, a call follows the one before of its `identity.thread`, or else of its session, and usage judges it.
    """
    headers: dict[str, str] = field(default_factory=dict)
    """Those of the request that bear on the cache."""
    added: tuple[Stretch, ...] = ()
    """Without a request: what the prompt has gained since the call before, as far as that is known."""
    settings: dict[str, object] = field(default_factory=dict)
    """Without a request: parameters such as the effort, by their names in the cache rules."""
    hints: tuple[Hint, ...] = ()
    forks: bool = False
    """Without a request: its thread starts with the history of `identity.parent`."""
    key: str = ""
    """The source's own unique name for it, where the provider's id is not known."""
    unrecorded: frozenset[Unrecorded] = frozenset()
    identity: Identity = field(default_factory=Identity)
    time: float | None = None
    first_byte_s: float | None = None
    duration_s: float | None = None
    app: str = DEFAULT_APP
    tags: dict[str, str] = field(default_factory=dict)
    trace_id: str | None = None
    user: str | None = None
    source: str = "live"
    seq: int = 0
    rewound_to: int | None = None
    """Without a request: the user went back. This was the size of the last prompt that is left, or 0 if none is."""
    shortened: tuple[Stretch, ...] = ()
    """Without a request: earlier results as they are now that the client has cut or cleared them."""
    predecessors: tuple["Call", ...] = ()
    """Without a request: calls that it may continue, and that were audited by theirs. Here they have none."""
    interim: tuple[Interim, ...] = ()
    """Recent calls that it is never compared with, and that may be rounds of its conversation all the same."""
    omitted: tuple[Omission, ...] = ()
    """What its source is known to leave out of the usage, whether or not that is billed for this model."""

    @property
    def origin(self) -> str:
        return f"https://{self.host}"

    def envelope(self) -> Exchange:
        """Its times and labels, in the form in which the stages of an audit read them. It has no bodies."""
        return Exchange(
            url=self.origin,
            time=self.time,
            first_byte_s=self.first_byte_s,
            duration_s=self.duration_s,
            app=self.app,
            tags=self.tags,
            source=self.source,
            seq=self.seq,
        )
