"""What one request cost, under the user's overrides or else the listed prices."""

from dataclasses import dataclass, replace

from msgspec.structs import astuple

from cachewatch.apis.reply import Usage
from cachewatch.cache.bill import Bill
from cachewatch.cache.rules import settings_for
from cachewatch.config import Model
from cachewatch.conversations.round import Round
from cachewatch.prices import catalogue
from cachewatch.prices.catalogue import Tariff
from cachewatch.records import Rates


@dataclass(frozen=True, slots=True)
class Charged:
    bill: Bill
    """Of the prompt."""
    cost_usd: float | None
    """Of the whole request."""
    window_tokens: int | None


@dataclass(frozen=True, slots=True)
class Pricer:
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
        return cls(models, origin, names, new.time, new.reply.price_context, new.rules.long_write_factor)

    def charge(self, usage: Usage, new: Round, request_headers: dict[str, str]) -> Charged:
        prompt_tokens = new.layout.prompt_tokens if usage.summed else usage.input_total
        bill, cost_usd = self.cost(usage, prompt_tokens, _written_long(usage, new))
        return Charged(bill, cost_usd, self._context_window(request_headers.get("anthropic-beta", "")))

    def _context_window(self, betas: str) -> int | None:
        listed = next(filter(None, (catalogue.context_window(self.origin, name) for name in self.names)), None)
        configured = settings_for(self.models, *self.names).context_window
        return configured or (1_000_000 if "context-1m" in betas else listed)

    def cost(self, usage: Usage, prompt_tokens: int, written_long: int) -> tuple[Bill, float | None]:
        """A tier follows `prompt_tokens`, the size of one pass, not the sum over a server-side loop."""
        tariff = self._tariff(self.names, usage.context_tokens or prompt_tokens)
        bill = Bill.of(usage, written_long, tariff.rates if tariff else None)
        if tariff is None:
            return bill, None
        if usage.charged_usd and not settings_for(self.models, *self.names).price:
            return _scaled(bill, tariff.rates, usage.charged_prompt_usd), usage.charged_usd
        total = _cost_usd(usage, written_long, tariff)
        for model, extra in usage.unlisted:
            extra_tariff = self._tariff((model,) if model else self.names, extra.input_total)
            if extra_tariff is None:
                return bill, None
            total += _cost_usd(extra, extra.cache_write_long or 0, extra_tariff)
        return bill, round(total, 10)

    def _tariff(self, names: tuple[str, ...], prompt_tokens: int) -> Tariff | None:
        factor = self.long_write_factor
        if price := settings_for(self.models, *names).price:
            return catalogue.configured_tariff(price, prompt_tokens, factor)
        known = (
            catalogue.listed_tariff(self.origin, name, self.time, self.context, prompt_tokens, factor) for name in names
        )
        return next(filter(None, known), None)


def _written_long(usage: Usage, new: Round) -> int:
    """Where the reply does not split its writes by lifetime, the request's breakpoints do."""
    if usage.cache_write_long is not None:
        return usage.cache_write_long
    longer = [end for end, lifetime_s in new.breakpoints if lifetime_s >= (new.rules.long_lifetime_s or float("inf"))]
    if longer and longer[-1] == new.breakpoints[-1][0]:
        return usage.cache_write
    return min(usage.cache_write, max(0, new.layout.edges[longer[-1]] - usage.cache_read)) if longer else 0


def _scaled(bill: Bill, rates: Rates, charged_usd: float | None) -> Bill:
    """Keeps the listed ratio of read to write, and makes the prompt cost what was charged for it."""
    listed_usd = bill.usd(0, bill.total)
    factor = charged_usd / listed_usd if charged_usd and listed_usd else 1.0
    return replace(bill, rates=Rates(*(rate * factor for rate in astuple(rates))))


def _cost_usd(usage: Usage, written_long: int, tariff: Tariff) -> float:
    """One model's passes, output and per-use fees included."""
    prompt = Bill.of(usage, written_long, tariff.rates).usd(0, usage.input_total)
    fees = sum(count * tariff.per_unit.get(unit, 0.0) for unit, count in usage.units.items())
    return prompt + usage.output * tariff.rates.output + fees + tariff.per_request
