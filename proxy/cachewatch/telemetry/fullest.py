"""One Call from all the accounts of it: the best prompt, the best figures, and whatever only one of them knows."""

from collections.abc import Iterable
from dataclasses import replace

from cachewatch.apis.call import Call
from cachewatch.telemetry.account import Account, Content, Labels
from cachewatch.telemetry.groups import is_parent
from cachewatch.telemetry.providers import host_of, is_claude
from cachewatch.vocabulary import OMISSIONS, TELEMETRY_SOURCE, Omission, hides_reads

_USAGE_ALONE = "usage"
_NO_READS = "/no-reads"


def best_first(accounts: list[Account]) -> list[Account]:
    """By how far their figures can be trusted. The order does not depend on that of their arrival."""

    def rank(account: Account) -> tuple[object, ...]:
        usage, origin = account.reply.usage, account.origin
        if usage is None or _is_sum(account, accounts):
            return False, usage is not None, account.authority, origin.emitter, not origin.is_event
        tells_of_cache = bool(usage.cache_read or usage.cache_write), usage.reports_cache
        is_innermost = not origin.is_event and not any(is_parent(account, of=other) for other in accounts)
        has_lifetimes = usage.cache_write_long is not None
        fullness = tells_of_cache, -len(account.omitted)
        # Some emitters count part of a stream's output twice.
        return True, account.authority, fullness, is_innermost, has_lifetimes, -usage.output, origin.emitter

    return sorted(accounts, key=rank, reverse=True)


def _is_sum(account: Account, accounts: list[Account]) -> bool:
    """A span with no id, and with more input than its child even if that leaves cached tokens out."""
    usage = account.reply.usage
    if usage is None or account.ids:
        return False
    uncached = usage.input_total - usage.cache_read - usage.cache_write
    children = (other.reply.usage for other in accounts if is_parent(account, of=other))
    return any(it and it.input_total < usage.input_total and it.input_total != uncached for it in children)


def outermost(accounts: list[Account]) -> Account:
    """The one nearest to the app, which began first."""

    def rank(account: Account) -> tuple[object, ...]:
        origin = account.origin
        is_child = any(is_parent(other, of=account) for other in accounts)
        return origin.start is None, is_child, origin.start or 0, origin.emitter

    return min(accounts, key=rank)


def call_of(accounts: list[Account], labels: Labels) -> Call:
    """`accounts` has the best first."""
    best, outer = accounts[0], outermost(accounts).origin
    timed = next((account.origin for account in accounts if account.origin.start), best.origin)
    model = _first(account.model for account in accounts) or best.reply.model
    provider = _first(account.provider for account in accounts)
    content = _best_content(accounts)
    likely_api = best.api or ("anthropic" if is_claude(model, provider) else "openai-chat")
    omitted = _omitted(accounts)
    reply = replace(
        best.reply,
        id=_provider_id(accounts),
        model=_first(account.reply.model for account in accounts),
        called=max((account.reply.called for account in accounts), key=len),
        output=next(filter(None, (account.reply.output for account in accounts)), None),
    )
    return Call(
        via="telemetry",
        api=content.api if content else likely_api,
        host=_first(account.address for account in accounts) or host_of(provider),
        model=model,
        reply=reply,
        request=content.request if content else b"",
        unrecorded=content.unrecorded if content else frozenset(),
        settings=best.settings,
        key=best.key,
        identity=replace(best.identity, session=labels.session, client=_first(it.identity.client for it in accounts)),
        time=timed.start or timed.end,
        first_byte_s=next((it.first_byte_s for it in accounts if it.first_byte_s is not None), None),
        duration_s=max(timed.end - timed.start, 0) if timed.start and timed.end else None,
        app=outer.app,
        tags=labels.tags,
        trace_id=outer.trace_id or None,
        user=labels.user or None,
        source=_source(outer.app, content.layout if content else _USAGE_ALONE, omitted),
        omitted=omitted,
    )


def _omitted(accounts: list[Account]) -> tuple[Omission, ...]:
    """The figures are the best account's. If that is silent on the cache, it makes up for none of the others."""
    best = accounts[0]
    usage = best.reply.usage
    of_any = {omission for account in accounts for omission in account.omitted}
    omitted = of_any - {"usage"} if usage else of_any
    if usage and usage.reports_cache:
        # No figure of the last call makes up for the calls before it.
        omitted = {*best.omitted, *of_any & {"earlier_calls"}}
    return tuple(omission for omission in OMISSIONS if omission in omitted)


def without_content(call: Call, thread: str) -> Call:
    identity, reply = replace(call.identity, thread=thread), replace(call.reply, output=None)
    source = _source(call.app, _USAGE_ALONE, call.omitted)
    return replace(call, request=b"", reply=reply, identity=identity, source=source)


def _source(app: str, layout: str, omitted: tuple[Omission, ...]) -> str:
    """Sources share no state. That one app's emitter reports cached tokens says nothing of another's.

    Nor does it say anything of the same app's calls for which they are known to be left out.
    """
    return f"{TELEMETRY_SOURCE}{app}/{layout}{_NO_READS if hides_reads(omitted) else ''}"


def _first(texts: Iterable[str]) -> str:
    return next(filter(None, texts), "")


def _provider_id(accounts: list[Account]) -> str:
    """A gateway's client takes the gateway's id for the provider's."""
    of_gateways = [account.gateway_id for account in accounts]
    return _first(it.reply.id for it in accounts if it.reply.id not in of_gateways) or _first(of_gateways)


def _best_content(accounts: list[Account]) -> Content | None:
    # Among equals the emitter's name decides, so that every round of a conversation gets the same one.
    by_name = sorted(accounts, key=lambda account: (account.origin.emitter, account.origin.is_event))
    contents = [account.content for account in by_name if account.content and not _is_sum(account, accounts)]
    return max(contents, key=lambda content: (content.is_verbatim, -len(content.unrecorded)), default=None)
