"""A sheet is one model's prices, whichever source they come from. A tariff is a sheet at one size of prompt."""

from collections.abc import Mapping

from cachewatch.config import Price, TokenPrices
from cachewatch.prices.supplement import PerMillion
from cachewatch.records import Rates, Record

MILLION = 1_000_000
READ = "cache_read_mtok"
TOKEN_KEYS = ("input_mtok", "output_mtok", READ, "cache_write_mtok", "cache_write_1h_mtok")
_SURCHARGES = {"input_audio": "input_mtok", "output_audio": "output_mtok", "output_image": "output_mtok"}
_PER_THOUSAND = ("web_searches", "storage_searches")
KEYS = (
    *TOKEN_KEYS,
    *(f"{unit}_mtok" for unit in _SURCHARGES),
    *(f"{unit}_kcount" for unit in (*_PER_THOUSAND, "requests")),
)
"""The prices that are used, as genai-prices names them."""

Tier = dict[str, float]
Sheet = dict[int, Tier]
"""A tier holds for a prompt that is larger than its key. There is always one at 0."""


class Tariff(Record, frozen=True):
    rates: Rates
    per_unit: dict[str, float]
    """USD per unit, on top of the token rates."""
    per_request: float


def sheet_of_rows(rows: Mapping[int, PerMillion], fees: Tier) -> Sheet:
    return {
        start: {key: usd for key, usd in zip(TOKEN_KEYS, row, strict=False) if usd is not None} | fees
        for start, row in rows.items()
    }


def configured_sheet(price: Price) -> Sheet:
    tiers: dict[int, TokenPrices] = {0: price, **price.above}
    rows = {
        start: (tier.input, tier.output, tier.cache_read, tier.cache_write, tier.cache_write_long)
        for start, tier in tiers.items()
    }
    return sheet_of_rows(rows, {})


def scaled(sheet: Sheet, factor: float, spares_reads: bool) -> Sheet:
    """Only tokens change their price. Fees do not."""

    def changes(key: str) -> bool:
        return key.endswith("_mtok") and not (spares_reads and key == READ)

    return {
        start: {key: usd * factor if changes(key) else usd for key, usd in tier.items()}
        for start, tier in sheet.items()
    }


def tariff_of(sheet: Sheet, prompt_tokens: int, long_write_factor: float) -> Tariff:
    tier = sheet[max((start for start in sheet if prompt_tokens > start), default=0)]
    base = tier["input_mtok"]
    write = tier.get("cache_write_mtok", base)
    write_long = tier.get("cache_write_1h_mtok", max(write, base * long_write_factor))
    per_million = (base, tier.get("output_mtok", 0.0), tier.get(READ, base), write, write_long)
    per_unit = {unit: tier.get(f"{unit}_kcount", 0.0) / 1000 for unit in _PER_THOUSAND}
    for unit, plain in _SURCHARGES.items():
        if f"{unit}_mtok" in tier:
            per_unit[unit] = (tier[f"{unit}_mtok"] - tier.get(plain, 0.0)) / MILLION
    return Tariff(Rates(*(usd / MILLION for usd in per_million)), per_unit, tier.get("requests_kcount", 0.0) / 1000)
