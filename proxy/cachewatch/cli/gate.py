"""The CI gate: thresholds over a Tally, and the options that set them."""

import functools
import math
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from cachewatch.cli.messages import say
from cachewatch.text import dollars, plural
from cachewatch.vocabulary import CAUSES, KINDS

if TYPE_CHECKING:
    from cachewatch.summary.gated import Gated
    from cachewatch.summary.tally import Tally

ANY = "any"


@dataclass(frozen=True)
class Gate:
    min_cache_share: float | None = None
    max_lost_usd: float | None = None
    fail_on: tuple[str, ...] = ()

    @property
    def is_set(self) -> bool:
        return self != Gate()

    def failures(
        self, tally: "Tally", accepted: Container[str] | None = None, excused: Container[str] = ()
    ) -> list[str]:
        """One reason for each threshold that is broken or cannot be judged.

        `accepted` findings count for nothing. By default they are those that the audits mark so.
        `excused` findings only do not match `fail_on`.
        """
        from cachewatch.summary.gated import Gated

        if not self.is_set:
            return []
        if not tally.audited:
            return ["no request was audited, so the thresholds cannot be judged"]
        judged = {basis: ledger for basis, ledger in tally.ledgers.items() if ledger.cache_share is not None}
        if not judged:
            return ["no reply reported its cache use, so the thresholds cannot be judged"]
        return [
            failure + ("" if basis == "billed" else f" ({basis})")
            for basis, ledger in judged.items()
            for failure in self._judge(Gated.of(ledger, accepted, excused))
        ]

    def _judge(self, figures: "Gated") -> Iterator[str]:
        share, lost = figures.cache_share, figures.lost
        if self.min_cache_share is not None and share < self.min_cache_share:
            # Rounded down, so that the message never shows a share that would have passed.
            shown = math.floor(share * 1000) / 10
            yield f"{shown:g}% of input was read from cache, below --min-cache-share {self.min_cache_share * 100:g}%"
        if self.max_lost_usd is not None:
            if round(lost.usd, 8) > self.max_lost_usd:
                yield f"{dollars(lost.usd)} was lost to cache misses, above --max-lost-usd {self.max_lost_usd:g}"
            elif lost.unpriced:
                yield (
                    f"--max-lost-usd cannot be judged: no price is known for {plural(lost.unpriced, 'miss')}; "
                    "set the model's price under `models` in the configuration"
                )
        for (nature, cause, kind), requests in figures.causes.items():
            if nature == "note" and ("loss", cause, kind) in figures.causes:
                continue
            named = next((word for word in self.fail_on if word in (cause, kind)), None)
            # A note loses nothing, so only its own name trips the gate.
            if nature != "deliberate" and (named or (nature == "loss" and ANY in self.fail_on)):
                label = f"{cause} ({kind})" if kind else cause
                yield f"{label} in {plural(requests, 'request')}, with --fail-on {named or ANY}"


def exit_if_failed(failures: list[str]) -> None:
    for failure in failures:
        say(f"gate failed: {failure}")
    if failures:
        raise SystemExit(1)


def _share(_context: click.Context, _option: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    try:
        share = float(value.removesuffix("%")) / (100 if value.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise click.BadParameter(f"{value!r} is not a share; write 0.8 or 80%")
    return share


def _dollars(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise click.BadParameter(f"{value} is not an amount of dollars; write 0.5, for example")
    return value


def gate_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the three options, and hands them to the command as one `gate` argument."""

    @click.option(
        "--min-cache-share", metavar="SHARE", callback=_share, help="Fail if less input is read from cache: 0.8 or 80%."
    )
    @click.option(
        "--max-lost-usd", metavar="USD", type=float, callback=_dollars, help="Fail if cache misses lose more dollars."
    )
    @click.option(
        "--fail-on",
        metavar="CAUSE",
        type=click.Choice([ANY, *CAUSES, *KINDS]),
        multiple=True,
        help="Fail on a finding of this cause or kind, or on `any`. Repeatable.",
    )
    @functools.wraps(command)
    def with_gate(
        *args: Any, min_cache_share: float | None, max_lost_usd: float | None, fail_on: tuple[str, ...], **kwargs: Any
    ) -> Any:
        return command(*args, gate=Gate(min_cache_share, max_lost_usd, fail_on), **kwargs)

    return with_gate
