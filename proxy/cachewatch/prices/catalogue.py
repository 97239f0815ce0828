"""Finds the listed price and context window of a model, at the URL where it was called.

A name is tried in the list of the seller, and then in that of the model's maker. If neither has it, the same is done
for each earlier version of its line. Adjustments then add what the lists leave out.

For example, Bedrock is asked for `us.anthropic.claude-opus-5-7`. No list has that. The version before is not in
Bedrock's list either, but Anthropic's has `claude-opus-5-6`. That price is taken, with the surcharge of a regional
profile, and is marked as assumed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time
from functools import lru_cache

from cachewatch.prices import names
from cachewatch.prices.entries import UNDATED, Entry, find_entry
from cachewatch.prices.sheets import Sheet, scaled
from cachewatch.prices.supplement import Adjustment, supplement

MAX_REMEMBERED = 1000


@dataclass(frozen=True, slots=True)
class Listing:
    url: str
    """Of the seller."""
    model: str
    """As the seller calls it."""
    entry: Entry
    window_tokens: int | None
    assumed_from: str | None = None
    """The predecessor whose entry this is."""


@lru_cache(MAX_REMEMBERED)
def find_listing(origin: str, answered: str, requested: str) -> Listing | None:
    """`origin` is the upstream URL up to where the seller can be told from it."""
    answered, requested = answered.lower(), requested.lower()
    offers = [_offer(origin, model) for model in (names.in_profile_of(requested, answered), requested) if model]
    # The request may name an alias that still stands for the version before, so the answer's own line comes first.
    for url, model in dict.fromkeys(offers):
        listing = _listed(url, model)
        if listing is None or _is_another_model(listing.entry.listed_name, model):
            listing = _of_predecessor(url, model) or listing
        if listing:
            return listing
    return None


def _offer(origin: str, model: str) -> tuple[str, str]:
    """The seller and its name for the model. A gateway's prefix tells who that is, unless the host lists the name."""
    prefix, _, rest = model.partition("/")
    url = supplement().prefixes.urls.get(prefix)
    return (url, rest) if url and rest and not find_entry(origin, model) else (origin, model)


def _listed(url: str, model: str, is_guess: bool = False) -> Listing | None:
    entries = [entry for place in _places(url, model) if (entry := find_entry(*place, is_guess))]
    if not entries:
        return None
    # A reseller's entry can lack the price or the window where the maker's has it.
    priced = next((entry for entry in entries if entry.sheet(UNDATED, {})), entries[0])
    windows = (entry.window_tokens or supplement().windows.of(entry.listed_name) for entry in entries)
    return Listing(url, model, priced, next(filter(None, windows), None))


def _places(url: str, model: str) -> Iterator[tuple[str, str]]:
    """Where to look, and under which name."""
    yield url, model
    for pattern, usual_url in supplement().same_seller.urls.items():
        if re.search(pattern, url):
            yield usual_url, model
    yield url, names.without_geography(model)
    if model.endswith(":free"):
        return
    for spelling in dict.fromkeys((model.rpartition("/")[2], names.unwrapped(model))):
        for pattern, maker_url in supplement().makers.urls.items():
            if re.match(pattern, spelling):
                yield maker_url, spelling


def _is_another_model(listed_name: str, model: str) -> bool:
    """Many entries match by the start of a name, so that `claude-opus-4-1` also answers for `claude-opus-4-10`."""
    listed, wanted = names.version_of(listed_name), names.version_of(model)
    is_older = listed is not None and wanted is not None and listed < wanted
    return is_older or names.is_smaller(model, listed_name)


def _of_predecessor(url: str, model: str) -> Listing | None:
    for earlier in names.earlier_names(model):
        listing = _listed(url, earlier, is_guess=True)
        if listing is None or names.is_smaller(earlier, listing.entry.listed_name):
            continue
        if names.version_of(listing.entry.listed_name) == names.version_of(earlier):
            return Listing(url, model, listing.entry, listing.window_tokens, earlier)
    return None


def listed_sheet(listing: Listing, time_s: float | None, context: dict[str, str]) -> Sheet | None:
    """`context` is what the reply says of its tier."""
    minute = None if time_s is None else int(time_s // 60)
    return _sheet(listing, minute, tuple((key, value) for key, value in context.items() if value))


@lru_cache(MAX_REMEMBERED)
def _sheet(listing: Listing, minute: int | None, stated: tuple[tuple[str, str], ...]) -> Sheet | None:
    context = dict(stated)
    adjustments = [each for each in supplement().adjustments if _applies(each, listing, context)]
    moment = UNDATED if minute is None else datetime.fromtimestamp(minute * 60, UTC)
    for adjustment in adjustments:
        if adjustment.frozen_on:
            moment = min(moment, datetime.combine(adjustment.frozen_on, time(), UTC))
    listed = listing.entry.sheet(moment, context)
    if listed is None:
        return None
    sheet = listed
    for adjustment in adjustments:
        ordinary = {key: value for key, value in context.items() if key not in adjustment.when}
        is_in_list = bool(adjustment.when) and listing.entry.sheet(moment, ordinary) != listed
        if not is_in_list:
            sheet = scaled(sheet, adjustment.factor, adjustment.spares_reads)
    return sheet


def _applies(adjustment: Adjustment, listing: Listing, context: dict[str, str]) -> bool:
    return bool(
        adjustment.when.items() <= context.items()
        and re.search(adjustment.url, listing.url)
        and re.search(adjustment.model, listing.model)
        and re.search(adjustment.listed_by, listing.entry.url)
    )
