"""Log events as lines for people: a sentence for the frequent ones, `key=value` for the rest."""

import time
from collections.abc import Callable

import click
from structlog.typing import EventDict

from cachewatch import text

_COLOURS = {"info": "green", "warning": "yellow", "error": "red"}


class ConsoleLines:
    def __init__(self, colours: bool) -> None:
        self._colours = colours

    def __call__(self, _logger: object, level: str, event: EventDict) -> str:
        name = event.pop("event")
        head = f"{level:<7} {name}"
        if self._colours:
            head = click.style(head, fg=_COLOURS.get(level), bold=level != "info")
        return f"{time.strftime('%H:%M:%S')} {head}  {_WORDINGS.get(name, _pairs)(event)}".rstrip()


def _pairs(event: EventDict) -> str:
    return " ".join(
        f'{key}="{value}"' if isinstance(value, str) and " " in value else f"{key}={value}"
        for key, value in event.items()
        if value is not None
    )


def _who(event: EventDict) -> str:
    return f"{event['app']} {event['model'] or 'unknown model'} {event['conversation']}"


def _culprit(culprit: EventDict) -> str:
    words = culprit["cause"] + (f" ({culprit['kind']})" if culprit["kind"] else "")
    for key, lead in (("path", " at "), ("line", " line "), ("column", " column ")):
        if culprit[key]:
            words += f"{lead}{culprit[key]}"
    return str(words)


def _request(event: EventDict) -> str:
    tokens = event["input_tokens"]
    parts = [f"{_who(event)} round {event['round']}: {event['verdict']}"]
    if event["estimated"]:
        parts.append(f"about {tokens:,} in (no usage reported)")
    else:
        parts.append(f"{tokens:,} in ({event['cache_read'] / max(tokens, 1):.0%} from cache)")
        parts += [f"{event['output_tokens']:,} out", text.dollars(event["cost_usd"])]
    if event.get("assumed_from"):
        parts[-1] += f" (model assumed to be like {event['assumed_from']})"
    if event.get("omitted"):
        parts[-1] += f" (telemetry leaves out {' and '.join(event['omitted']).replace('_', ' ')})"
    if event["duration_s"] is not None:
        parts.append(f"{event['duration_s']:.2f} s")
    if event["outcome"] != "complete":
        parts.append(event["outcome"])
    line = ", ".join(parts)
    if event["lost_tokens"] and event.get("cause"):
        line += f"; {_loss(event)} to {_culprit(event)}"
    return line


def _loss(event: EventDict) -> str:
    price = "" if event["lost_usd"] is None else f" ({text.dollars(event['lost_usd'])})"
    return f"lost {text.plural(event['lost_tokens'], 'token')}{price}"


def _zero_reads(event: EventDict) -> str:
    culprits = " ".join(f"Cause: {_culprit(culprit)}. Fix: {culprit['fix']}" for culprit in event["causes"])
    run = text.plural(event["requests"], "request")
    return f"{_who(event)}: no cache reads for {run} in a row, {_loss(event)} so far. {culprits}"


def _unpriced(event: EventDict) -> str:
    return f"{event['model']} has no known price; {event['fix']}"


def _fixed(event: EventDict) -> str:
    return f"{event['app']} {event['finding']}: {event['title']}. {event['detail']}"


def _reopened(event: EventDict) -> str:
    place = f" at {event['place']}" if event["place"] else ""
    return f"{event['app']} {event['finding']}: {event['title']}{place}. It had been fixed. Fix: {event['fix']}"


_WORDINGS: dict[str, Callable[[EventDict], str]] = {
    "request": _request,
    "cache_read_zero": _zero_reads,
    "model_unpriced": _unpriced,
    "finding_fixed": _fixed,
    "finding_reopened": _reopened,
}
