"""One call to a model as a transcript or telemetry tells of it: the way in for sources that are not HTTP."""

from dataclasses import dataclass, field

from cachewatch.apis.identity import Identity
from cachewatch.apis.prompt import Unrecorded
from cachewatch.apis.reply import Reply
from cachewatch.exchange import DEFAULT_APP, Exchange
from cachewatch.vocabulary import Via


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
    """JSON, as far as it was recorded. Empty if none of the prompt was."""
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
