"""What one request cost, by the user's prices, or else what the reply states, or else the listed prices."""

from msgspec.structs import astuple, replace

from cachewatch.apis.reply import Usage
from cachewatch.cache.bill import Bill
from cachewatch.cache.rules import settings_for
from cachewatch.config import Model
from cachewatch.conversations.round import Round
from cachewatch.prices.catalogue import find_listing, listed_sheet
from cachewatch.prices.names import in_profile_of
from cachewatch.prices.sheets import Tariff, configured_sheet, tariff_of
from cachewatch.records import Rates, Record


class Charged(Record, frozen=True):
    bill: Bill
    """Of the prompt."""
    cost_usd: float | None
    """Of the whole request."""
    window_tokens: int | None
    assumed_from: str | None = None


class Pricer(Record, frozen=True):
    models: dict[str, Model]
    origin: str
    names: tuple[str, str]
    """Of the model: the one that answered, and the one that was asked for."""
    time: float | None
    context: dict[str, str]
    long_write_factor: float

    @classmethod
    def of(cls, models: dict[str, Model], origin: str, new: Round) -> "Pricer":
        names = (new.model, new.requested_model)
        if new.reply.is_fallback:
            # The name that was asked for is no alias of the model that answered, so its price must not apply.
            names = (new.model, in_profile_of(new.requested_model, new.model))
        return cls(models, origin, names, new.time, new.reply.price_context, new.rules.long_write_factor)

    def charge(self, usage: Usage, new: Round, request_headers: dict[str, str]) -> Charged:
        prompt_tokens = new.layout.prompt_tokens if usage.summed else usage.input_total
        bill, cost_usd = self.cost(usage, prompt_tokens, _written_long(usage, new))
        return Charged(
            bill, cost_usd, self.context_window(request_headers.get("anthropic-beta", "")), self.assumed_from
        )

    @property
    def assumed_from(self) -> str | None:
        """The predecessor whose price stands in for this model's. A configured price is no assumption."""
        listing = find_listing(self.origin, *self.names)
        if listing is None or listing.assumed_from is None or settings_for(self.models, *self.names).price:
            return None
        return listing.assumed_from

    def context_window(self, betas: str = "") -> int | None:
        if configured := settings_for(self.models, *self.names).context_window:
            return configured
        if "context-1m" in betas:
            return 1_000_000
        # The entry of a dated model can lack the window that its alias has.
        for names in (self.names, (self.names[1], "")):
            listing = find_listing(self.origin, *names)
            if listing and listing.window_tokens:
                return listing.window_tokens
        return None

    def cost(self, usage: Usage, prompt_tokens: int, written_long: int) -> tuple[Bill, float | None]:
        """A tier follows `prompt_tokens`, the size of one pass, not the sum over a server-side loop."""
        tariff = self._tariff(self.names, usage.context_tokens or prompt_tokens)
        bill = Bill.of(usage, written_long, tariff.rates if tariff else None)
        listed_usd = self._total_usd(usage, written_long, tariff) if tariff else None
        if usage.charged_usd is None or settings_for(self.models, *self.names).price:
            return bill, listed_usd
        return _as_charged(bill, usage, listed_usd), round(usage.charged_usd, 10)

    def _total_usd(self, usage: Usage, written_long: int, tariff: Tariff) -> float | None:
        total = _cost_usd(usage, written_long, tariff)
        for model, extra in usage.unlisted:
            names = (in_profile_of(self.names[1], model), "") if model else self.names
            extra_tariff = self._tariff(names, extra.input_total)
            if extra_tariff is None:
                return None
            total += _cost_usd(extra, extra.cache_write_long or 0, extra_tariff)
        return round(total, 10)

    def _tariff(self, names: tuple[str, str], prompt_tokens: int) -> Tariff | None:
        sheet = None
        if price := settings_for(self.models, *filter(None, names)).price:
            sheet = configured_sheet(price)
        elif listing := find_listing(self.origin, *names):
            sheet = listed_sheet(listing, self.time, self.context)
        return tariff_of(sheet, prompt_tokens, self.long_write_factor) if sheet else None


def _written_long(usage: Usage, new: Round) -> int:
    """Where the reply does not split its writes by lifetime, the request's breakpoints do."""
    if usage.cache_write_long is not None:
        return usage.cache_write_long
    longer = [end for end, lifetime_s in new.breakpoints if lifetime_s >= (new.rules.long_lifetime_s or float("inf"))]
    if longer and longer[-1] == new.breakpoints[-1][0]:
        return usage.cache_write
    return min(usage.cache_write, max(0, new.layout.edges[longer[-1]] - usage.cache_read)) if longer else 0


def _as_charged(bill: Bill, usage: Usage, listed_usd: float | None) -> Bill:
    """Keeps the listed ratios among the rates, and makes the prompt cost what was charged for it."""
    if bill.rates is None or usage.charged_usd is None:
        return bill
    factor = 1.0
    if usage.charged_prompt_usd and bill.total_usd:
        factor = usage.charged_prompt_usd / bill.total_usd
    elif listed_usd:
        factor = usage.charged_usd / listed_usd
        if usage.summed:
            # What exceeds the list may be the fees of the provider's tools, which no token is to blame for.
            factor = min(factor, 1.0)
    return replace(bill, rates=Rates(*(rate * factor for rate in astuple(bill.rates))))


def _cost_usd(usage: Usage, written_long: int, tariff: Tariff) -> float:
    """One model's passes, output and per-use fees included."""
    prompt = Bill.of(usage, written_long, tariff.rates).usd(0, usage.input_total)
    fees = sum(count * tariff.per_unit.get(unit, 0.0) for unit, count in usage.units.items())
    return prompt + usage.output * tariff.rates.output + fees + tariff.per_request
