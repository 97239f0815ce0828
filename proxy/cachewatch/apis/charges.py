"""What a reply says that it cost, in the spelling of each provider and gateway that does.

The fields are those of recorded replies, and the headers those of litellm 1.114.2. Checked 2026-12-25.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cachewatch.apis.jsonish import Object, dig
from cachewatch.apis.reply import Usage

MAX_USD = 1e6
"""A larger figure is not the price of one request."""

_TOTALS = (
    (("cost",), 1.0),  # OpenRouter, Vercel, and LiteLLM in a stream
    (("cost", "total_cost"), 1.0),  # Perplexity
    (("cost", "usd"), 1.0),  # Venice
    (("cost_in_usd_ticks",), 1e-10),  # xAI
    (("estimated_cost",), 1.0),  # DeepInfra
    (("pydantic_ai_gateway", "cost_estimate"), 1.0),
)
"""Each field with the dollars of its unit."""
_PROMPT_PARTS = (
    ("cost_details", "upstream_inference_prompt_cost"),
    ("cost_details", "upstream_inference_input_cost"),
    ("cost", "input_tokens_cost"),
)
_OWN_KEY_TOTALS = (("cost_details", "upstream_inference_cost"), ("market_cost",))
_HEADER = "x-litellm-response-cost"


def with_stated_cost(usage: Usage, stated: Object) -> Usage:
    """`stated` is the reply's usage object."""
    total = _total_usd(stated)
    if total is None:
        return usage
    return replace(usage, charged_usd=total, charged_prompt_usd=_first_usd(stated, _PROMPT_PARTS))


def with_header_cost(usage: Usage, headers: dict[str, str]) -> Usage:
    """The gateway nearest to the client sends the bill, so its header wins over the body."""
    total = _header_usd(headers, "")
    if not total:
        return usage
    # The parts are stated before any discount or margin.
    original = _header_usd(headers, "-original") or total
    not_prompt = _header_usd(headers, "-output") + _header_usd(headers, "-tool-usage")
    prompt = total * (1 - not_prompt / original) if 0 < not_prompt < original else None
    return replace(usage, charged_usd=total, charged_prompt_usd=prompt)


def _total_usd(stated: Object) -> float | None:
    if stated.get("is_byok") is True:
        # With the user's own key, `cost` is only the aggregator's fee.
        upstream = _first_usd(stated, _OWN_KEY_TOTALS)
        return None if upstream is None else upstream + _usd(stated.get("cost"))
    for keys, unit_usd in _TOTALS:
        if usd := _usd(dig(stated, *keys), unit_usd):
            return usd
    # Most servers write 0 for a cost that they do not know. An aggregator that paid for the call means it.
    is_free = stated.get("is_byok") is False and stated.get("cost") == 0
    return 0.0 if is_free else None


def _first_usd(stated: Object, fields: Iterable[tuple[str, ...]]) -> float | None:
    return next(filter(None, (_usd(dig(stated, *keys)) for keys in fields)), None)


def _header_usd(headers: dict[str, str], part: str) -> float:
    try:
        return _usd(float(headers.get(_HEADER + part, 0)))
    except ValueError:
        return 0.0


def _usd(value: Any, unit_usd: float = 1.0) -> float:
    """Anything missing or absurd is 0."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < MAX_USD / unit_usd:
        return 0.0
    return value * unit_usd
