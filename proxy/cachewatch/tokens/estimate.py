"""The estimated size of a block for a model family. The text is tokenized once, whatever the family."""

import string
from typing import NamedTuple

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import fact
from cachewatch.apis.media import Media
from cachewatch.tokens.encoder import count_tokens
from cachewatch.tokens.families import Family

ASSUMED_IMAGE_SIDE = 1024
"""For an image that is sent by reference."""
RECORDING_BYTES_PER_TOKEN = 1000
"""A first guess only: where there is usage, media of unknown size take what the text leaves."""

_CLASSES = tuple(
    characters.encode() for characters in (string.digits, string.punctuation + "\n", string.ascii_uppercase)
)


class TextCounts(NamedTuple):
    tokens: int
    digits: int
    symbols: int
    capitals: int


@fact("counts", TextCounts)
def text_counts(block: Block) -> TextCounts:
    raw = block.text.encode("utf-8", "surrogatepass")
    in_class = (len(raw) - len(raw.translate(None, characters)) for characters in _CLASSES)
    return TextCounts(count_tokens(block.text), *in_class)


def estimate_all(blocks: list[Block], family: Family) -> list[int]:
    family_id = family.id
    return [block.tokens if block.family == family_id else estimate(block, family) for block in blocks]


def estimate(block: Block, family: Family) -> int:
    block.family, block.tokens = family.id, max(1, round(_tokens(block, family)))
    return block.tokens


def _tokens(block: Block, family: Family) -> float:
    if block.media:
        return _media_tokens(block.media, family)
    counts = text_counts(block)
    text = (
        counts.tokens * family.per_token
        + counts.digits * family.per_digit
        + counts.symbols * family.per_symbol
        + counts.capitals * family.per_capital
    )
    match block.form:
        case "builtin":
            return dict(family.builtin_tools).get(block.name, text)
        case "definition":
            return text * family.definition_factor + family.per_definition
        case "call" | "result":
            return text + family.per_call
        case "thinking" | "summary":
            return text or block.opaque_chars * family.per_opaque_char
        case _:
            return text + family.per_text


def _media_tokens(media: Media, family: Family) -> float:
    if media.kind == "image":
        return family.image(media.width or ASSUMED_IMAGE_SIDE, media.height or ASSUMED_IMAGE_SIDE, media.low_detail)
    if media.kind == "document":
        return max(1, media.pages) * family.per_page
    return media.size_bytes / RECORDING_BYTES_PER_TOKEN
