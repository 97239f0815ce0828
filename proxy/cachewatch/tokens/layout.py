"""Where each block sits in the provider's count. Estimates give the proportions; usage gives the total."""

from dataclasses import dataclass
from itertools import accumulate

from cachewatch.apis.blocks import Block
from cachewatch.apis.prompt import Prompt
from cachewatch.apis.reply import Usage
from cachewatch.tokens.estimate import estimate, estimate_all
from cachewatch.tokens.families import VENDOR_PROMPT_TOKENS, Family
from cachewatch.vocabulary import Section

SERVER_TOOL_PROMPT_TOKENS = 5000
"""The most that is put down to the hidden description of one server tool."""


@dataclass(frozen=True, slots=True)
class Layout:
    """In order: `unseen_lead`, `overhead`, the blocks, and what a server-side loop added."""

    total: int
    estimate: int
    unseen_lead: int
    overhead_section: Section
    edges: list[int]
    """Block i covers edges[i] to edges[i + 1]."""
    sizes: list[int]
    """Before scaling."""
    scale: float
    stretched: bool
    """Media of unknown size were fitted to the usage, so `sizes` may differ next round."""

    @property
    def prompt_tokens(self) -> int:
        return self.edges[-1]

    def tokens(self, index: int) -> int:
        return self.edges[index + 1] - self.edges[index]


def lay_out(
    prompt: Prompt, blocks: list[Block], family: Family, usage: Usage | None, host: str, history_is_unseen: bool
) -> Layout:
    sizes = estimate_all(blocks, family)
    has_tools = bool(blocks) and any(block.section == "tools" for block in blocks[:2])
    overhead = (family.tool_prompt + family.forced_tool_prompt * prompt.forces_tool) * has_tools
    overhead += estimate(prompt.schema, family) if prompt.schema else 0
    unseen = VENDOR_PROMPT_TOKENS.get(host, (0, 0))[has_tools]
    guess = unseen + overhead + sum(sizes)
    total = usage.input_total if usage else guess
    surplus, looped, stretched = total - guess, 0, False
    if surplus < 0:
        unseen = max(0, unseen + surplus)
    if usage and usage.summed:
        looped = max(0, surplus)
    elif prompt.has_unseen or history_is_unseen:
        unseen += max(0, surplus)
    elif surplus:
        stretched = _stretch_media(blocks, sizes, surplus)
        if not stretched:
            server_tools = sum(block.form == "builtin" for block in blocks) if has_tools else 0
            unseen += min(max(0, surplus), server_tools * SERVER_TOOL_PROMPT_TOKENS)
    visible = overhead + sum(sizes)
    if not visible:
        unseen = total - looped
    scale = (total - looped - unseen) / visible if visible else 0.0
    start = unseen + 0.5
    edges = [int(start + running * scale) for running in accumulate(sizes, initial=overhead)]
    return Layout(total, guess, unseen, "tools" if has_tools else "system", edges, sizes, scale, stretched)


def _stretch_media(blocks: list[Block], sizes: list[int], surplus: int) -> bool:
    """Text is estimated far better than a PDF or a linked image, so those take up the difference."""
    unmeasured = [index for index, block in enumerate(blocks) if block.media and not block.media.measured]
    guessed = sum(sizes[index] for index in unmeasured)
    for index in unmeasured:
        sizes[index] = max(1, round(sizes[index] * (guessed + surplus) / guessed))
    return bool(unmeasured)
