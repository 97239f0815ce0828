"""Which of the things that an emitter of telemetry leaves out can make a call's cost wrong."""

from cachewatch.apis.call import Call
from cachewatch.cache.rules import Destination, Rulebook
from cachewatch.config import Config
from cachewatch.prices.pricer import Pricer
from cachewatch.vocabulary import Omission


def billed_omissions(call: Call, rulebook: Rulebook, config: Config) -> tuple[Omission, ...]:
    return tuple(omission for omission in call.omitted if _may_be_billed(omission, call, rulebook, config))


def _may_be_billed(omission: Omission, call: Call, rulebook: Rulebook, config: Config) -> bool:
    """An omission is harmless if the prompt cannot have been cached, or if those tokens cost what others do."""
    usage, model = call.reply.usage, call.reply.model or call.model
    if usage is None or omission not in ("cached_input", "cache_reads", "cache_writes"):
        return True
    rules = rulebook.rules(Destination(model, call.model, call.host, api=call.api))
    if rules.caching == "none":
        return False
    if omission == "cached_input":
        return True  # The size of the prompt is not known.
    if usage.input_total < rules.min_tokens:
        return False
    names = model, call.model
    pricer = Pricer(config.models, call.origin, names, call.time, call.reply.price_context, rules.long_write_factor)
    rates = pricer.cost(usage, usage.input_total, 0)[0].rates
    if omission == "cache_reads":
        return rates is None or rates.read != rates.input
    return rules.caching != "implicit" if rates is None else rates.write != rates.input
