"""The shape of supplement.yaml, which holds what genai-prices lacks."""

import re
from datetime import date
from functools import cache
from importlib.resources import files

import msgspec
import yaml

from cachewatch.prices.names import undated

PerMillion = tuple[float | None, ...]
"""USD for input, output, read, write and the longer write. The last three may be left out."""


class _Fact(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    source: str
    checked: date


class Urls(_Fact, frozen=True, kw_only=True):
    urls: dict[str, str]


class Windows(_Fact, frozen=True, kw_only=True):
    tokens: dict[str, int]

    def of(self, listed_name: str) -> int | None:
        return next((tokens for pattern, tokens in self.tokens.items() if re.fullmatch(pattern, listed_name)), None)


class Adjustment(_Fact, frozen=True, kw_only=True):
    url: str = ""
    """Of the seller."""
    model: str = ""
    listed_by: str = ""
    """The URL of the seller whose list has the price, which may be the model's maker."""
    when: dict[str, str] = {}
    """What the reply must say of its tier."""
    factor: float = 1.0
    spares_reads: bool = False
    frozen_on: date | None = None
    """Later changes in the list do not apply."""


class Row(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    usd: PerMillion
    window: int | None = None
    above: dict[int, PerMillion] = {}


class PriceList(_Fact, frozen=True, kw_only=True):
    url: str
    models: dict[str, Row]
    aliases: dict[str, str] = {}
    web_searches_kcount: float = 0.0

    def row(self, model: str) -> tuple[str, Row] | None:
        """With its name in the list."""
        for wanted in (model, undated(model)):
            for listed, row in self.models.items():
                if listed.replace(".", "-") == wanted.replace(".", "-"):
                    return listed, row
        return None

    def meaning_of(self, model: str) -> str | None:
        return next((meant for alias, meant in self.aliases.items() if re.fullmatch(alias, model)), None)


class Supplement(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    same_seller: Urls
    prefixes: Urls
    makers: Urls
    windows: Windows
    adjustments: list[Adjustment]
    lists: list[PriceList]

    def lists_of(self, url: str) -> list[PriceList]:
        return [each for each in self.lists if re.search(each.url, url)]


@cache
def supplement() -> Supplement:
    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    content = files(__package__).joinpath("supplement.yaml").read_bytes()
    return msgspec.convert(yaml.load(content, loader), Supplement)
