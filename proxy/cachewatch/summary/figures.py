"""The values that summaries are made of, and how people read them."""

from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec.structs import replace

from cachewatch.records import Record
from cachewatch.summary.counters import Cost
from cachewatch.text import dollars


class Figure(Record, frozen=True):
    requests: int = 0
    tokens: int = 0
    usd: float | None = 0.0
    """None when nothing in it has a price."""
    partly_unpriced: bool = False

    @classmethod
    def of(cls, cost: Cost) -> "Figure":
        priced = not cost.unpriced or cost.unpriced < cost.count
        return cls(cost.count, cost.tokens, round(cost.usd, 8) if priced else None, priced and cost.unpriced > 0)

    @classmethod
    def together(cls, costs: Iterable[Cost]) -> "Figure":
        """Parts of the same requests, such as the tools of one server: their requests do not add up."""
        total, requests = Cost(), 0
        for cost in costs:
            total.merge(cost)
            requests = max(requests, cost.count)
        return replace(cls.of(total), requests=requests)

    @property
    def dollars(self) -> str:
        return dollars(self.usd) + (" + unpriced" if self.partly_unpriced else "")

    @property
    def rank(self) -> tuple[float, int]:
        """Sorts the costliest first, and the unpriced by tokens."""
        return -(self.usd or 0), -self.tokens


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def when(time: datetime | None) -> str:
    return "no time" if time is None else f"{time:%Y-%m-%d %H:%M} UTC"


def percent(share: float | None) -> str:
    if share is None:
        return "unknown"
    # Rounding must not turn "nearly all" into "all".
    return f"{min(share, 0.999):.1%}" if 0.995 <= share < 1 else f"{share:.0%}"


def number(value: int | None) -> str:
    return "–" if value is None else f"{value:,}"


def times(factor: float | None) -> str:
    return "–" if factor is None else f"{factor:,.{0 if factor >= 10 else 1}f}×"


def effect(saved_usd: float) -> str:
    """An amount too small to be shown in figures is no effect."""
    return "none" if abs(saved_usd) < 0.00005 else "saves" if saved_usd > 0 else "loses"
