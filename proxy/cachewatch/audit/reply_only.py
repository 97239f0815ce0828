"""What a request cost, from its reply alone. The spend then holds even where the prompt could not be audited."""

from msgspec.structs import replace

from cachewatch.apis.registry import model_in
from cachewatch.apis.reply import Reply
from cachewatch.audit.reading import Address, StillRunning, address_of, check_answered, events_of, reply_of
from cachewatch.cache.rules import Destination, Rulebook
from cachewatch.config import Config
from cachewatch.exchange import Exchange
from cachewatch.prices.pricer import Pricer
from cachewatch.records import Audit, SectionTokens, TokenUsage


def with_usage(audit: Audit, exchange: Exchange, rulebook: Rulebook, config: Config) -> Audit:
    api, host, path, origin = address_of(exchange)
    check_answered(exchange)
    events = events_of(exchange, config.limits.body_bytes)
    reply = reply_of(api, events, exchange)
    if reply.progress == "running" and reply.id and reply.usage is None and not events.is_stream:
        raise StillRunning(reply.id)
    return with_reply(audit, Address(api, host, path, origin), reply, rulebook, config)


def with_reply(audit: Audit, address: Address, reply: Reply, rulebook: Rulebook, config: Config) -> Audit:
    api, host, path, origin = address
    usage, model = reply.usage, reply.model or model_in(path)
    if usage is None:
        return audit
    rules = rulebook.rules(Destination(model, model, host, path, api.name, reply.served_by, False))
    names = model, model_in(path) or model
    pricer = Pricer(config.models, origin, names, audit.time, reply.price_context, rules.long_write_factor)
    bill, cost_usd = pricer.cost(usage, usage.input_total, usage.cache_write_long or 0)
    input_usd = bill.known(bill.total_usd)
    states = (bill.read_end, bill.written_end - bill.read_end, bill.total - bill.written_end)
    return replace(
        audit,
        api=api.name,
        model=model or None,
        upstream=host,
        usage=TokenUsage(usage.input_total, usage.cache_read, usage.cache_write, usage.output),
        sections={"unseen": SectionTokens(*states, input_usd)},
        input_usd=input_usd,
        cost_usd=cost_usd,
        reply_id=reply.id or None,
        assumed_from=pricer.assumed_from,
    )
