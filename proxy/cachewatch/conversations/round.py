"""One request as later requests need to know it. It holds no text."""

from cachewatch.apis.blocks import Block
from cachewatch.apis.bookmarks import Bookmark
from cachewatch.apis.identity import Identity
from cachewatch.apis.prompt import Prompt, Slot
from cachewatch.apis.reply import Reply
from cachewatch.cache.rules import Rules
from cachewatch.records import Record
from cachewatch.tokens.layout import Layout

SUMMARY_WITHIN_BLOCKS = 20
"""After a compaction, the summary is looked for among this many blocks at the start of the history."""


class Round(Record, frozen=True):
    """A prompt is its *head* (tools, system prompt) and its *history*. Its *opening* ends at the first model turn."""

    namespace: tuple[str, str]
    """(source, app). Rounds of different namespaces never meet."""
    api: str
    host: str
    model: str
    """The one that answered. The name asked for can be an alias or a deployment."""
    requested_model: str
    time: float | None
    first_byte_s: float | None
    identity: Identity
    scope: dict[str, str]
    """What selects one cache among the provider's many, by the name of the header or field that says so."""
    routing: dict[str, str]
    """The same for what the request itself chooses, such as a cache key."""
    parameters: dict[str, int]
    """Digests of the settings that may bear on the cache, without those that only state a default."""
    prompt: Prompt
    reply: Reply
    rules: Rules
    slots: list[Slot]
    """What the model sees, which is not always what the body holds."""
    blocks: list[Block]
    tools_end: int
    head_end: int
    held: range
    """Blocks that the server supplied from an earlier round."""
    breakpoints: list[tuple[int, float]]
    """(blocks covered, lifetime in seconds)"""
    layout: Layout
    asks_for_summary: bool
    summary_sample: int
    """The digest of a phrase from a reply that holds a summary, to know the summary when it is sent back."""
    reply_slots: list[Slot]
    """The reply, where the server adds it to a history that it holds."""
    bookmark: Bookmark | None
    duration_s: float | None = None

    @property
    def history(self) -> list[Block]:
        return self.blocks[self.head_end :]

    @property
    def opening_end(self) -> int:
        return next_turn(self.blocks, self.head_end)

    @property
    def has_turn(self) -> bool:
        return self.opening_end < len(self.blocks)

    @property
    def offers_no_tools(self) -> bool:
        """It lists none, and no part of it that is out of sight can."""
        prompt = self.prompt
        return not (self.tools_end or "tools" in prompt.unrecorded or prompt.has_unseen or prompt.continues)

    @property
    def is_bare_warm_up(self) -> bool:
        """It opens a connection with no model turn, so it says nothing of how far a conversation has come."""
        return self.prompt.is_warm_up and not self.has_turn

    @property
    def default_lifetime_s(self) -> float | None:
        return self.prompt.lifetime_s or self.rules.lifetime_s

    @property
    def head_tokens(self) -> int:
        return self.layout.edges[self.head_end]

    @property
    def marked_tokens(self) -> int:
        return self.layout.edges[self.breakpoints[-1][0]] if self.breakpoints else 0

    @property
    def is_measured(self) -> bool:
        """Usage gave the size of its prompt."""
        return self.reply.usage is not None and not self.reply.usage.summed

    def path(self, index: int) -> str:
        """Past the last block, the place where one is missing."""
        return self.slots[min(index, len(self.slots) - 1)].path if self.slots else ""


def opens_turn(blocks: list[Block], index: int) -> bool:
    return blocks[index].role == "assistant" and (index == 0 or blocks[index - 1].role != "assistant")


def next_turn(blocks: list[Block], start: int) -> int:
    """Where the first model turn from `start` on begins, or else the end."""
    return next((index for index in range(start, len(blocks)) if opens_turn(blocks, index)), len(blocks))


def last_turn(blocks: list[Block], end: int) -> int | None:
    """Where the last model turn before `end` begins."""
    return next((index for index in reversed(range(end)) if opens_turn(blocks, index)), None)
