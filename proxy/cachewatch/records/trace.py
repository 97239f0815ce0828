"""The trace: a prompt's shape without its text, which the history keeps to draw and replay a conversation.

It is no part of the public JSON format, but it is stored. A new field needs a default, and in a record that is stored
as an array (`array_like`) it goes last.
"""

from bisect import bisect_right

from cachewatch.records.base import Record
from cachewatch.vocabulary import Section

WHOLE_EVERY_ROUNDS = 100
"""A trace is whole at least this often, so that a conversation stays readable after retention has removed its start."""


class Rates(Record, frozen=True):
    """USD per token, for one request's tier and time."""

    input: float
    output: float
    read: float
    write: float
    write_long: float


class Piece(Record, frozen=True, array_like=True):
    """A block without its text. `tokens` is the estimate; the trace's scale turns it into billed tokens."""

    section: Section
    tokens: int
    tool: str = ""
    opens_turn: bool = False
    digest: int = 0
    """Keyed, and equal for equal blocks. It is 0 in a history of schema 1."""
    by_provider: bool = False


class Edit(Record, frozen=True, array_like=True):
    """Copy `length` pieces from `start` in the round before, then append `pieces`."""

    start: int
    length: int
    pieces: tuple[Piece, ...] = ()


class Loan(Record, frozen=True, array_like=True):
    """A prefix that other conversations had put into the cache. It lets a conversation be replayed alone."""

    pieces: int
    inner_tokens: int = 0
    """What it holds of the piece after those."""
    used_at: float | None = None
    readable_at: float | None = None
    lifetime_s: float | None = None
    writer: str = ""
    """The conversation that wrote it, if this request could read it."""

    @classmethod
    def of_read(cls, edges: list[int], read_tokens: int, in_whole_pieces: bool) -> "Loan":
        """What a billed read shows to have been in the cache. `edges` are the tokens before each piece."""
        pieces = max(0, bisect_right(edges, read_tokens) - 1)
        inner_tokens = max(0, read_tokens - edges[pieces])
        if not in_whole_pieces:
            return cls(pieces, inner_tokens)
        next_is_nearer = pieces + 1 < len(edges) and edges[pieces + 1] - read_tokens < inner_tokens
        return cls(pieces + 1 if next_is_nearer else pieces)


class Carried(Record, frozen=True, array_like=True):
    """What a prompt that missed has in common with the earlier one. The remedies start from this."""

    pieces: int
    """Pieces up to here recur, and the rest is new."""
    fresh_tokens: tuple[tuple[int, int], ...] = ()
    """(piece, estimated tokens of it that do not recur), wherever that rule does not hold."""
    donor: Loan | None = None
    """What another conversation would have lent, had the text that recurs been sent first."""


class AgentSample(Record, frozen=True, array_like=True):
    """A few digests that the requests of one agent share, also after a fix."""

    lines: tuple[int, ...] = ()
    """Of its system prompt."""
    tools: tuple[int, ...] = ()

    def is_like(self, other: "AgentSample") -> bool:
        """Half of the tools, and half of the lines. A prompt of one line with a clock in it has no line to go by."""
        if bool(self.tools) != bool(other.tools):
            return False
        pairs = (self.lines, other.lines), (self.tools, other.tools)
        return all(2 * len(set(own).intersection(its)) >= min(len(own), len(its)) for own, its in pairs)


class Trace(Record, frozen=True):
    """A prompt's shape as edits of the round before, and the rules that applied. Enough to draw and replay it."""

    edits: tuple[Edit, ...]
    whole: bool
    """The edits copy nothing, so a reader can start here."""
    scale: float
    lead_tokens: int
    """Billed tokens ahead of the first piece."""
    shared_pieces: int
    """How many leading pieces the cache could match with the round before, given model, scope and parameters."""
    breakpoints: tuple[tuple[int, float], ...]
    """(pieces covered, lifetime in seconds)"""
    caching: str
    min_tokens: int
    step_tokens: int
    look_back: int | None
    lifetime_s: float | None
    long_lifetime_s: float | None
    rates: Rates | None
    salts: tuple[int, ...] = ()
    """For each level, a keyed digest of the scope, the model and the parameters. Empty in a history of schema 1."""
    joins_tool_runs: bool = True
    inner_tokens: int = 0
    """What an implicit cache could match of the piece after the shared ones."""
    lost_older_entries: bool = False
    """Usage showed that only what the round before had stored was still there."""
    loans: tuple[Loan, ...] = ()
    carried: Carried | None = None
    agent: AgentSample = AgentSample()
    """With keyed digests."""
    markers_are_assumed: bool = False
    """The source did not record them."""
    idle_s: float | None = None
    """Since the request whose cache it could have read."""
    base_pieces: int | None = None
    """How many pieces the round that it edits had. Two replicas can give one number to different rounds."""
