"""When reads have stayed zero for long enough to warn, once per culprit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from cachewatch.conversations.keys import key_of
from cachewatch.lru import Lru
from cachewatch.records import CacheReport, Record, ZeroReadWarning

MAX_REMEMBERED = 1000


class Streak(Record, frozen=True):
    """Cacheable requests in a row that read nothing. It passes from each request to the next that shares its prefix."""

    requests: int = 0
    lost_tokens: int = 0
    lost_usd: float | None = None
    warned_of: tuple[str, str] | None = None


class Fleet(Protocol):
    """Where replicas note what they have warned of."""

    def is_first_to_warn(self, key: int) -> bool | None:
        """None where it cannot tell."""

    def withdraw_warning(self, key: int) -> None: ...


class ZeroReadWatch:
    def __init__(self, threshold: int, fleet: Fleet | None = None) -> None:
        self._threshold, self._fleet = threshold, fleet
        self._warnings: Lru[tuple[str, str], Streak] = Lru(MAX_REMEMBERED)
        self._is_muted = False

    @contextmanager
    def muted(self) -> Iterator[None]:
        """For a request whose audit nobody will see. Its streak goes on, and the next request warns."""
        self._is_muted = True
        try:
            yield
        finally:
            self._is_muted = False

    def observe(self, source: str, streak: Streak, report: CacheReport) -> tuple[Streak, ZeroReadWarning | None]:
        if report.verdict == "cold":
            return Streak(1), None
        if report.verdict in ("unknown", "uncacheable"):
            return streak, None
        if not report.zero_read:
            if streak.warned_of:
                self._withdraw(streak.warned_of)  # It recovered, so a relapse is news.
            return Streak(), None
        usd = None if report.lost_usd is None else round((streak.lost_usd or 0.0) + report.lost_usd, 10)
        requests, tokens = streak.requests + 1, streak.lost_tokens + report.lost_tokens
        if requests < self._threshold or streak.warned_of or self._is_muted:
            return Streak(requests, tokens, usd, streak.warned_of), None
        culprit = (source, next(it.finding for it in report.causes if not it.accepted))
        streak = Streak(requests, tokens, usd, culprit)
        return streak, ZeroReadWarning(requests, tokens, usd) if self._is_first(culprit, streak) else None

    def _is_first(self, culprit: tuple[str, str], streak: Streak) -> bool:
        is_first_here = self._warnings.setdefault(culprit, streak) is streak
        is_first_anywhere = self._fleet.is_first_to_warn(key_of(culprit)) if self._fleet else None
        return is_first_here if is_first_anywhere is None else is_first_anywhere

    def _withdraw(self, culprit: tuple[str, str]) -> None:
        self._warnings.discard(culprit)
        if self._fleet:
            self._fleet.withdraw_warning(key_of(culprit))
