"""Remedies for entries that have expired, or are not yet written."""

import dataclasses
from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from cachewatch.cache.lifetimes import has_longer_lifetime, with_longer_lifetime
from cachewatch.cache.rules import Rules
from cachewatch.diagnosis.client_advice import can_choose_lifetime, program_of
from cachewatch.whatif.replay import Situation
from cachewatch.whatif.steps import Step

PING_AT_SHARE = 0.9
"""Of the lifetime, so that a slow ping is still in time."""
MAX_PINGS = 1000
"""In one pause, whatever the lifetime and the settings."""


def longer_lifetime(situation: Situation) -> list[Step] | None:
    if not any(map(_can_lengthen, situation.steps)):
        return None
    steps: list[Step] = []
    for rules, alike in groupby(situation.steps, key=lambda step: step.rules):
        longer = dataclasses.replace(rules, lifetime_s=rules.long_lifetime_s)
        steps += [_lengthened(step, longer) if _can_lengthen(step) else step for step in alike]
    return steps


def _can_lengthen(step: Step) -> bool:
    return has_longer_lifetime(step.rules, step.rules.lifetime_s) and can_choose_lifetime(step.audit.client)


def _lengthened(step: Step, rules: Rules) -> Step:
    loans = [replace(loan, lifetime_s=step.rules.long_lifetime_s) for loan in step.loans]
    return replace(step, rules=rules, breakpoints=with_longer_lifetime(step.breakpoints, rules), loans=loans)


def keep_warm(situation: Situation) -> list[Step] | None:
    """In each pause the last prompt is sent again, with no output. After the last round, nothing is."""
    steps = situation.steps
    if not any(cause == "expired" for step in steps for cause, _ in step.faults):
        return None
    if program_of(steps[0].audit.client):
        return None  # Its user cannot make it resend a prompt.
    with_pings: list[Step] = []
    for previous, step in zip([_lent_prefix(steps[0]), *steps], steps, strict=False):
        if previous:
            with_pings += _pings(previous, step.time, situation.settings.ping_for_s)
        with_pings.append(step)
    return with_pings


def _lent_prefix(first: Step) -> Step | None:
    """What another conversation left in the cache, as the request to repeat before this one begins."""
    loan = max(first.loans, key=lambda loan: loan.pieces, default=None)
    if loan is None or loan.used_at is None:
        return None
    prefix = replace(first, pieces=first.pieces[: loan.pieces], breakpoints=(), time=loan.used_at, loans=[loan])
    return replace(prefix, head_end=min(first.head_end, loan.pieces)).marked_at(loan.pieces)


def _pings(step: Step, until: float | None, for_s: float) -> Iterator[Step]:
    if step.time is None or until is None or not step.lifetime_s or until - step.time <= step.lifetime_s:
        return
    interval_s = step.lifetime_s * PING_AT_SHARE
    # A pause cannot be known to be too long beforehand, so pings go on until the limit, in vain.
    pings = int(min(until - step.time, for_s) / interval_s)
    for number in range(1, min(pings, MAX_PINGS) + 1):
        yield replace(step, time=step.time + number * interval_s)


def stagger(situation: Situation) -> list[Step] | None:
    if not any(step.needs("stagger") for step in situation.steps):
        return None
    return [
        replace(step, first_byte_s=None, loans=[replace(loan, readable_at=None) for loan in step.loans])
        for step in situation.steps
    ]
