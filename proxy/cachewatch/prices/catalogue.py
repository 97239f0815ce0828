"""Prices and context windows from genai-prices' bundled data, under the user's overrides. Never its updater."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache

from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from cachewatch.config import Price, TokenPrices
from cachewatch.records import Rates

MILLION = 1_000_000
UNDATED = datetime(2026, 12, 25, 12, tzinfo=UTC)
"""Prices for an exchange with no time: those in force when the data was checked, off-peak."""
US_ONLY_FACTOR = 1.1

_SOLD_ONLY_BY = (
    (r"(^|\.)(anthropic|amazon)\.", "aws"),
    (r"^(anthropic/)?claude-", "anthropic"),
    (r"^(openai/)?(gpt-(?!oss)|o[134]\b|codex|chatgpt)", "openai"),
    (r"^(google/|models/)?gemini-", "google"),
    (r"^(x-?ai/)?grok-", "x-ai"),
    (r"^deepseek-(chat|reasoner)$", "deepseek"),
)
"""Behind a gateway these still cost their maker's price. An open model on an unknown host could cost anything."""
_SURCHARGES = {"input_audio": "input_mtok", "output_audio": "output_mtok", "output_image": "output_mtok"}
_PER_THOUSAND = ("web_searches", "storage_searches")


@dataclass(frozen=True, slots=True)
class Tariff:
    rates: Rates
    per_unit: dict[str, float] = field(default_factory=dict)
    """USD per unit, on top of the token rates."""
    per_request: float = 0.0


@lru_cache(maxsize=512)
def _find(origin: str, model: str) -> tuple[Provider, ModelInfo] | None:
    model = model.lower()
    provider = next((provider for provider in providers if re.match(provider.api_pattern, origin)), None)
    if provider is None:
        maker = next((maker for pattern, maker in _SOLD_ONLY_BY if re.search(pattern, model)), None)
        provider = next((provider for provider in providers if provider.id == maker), None)
        model = model.rpartition("/")[2]
    info = provider.find_model(model, all_providers=providers) if provider else None
    return (provider, info) if provider and info else None


def context_window(origin: str, model: str) -> int | None:
    found = _find(origin, model)
    # A reseller's entry often has no window where the maker's has.
    found = found if found and found[1].context_window else _find("", model.rpartition("anthropic.")[2])
    return found[1].context_window if found else None


def listed_tariff(
    origin: str, model: str, time: float | None, context: dict[str, str], prompt_tokens: int, long_write_factor: float
) -> Tariff | None:
    """`origin` is the upstream URL up to where the provider can be told from it."""
    found = _find(origin, model)
    if found is None:
        return None
    provider, info = found
    moment = UNDATED if time is None else datetime.fromtimestamp(time, UTC)
    if provider.id == "deepseek" and moment.weekday() >= 5:
        moment = moment.replace(hour=UNDATED.hour)  # Peak hours are weekdays only, which the data cannot express.
    prices = info.get_prices(moment, {key: value for key, value in context.items() if value})
    factor = US_ONLY_FACTOR if context.get("inference_geo") == "us" else 1.0

    def rate(key: str, default: float) -> float:
        price = _at_tier(prices, key, prompt_tokens)
        return default if price is None else price * factor / MILLION

    if _at_tier(prices, "input_mtok", prompt_tokens) is None:
        return None
    base = rate("input_mtok", 0.0)
    write = rate("cache_write_mtok", base)
    rates = Rates(
        base,
        rate("output_mtok", 0.0),
        rate("cache_read_mtok", base),
        write,
        rate("cache_write_1h_mtok", max(write, base * long_write_factor)),
    )
    per_unit = {unit: (_at_tier(prices, f"{unit}_kcount", 0) or 0.0) / 1000 for unit in _PER_THOUSAND}
    for unit, plain in _SURCHARGES.items():
        per_unit[unit] = rate(f"{unit}_mtok", rate(plain, 0.0)) - rate(plain, 0.0)
    return Tariff(rates, per_unit, (_at_tier(prices, "requests_kcount", 0) or 0.0) / 1000)


def _at_tier(prices: ModelPrice, key: str, prompt_tokens: int) -> float | None:
    price = vars(prices).get(key)
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if prompt_tokens > tier.start), price.base)
    return None if price is None else float(price)


def configured_tariff(price: Price, prompt_tokens: int, long_write_factor: float) -> Tariff:
    passed = [start for start in price.above if prompt_tokens > start]
    tier: TokenPrices = price.above[max(passed)] if passed else price
    read = tier.input if tier.cache_read is None else tier.cache_read
    write = tier.input if tier.cache_write is None else tier.cache_write
    write_long = max(write, tier.input * long_write_factor) if tier.cache_write_long is None else tier.cache_write_long
    return Tariff(Rates(*(usd / MILLION for usd in (tier.input, tier.output, read, write, write_long))))
