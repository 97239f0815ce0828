"""The usage of an Anthropic reply, which may cover several passes and several models.

When a model declines and the server falls back to another, each attempt is billed at its own model's prices. The
totals are those of the model that answered. Source: platform.claude.com/docs/en/build-with-claude/refusals-and-fallback
(both pricing pages), checked 2026-12-25.
"""

from dataclasses import replace
from itertools import groupby

from cachewatch.apis.charges import with_stated_cost
from cachewatch.apis.jsonish import Object, as_list, as_object, count, dig
from cachewatch.apis.reply import Usage
from cachewatch.text import name

_UNLISTED_PASSES = ("compaction", "advisor_message")
_BILLED_WITHOUT_OUTPUT = ("bio", "frontier_llm", "reasoning_extraction")
"""A refusal of any other category is free if it comes before any output."""


def fallback_model(usage: Object, handovers: list[Object]) -> str:
    """The model that answered in place of the one that was asked. `handovers` are the reply's `fallback` blocks."""
    for iteration in reversed(as_list(usage.get("iterations"))):
        if dig(iteration, "type") == "fallback_message":
            return name(iteration.get("model"))
    return name(dig(handovers[-1], "to", "model")) if handovers else ""


def _declining_model(handovers: list[Object]) -> str:
    """The first model that ran and declined, if any did."""
    return name(dig(handovers[0], "from", "model")) if handovers else ""


def read_usage(usage: Object, ran_server_tools: bool, handovers: list[Object]) -> Usage:
    iterations = [as_object(iteration) for iteration in as_list(usage.get("iterations"))]
    passes = [iteration for iteration in iterations if iteration.get("type") not in _UNLISTED_PASSES]
    unlisted = [iteration for iteration in iterations if iteration.get("type") in _UNLISTED_PASSES]
    totals = _one_pass(usage)
    if passes and (answering := fallback_model(usage, handovers)):
        # Only the last pass must name its model.
        passes = [each | {"model": each.get("model") or _declining_model(handovers) or answering} for each in passes]
        *declined, passes = [list(attempt) for _, attempt in groupby(passes, lambda each: each.get("model"))]
        unlisted += _billed(declined, handovers)
        # A stream opens with the counts of the model that declined, and need not replace them all.
        totals = _sum([_one_pass(each) for each in passes])
    if unlisted and not totals.input_total:
        # A request that only compacts has no other pass, so this one read the prompt.
        totals = _one_pass(unlisted.pop(0))
    compactions = [input_total(each) for each in unlisted if each.get("type") == "compaction"]
    server_calls = as_object(usage.get("server_tool_use"))
    totals = replace(
        totals,
        summed=ran_server_tools or len(passes) > 1 or any(count(server_calls, key) for key in server_calls),
        context_tokens=input_total(passes[-1]) if passes else None,
        compacted_from=compactions[0] if compactions else 0,
        unlisted=tuple((name(iteration.get("model")), _one_pass(iteration)) for iteration in unlisted),
        units={"web_searches": count(server_calls, "web_search_requests")},
    )
    return with_stated_cost(totals, usage)


def unless_refused_for_free(usage: Usage, stop: Object) -> Usage:
    """A refusal reports its tokens whether or not they are billed. `stop` has the reply's stop reason and details."""
    details = as_object(stop.get("stop_details"))
    is_refusal = stop.get("stop_reason") == "refusal" and bool(details)
    if not is_refusal or usage.output or details.get("category") in _BILLED_WITHOUT_OUTPUT:
        return usage
    # Other passes and a gateway's own bill still hold.
    if usage.unlisted or usage.charged_usd is not None:
        return usage
    return replace(usage, charged_usd=0.0)


def _billed(declined: list[list[Object]], handovers: list[Object]) -> list[Object]:
    """Each attempt that was declined is followed by one handover, which gives the reason."""
    billed = []
    for number, attempt in enumerate(declined):
        category = dig(handovers[number], "trigger", "category") if number < len(handovers) else None
        if category in _BILLED_WITHOUT_OUTPUT or any(count(each, "output_tokens") for each in attempt):
            billed += attempt
    return billed


def _sum(passes: list[Usage]) -> Usage:
    written_long = [each.cache_write_long for each in passes if each.cache_write_long is not None]
    return replace(
        passes[-1],
        input_total=sum(each.input_total for each in passes),
        cache_read=sum(each.cache_read for each in passes),
        cache_write=sum(each.cache_write for each in passes),
        output=sum(each.output for each in passes),
        cache_write_long=sum(written_long) if written_long else None,
    )


def input_total(usage: Object) -> int:
    """Cached tokens are counted apart from the input."""
    cached = count(usage, "cache_read_input_tokens") + count(usage, "cache_creation_input_tokens")
    return count(usage, "input_tokens") + cached


def _one_pass(usage: Object) -> Usage:
    read, write = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    split = usage.get("cache_creation")
    return Usage(
        input_total(usage),
        read,
        write,
        count(usage, "output_tokens"),
        cache_write_long=count(split, "ephemeral_1h_input_tokens") if split else None,
        reports_cache="cache_read_input_tokens" in usage,
        cache_was_added=True,
    )
