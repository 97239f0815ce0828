"""One model in one seller's list: that of genai-prices, or else the supplement.

Of genai-prices this uses `calc_price` and the types that it returns. Never its updater, which uses the network.
"""

from calendar import SATURDAY
from dataclasses import dataclass, field
from datetime import UTC, datetime

from genai_prices import Usage, calc_price
from genai_prices.types import ModelPrice, TieredPrices

from cachewatch.prices.sheets import KEYS, Sheet, Tier, sheet_of_rows
from cachewatch.prices.supplement import supplement

UNDATED = datetime(2026, 12, 25, 12, tzinfo=UTC)
"""Prices for an exchange with no time: those in force when the data was checked, off-peak."""
MAX_LOOKUPS = 100_000
"""genai-prices remembers every name that it is asked for, and clients choose the names. Later ones stay unpriced."""
MAX_LOOKUPS_FOR_GUESSES = MAX_LOOKUPS // 2
"""The search for one predecessor can try a few hundred names. That must leave room for the models that are listed."""


@dataclass(frozen=True, slots=True)
class Entry:
    url: str
    model: str
    """As it was looked up."""
    listed_name: str = field(compare=False)
    window_tokens: int | None = field(compare=False)
    fixed_sheet: Sheet | None = field(default=None, compare=False)
    """The supplement's prices, which depend on neither time nor tier."""

    def sheet(self, moment: datetime, context: dict[str, str]) -> Sheet | None:
        if self.fixed_sheet:
            return self.fixed_sheet
        if "//api.deepseek.com" in self.url and moment.weekday() >= SATURDAY:
            moment = moment.replace(hour=UNDATED.hour)  # Peak hours are weekdays only, which the data cannot express.
        priced = calc_price(
            Usage(), self.model, provider_api_url=self.url, genai_request_timestamp=moment, price_context=context
        )
        return _sheet_of(priced.model_price)


_looked_up: dict[tuple[str, str], Entry | None] = {}


def find_entry(url: str, model: str, is_guess: bool = False) -> Entry | None:
    limit = MAX_LOOKUPS_FOR_GUESSES if is_guess else MAX_LOOKUPS
    if (url, model) not in _looked_up and len(_looked_up) < limit:
        _looked_up[url, model] = _in_genai_prices(url, model) or _in_supplement(url, model)
    return _looked_up.get((url, model))


def _in_genai_prices(url: str, model: str) -> Entry | None:
    try:
        listed = calc_price(Usage(), model, provider_api_url=url, genai_request_timestamp=UNDATED).model
    except LookupError:
        return None
    return Entry(url, model, listed.id.lower(), listed.context_window)


def _in_supplement(url: str, model: str) -> Entry | None:
    for price_list in supplement().lists_of(url):
        if found := price_list.row(model):
            listed_name, row = found
            fees = {"web_searches_kcount": price_list.web_searches_kcount}
            return Entry(url, model, listed_name, row.window, sheet_of_rows({0: row.usd, **row.above}, fees))
        if meant := price_list.meaning_of(model):
            return _in_genai_prices(url, meant)
    return None


def _sheet_of(prices: ModelPrice) -> Sheet | None:
    """None for a model that is not sold by the token."""
    stated = {key: price for key in KEYS if (price := getattr(prices, key, None)) is not None}
    if "input_mtok" not in stated:
        return None
    starts = {tier.start for price in stated.values() if isinstance(price, TieredPrices) for tier in price.tiers}

    def tier_above(start: int) -> Tier:
        usd = {}
        for key, price in stated.items():
            if isinstance(price, TieredPrices):
                price = next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base)
            usd[key] = float(price)
        return usd

    return {start: tier_above(start) for start in {0, *starts}}
