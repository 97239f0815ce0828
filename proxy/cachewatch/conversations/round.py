"""One request as later requests need to know it."""

from dataclasses import dataclass

from cachewatch.apis.blocks import Block
from cachewatch.apis.identity import Identity
from cachewatch.apis.prompt import Prompt, Slot
from cachewatch.apis.reply import Reply
from cachewatch.cache.rules import Rules
from cachewatch.tokens.layout import Layout


@dataclass(frozen=True, slots=True)
class Round:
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
    prompt: Prompt
    reply: Reply
    rules: Rules
    slots: list[Slot]
    """What the model sees, which is not always what the body holds."""
    blocks: list[Block]
    tools_end: int
    head_end: int
    """The head is the tools and the system prompt; the history follows."""
    held: range
    """Blocks that the server supplied from an earlier round."""
    breakpoints: list[tuple[int, float]]
    """(blocks covered, lifetime in seconds)"""
    layout: Layout
    asks_for_summary: bool
    summary_sample: str
    """Words from the reply to a request for a summary, to know the summary when it is sent back."""

    @property
    def history(self) -> list[Block]:
        return self.blocks[self.head_end :]

    @property
    def default_lifetime_s(self) -> float | None:
        return self.prompt.lifetime_s or self.rules.lifetime_s

    @property
    def head_tokens(self) -> int:
        return self.layout.edges[self.head_end]

    @property
    def marked_tokens(self) -> int:
        return self.layout.edges[self.breakpoints[-1][0]] if self.breakpoints else 0

    def path(self, index: int) -> str:
        """Past the last block, the place where one is missing."""
        return self.slots[min(index, len(self.slots) - 1)].path if self.slots else ""


def opens_turn(blocks: list[Block], index: int) -> bool:
    return blocks[index].role == "assistant" and (index == 0 or blocks[index - 1].role != "assistant")
