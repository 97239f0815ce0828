"""A fix, and what takes its place if it would lose money.

One request cannot show whether a fix pays. So its fix ends by offering the second choice, where this user has one.
A finding knows more of the traffic, and keeps only the choice that pays.
"""

from typing import NamedTuple


class Fix(NamedTuple):
    text: str
    remedy: str | None
    """The what-if remedy that prices it."""


class _SecondChoice(NamedTuple):
    offer: str
    fix: Fix


NOTHING_PAYS = "None pays on this traffic: preventing these misses would cost more than they do."
ONLY_TOGETHER = "This pays only once the prefix is both stable and marked, so fix both findings."

_SECOND_CHOICES = {
    "longer_lifetime": _SecondChoice(
        "If such pauses are rare, resend the prompt just before it expires instead.",
        Fix("In a pause, resend the last prompt just before it expires. That keeps it warm.", "keep_warm"),
    ),
    "trim_in_steps": _SecondChoice(
        "Or keep the whole history, for as long as it fits.",
        Fix("Keep the whole history for as long as it fits: reading it costs less than trimming it.", "keep_history"),
    ),
}


def with_second_choice(fix: Fix) -> Fix:
    second = _SECOND_CHOICES.get(fix.remedy or "")
    return Fix(f"{fix.text} {second.offer}", fix.remedy) if second else fix


def second_choice(fix: Fix) -> Fix | None:
    """Only one that the fix offered: no other is known to be open to this user."""
    second = _SECOND_CHOICES.get(fix.remedy or "")
    return second.fix if second and fix.text.endswith(second.offer) else None


def first_choice(fix: Fix) -> Fix:
    """Without the offer of a second."""
    second = _SECOND_CHOICES.get(fix.remedy or "")
    return Fix(fix.text.removesuffix(second.offer).rstrip(), fix.remedy) if second else fix
