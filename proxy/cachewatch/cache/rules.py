"""Caching rules by model. They follow the model and the upstream, never the wire format."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from cachewatch.config import Model

Caching = Literal["explicit", "boundary", "implicit", "none"]
"""`explicit`: written only at markers. `boundary`: at markers and at the end of the last message.
`implicit`: any long enough prefix, best effort."""

MINUTE, HOUR = 60.0, 3600.0
STRIPS_BILLING_LINE = frozenset({"api.anthropic.com"})


@dataclass(frozen=True, slots=True)
class Rules:
    caching: Caching
    min_tokens: int
    source: str = ""
    """Where the figures come from. Empty for a guess, which what the server reports may overrule."""
    checked: str = "2026-12-25"
    step_tokens: int = 1
    """Reads are rounded down to a multiple of this."""
    look_back: int | None = None
    """How many positions before a breakpoint are searched for an earlier one."""
    lifetime_s: float | None = None
    long_lifetime_s: float | None = None
    long_write_factor: float = 1.0
    """Times the input price, where the price data has no figure."""
    keeps_thinking: bool = True
    """Otherwise the provider drops earlier thinking at each new user turn."""
    routes_by_key: bool = False
    """Without a cache key, requests may land on machines that do not hold the prefix."""

    @property
    def exact_step_tokens(self) -> int:
        """Only OpenAI's steps of 128 are exact. A larger step is just the slack allowed before a miss is called."""
        return min(self.step_tokens, 128)


_CLAUDE = Rules(
    "explicit",
    1024,
    "platform.claude.com/docs/en/build-with-claude/prompt-caching",
    look_back=20,
    lifetime_s=5 * MINUTE,
    long_lifetime_s=HOUR,
    long_write_factor=2.0,
)
_OLD_CLAUDE = replace(_CLAUDE, keeps_thinking=False)
_OPENAI_SOURCE = "developers.openai.com/api/docs/guides/prompt-caching"
_GPT = Rules(
    "implicit", 1024, _OPENAI_SOURCE, step_tokens=128, lifetime_s=30 * MINUTE, keeps_thinking=False, routes_by_key=True
)
_NEW_GPT = Rules(
    "boundary", 1024, _OPENAI_SOURCE, lifetime_s=30 * MINUTE, long_lifetime_s=12 * HOUR, long_write_factor=2.5
)
_GEMINI = Rules("implicit", 4096, "ai.google.dev/gemini-api/docs/caching", step_tokens=1024)
_NO_CACHE = Rules("none", 0)
UNKNOWN_MODEL = Rules("implicit", 1024, step_tokens=128)
UNKNOWN_MARKED_MODEL = replace(_CLAUDE, source="")


def _claude(line: str, version: str) -> str:
    """Resellers write claude-opus-4-5 as claude-opus-4.5 or claude-4.5-opus."""
    return rf"claude-(?:(?:{line})-(?:{version})(?!\d)|(?:{version})-(?:{line}))"


_RULES = (
    (r"claude-(v2|2|instant|3-sonnet)", _NO_CACHE),
    (r"mythos-preview", replace(_CLAUDE, min_tokens=2048)),
    (_claude("sonnet", r"5(?![.-]\d\b)"), _CLAUDE),
    (_claude("opus|sonnet|haiku|fable|mythos", r"[5-9](?:[.-]\d)?"), replace(_CLAUDE, min_tokens=512)),
    (_claude("opus", r"4[.-]8"), _CLAUDE),
    (_claude("opus", r"4[.-]7"), replace(_CLAUDE, min_tokens=2048)),
    (_claude("opus", r"4[.-][56]"), replace(_CLAUDE, min_tokens=4096)),
    (_claude("sonnet", r"4[.-]6"), _CLAUDE),
    (_claude("haiku", r"4[.-]5"), replace(_OLD_CLAUDE, min_tokens=4096)),
    (_claude("haiku", r"3(?:[.-]5)?"), replace(_OLD_CLAUDE, min_tokens=2048)),
    (r"claude", _OLD_CLAUDE),
    (r"\bnova-", Rules("explicit", 1024, "docs.aws.amazon.com/bedrock (prompt caching)", lifetime_s=5 * MINUTE)),
    (r"gpt-oss", UNKNOWN_MODEL),
    (r"gpt-(3|4($|-))", _NO_CACHE),
    (r"gpt-(5\.[6-9]|[6-9])", _NEW_GPT),
    (r"gpt-5\.5", replace(_GPT, step_tokens=2048)),
    (r"gpt-|codex|\bo[134]\b", _GPT),
    (r"gemini-(1|2\.0)|gemma", _NO_CACHE),
    (r"gemini-2\.5", replace(_GEMINI, min_tokens=2048)),
    (r"gemini", _GEMINI),
    (r"grok|stral", replace(UNKNOWN_MODEL, routes_by_key=True)),
    (r"deepseek", UNKNOWN_MODEL),
)


@lru_cache(maxsize=256)
def listed_rules(model: str) -> Rules | None:
    return next((rules for pattern, rules in _RULES if re.search(pattern, model.lower())), None)


def overridden(rules: Rules, settings: Model) -> Rules:
    if (settings.caching, settings.cache_min_tokens, settings.cache_lifetime_s) == (None, None, None):
        return rules
    return replace(
        rules,
        source="configuration",
        caching=settings.caching or rules.caching,
        min_tokens=rules.min_tokens if settings.cache_min_tokens is None else settings.cache_min_tokens,
        lifetime_s=settings.cache_lifetime_s or rules.lifetime_s,
    )
