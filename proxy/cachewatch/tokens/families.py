"""How each model family's count departs from tiktoken's. Data only.

Text weights and per-block overheads were fitted to recorded usage (docs/accuracy.md). Claude's tool prompt and
built-in tool sizes and the media rules are the providers' published figures, checked 2026-12-25.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from zlib import crc32

from cachewatch.tokens import media_tokens
from cachewatch.tokens.media_tokens import ImageRule

_USUAL_IMAGE_RULE = media_tokens.patches(cap=1536)


@dataclass(frozen=True, slots=True, eq=False)
class Family:
    name: str
    per_token: float = 1.0
    per_digit: float = 0.0
    per_symbol: float = 0.0
    per_capital: float = 0.0
    definition_factor: float = 1.0
    """Providers render a JSON schema in their own notation."""
    per_definition: int = 5
    per_text: int = 4
    per_call: int = 10
    tool_prompt: int = 0
    forced_tool_prompt: int = 0
    """Added to `tool_prompt` when the request forces a call."""
    builtin_tools: tuple[tuple[str, int], ...] = ()
    image: ImageRule = _USUAL_IMAGE_RULE
    per_page: int = 1500
    per_opaque_char: float = 0.012
    """Encrypted thinking. Most of what clients resend is not rendered, hence so little."""
    id: int = 1
    """Tells an estimate for this family from one for another, also in a later process."""


_CLAUDE = Family(
    "claude",
    per_digit=0.2,
    per_symbol=0.25,
    per_capital=0.12,
    per_definition=12,
    per_text=5,
    per_call=28,
    tool_prompt=330,
    builtin_tools=(("bash", 244), ("str_replace_based_edit_tool", 745), ("str_replace_editor", 745), ("computer", 735)),
    image=media_tokens.patches(cap=1568, side=28, longest=1568),
    per_page=2250,
    per_opaque_char=0.0,
)
_CLAUDE_NEW = replace(
    _CLAUDE,
    name="claude-4.7+",
    per_token=1.32,
    per_symbol=0.35,
    per_call=38,
    tool_prompt=290,
    forced_tool_prompt=120,
    builtin_tools=(("bash", 325), ("str_replace_based_edit_tool", 974), ("computer", 4500), ("browser", 6600)),
    image=media_tokens.patches(cap=4784, side=28, longest=2576),
    per_opaque_char=0.06,
)
_GPT = Family("gpt", definition_factor=0.78, per_definition=0, per_text=5, per_call=9)
_GEMINI = Family(
    "gemini",
    per_digit=0.7,
    definition_factor=0.75,
    per_definition=0,
    per_text=1,
    image=media_tokens.flat(1120),
    per_page=560,
)

_FAMILIES = (
    (r"claude.*opus-4[.-]7|claude-4[.-]7-opus", replace(_CLAUDE_NEW, tool_prompt=675)),
    (r"claude.*(opus-4[.-][89]\b|(opus|sonnet|haiku)-[5-9]\b|fable|mythos)|claude-([5-9]|4\.[89])", _CLAUDE_NEW),
    (r"claude.*4[.-][56]\b", replace(_CLAUDE, tool_prompt=497, forced_tool_prompt=92)),
    (r"claude", _CLAUDE),
    (r"gpt-oss", Family("gpt-oss", per_token=0.97, definition_factor=1.06, per_definition=3, tool_prompt=70)),
    (r"gpt-4o-mini", replace(_GPT, image=media_tokens.tiles(2833, 5667))),
    (r"gpt-.*-nano", replace(_GPT, image=media_tokens.patches(cap=1536, factor=2.46))),
    (r"gpt-.*-mini", replace(_GPT, image=media_tokens.patches(cap=1536, factor=1.62))),
    (r"\bo4-mini", replace(_GPT, image=media_tokens.patches(cap=1536, factor=1.72))),
    (r"gpt-[34]", replace(_GPT, image=media_tokens.tiles(85, 170))),
    (r"gpt-5(\.1)?(-|$)", replace(_GPT, image=media_tokens.tiles(70, 140))),
    (r"\bo[13]\b", replace(_GPT, image=media_tokens.tiles(75, 150))),
    (r"gpt|codex", replace(_GPT, image=media_tokens.patches(cap=2500, factor=1.2))),
    (r"gemini-[12]", replace(_GEMINI, image=media_tokens.flat(258), per_page=258)),
    (r"gemini|gemma", _GEMINI),
    (r"deepseek", Family("deepseek", per_token=0.96, definition_factor=1.6, per_call=26, tool_prompt=190)),
    (r"stral|mixtral", Family("mistral", per_digit=0.65, definition_factor=0.95, per_definition=22)),
    (r"qwen", Family("qwen", per_digit=0.6, definition_factor=1.15, tool_prompt=90)),
    (r"\bnova-2", Family("nova", per_token=1.05, per_digit=1.1, per_text=1, per_call=35, tool_prompt=800)),
    (r"\bnova-", Family("nova", per_token=1.05, per_digit=1.1, per_text=1, per_call=35, tool_prompt=400)),
    (r"grok", Family("grok", per_digit=0.3, per_call=35, tool_prompt=200)),
)
OTHER = Family("other", definition_factor=1.1)

VENDOR_PROMPT_TOKENS = {"api.venice.ai": (1560, 900)}
"""A system prompt that the host adds: (without tools, with tools)."""


@lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    for pattern, family in _FAMILIES:
        if re.search(pattern, model.lower()):
            return replace(family, id=crc32(pattern.encode()))
    return OTHER
