"""Where each block sits in the provider's count. Estimates give the proportions; usage gives the total."""

from collections.abc import Iterable
from itertools import accumulate, takewhile
from math import trunc

from msgspec.structs import replace

from cachewatch.apis.blocks import Block
from cachewatch.apis.prompt import Prompt
from cachewatch.apis.reply import Usage
from cachewatch.records import Record
from cachewatch.tokens.estimate import estimate, estimate_all
from cachewatch.tokens.families import VENDOR_PROMPT_TOKENS, Family
from cachewatch.vocabulary import Section

SERVER_TOOL_PROMPT_TOKENS = 5000
"""The most that is put down to the hidden description of one server tool."""
PLAUSIBLE_FACTOR = 2.5
"""Growth further than this from the estimate has another cause, such as content that the provider dropped."""


class Layout(Record, frozen=True):
    """In order: `unseen_lead`, `overhead`, the blocks, and what a server-side loop added."""

    total: int
    estimate: int
    unseen_lead: int
    overhead: int
    """The provider's tool prompt and the output schema, before scaling."""
    overhead_section: Section
    edges: list[int]
    """Block i covers edges[i] to edges[i + 1]."""
    sizes: list[int]
    """Before scaling."""
    scale: float

    @property
    def prompt_tokens(self) -> int:
        return self.edges[-1]

    def tokens(self, index: int) -> int:
        return self.edges[index + 1] - self.edges[index]


def lay_out(
    prompt: Prompt, blocks: list[Block], family: Family, usage: Usage | None, host: str, has_unseen: bool
) -> Layout:
    sizes = estimate_all(blocks, family)
    has_tools = bool(blocks) and any(block.section == "tools" for block in blocks[:2])
    overhead = (family.tool_prompt + family.forced_tool_prompt * prompt.forces_tool) * has_tools
    overhead += estimate(prompt.schema, family) if prompt.schema else 0
    unseen = VENDOR_PROMPT_TOKENS.get(host, (0, 0))[has_tools]
    guess = unseen + overhead + sum(sizes)
    total = usage.input_total if usage else guess
    overhead_section: Section = "tools" if has_tools else "system"
    if usage and usage.compacted_from and guess:
        # The model saw the head and a summary, which is unseen. Of the history, only the places remain.
        sizes = [size if block.section in ("tools", "system") else 1 for block, size in zip(blocks, sizes, strict=True)]
        scale = min(usage.compacted_from / guess, total / max(1, overhead + sum(sizes)))
        return Layout(total, guess, 0, overhead, overhead_section, _edges(0, overhead, sizes, scale), sizes, scale)
    surplus, looped = total - guess, 0
    if surplus < 0:
        unseen = max(0, unseen + surplus)
    if usage and usage.summed:
        looped = max(0, surplus)
    elif has_unseen:
        unseen += max(0, surplus)
    elif surplus and not _stretch_unmeasured(blocks, sizes, surplus):
        tools = takewhile(lambda block: block.section == "tools", blocks)
        unseen += min(max(0, surplus), sum(block.form == "builtin" for block in tools) * SERVER_TOOL_PROMPT_TOKENS)
    visible = overhead + sum(sizes)
    if not visible:
        unseen = total - looped
    scale = (total - looped - unseen) / visible if visible else 0.0
    edges = _edges(unseen, overhead, sizes, scale)
    return Layout(total, guess, unseen, overhead, overhead_section, edges, sizes, scale)


def calibrated(
    layout: Layout, earlier: Layout, runs: Iterable[tuple[int, int, int]], only_appends: bool, reported: dict[int, int]
) -> Layout:
    """Resent blocks keep their sizes, and `reported` gives the tokens of some new ones.

    When a round only appends, the growth in usage measures the other new blocks.
    """
    sizes = list(layout.sizes)
    for old, new, length in runs:
        sizes[new : new + length] = earlier.sizes[old : old + length]
    if earlier.scale:
        for index, tokens in reported.items():
            sizes[index] = max(1, round(tokens / earlier.scale))
    visible = layout.prompt_tokens - layout.unseen_lead
    estimated = [index for index in range(len(earlier.sizes), len(sizes)) if index not in reported]
    if only_appends and estimated and earlier.scale and not layout.unseen_lead and not earlier.unseen_lead:
        guess = sum(sizes[index] for index in estimated)
        growth = visible / earlier.scale - layout.overhead - (sum(sizes) - guess)
        if guess / PLAUSIBLE_FACTOR <= growth <= guess * PLAUSIBLE_FACTOR:
            for index in estimated:
                sizes[index] = max(1, round(sizes[index] * growth / guess))
    scale = visible / (layout.overhead + sum(sizes)) if sizes else layout.scale
    return replace(layout, edges=_edges(layout.unseen_lead, layout.overhead, sizes, scale), sizes=sizes, scale=scale)


def scaled_like(layout: Layout, earlier: Layout) -> Layout:
    """For a round with no usage: the round before shows how far the estimate is off."""
    edges = _edges(earlier.unseen_lead, layout.overhead, layout.sizes, earlier.scale)
    return replace(layout, total=edges[-1], unseen_lead=earlier.unseen_lead, edges=edges, scale=earlier.scale)


def _edges(unseen: int, overhead: int, sizes: list[int], scale: float) -> list[int]:
    start = unseen + 0.5  # So that `trunc` rounds to the nearest token.
    return [trunc(start + running * scale) for running in accumulate(sizes, initial=overhead)]


def _stretch_unmeasured(blocks: list[Block], sizes: list[int], surplus: int) -> bool:
    """Text is estimated far better than a PDF, a linked image or a stored item, so those take up the difference."""
    unmeasured = [
        index
        for index, block in enumerate(blocks)
        if block.form == "reference" or (block.media and not block.media.measured)
    ]
    guessed = sum(sizes[index] for index in unmeasured)
    for index in unmeasured:
        sizes[index] = max(1, round(sizes[index] * (guessed + surplus) / guessed))
    return bool(unmeasured)
