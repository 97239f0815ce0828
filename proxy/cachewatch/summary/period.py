"""The start or the end of a period, as `--since`, `--until` and the web page take it."""

import re
from datetime import UTC, datetime

from cachewatch.errors import UserError

_UNIT_S = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SPAN = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]+)?) ?({'|'.join(_UNIT_S)})")


def parse_since(text: str, now: float) -> float:
    """A span back from `now`, or an ISO 8601 time, which is local unless it has an offset."""
    if span := _SPAN.fullmatch(text):
        return max(now - float(span[1]) * _UNIT_S[span[2]], 0)
    try:
        return max(datetime.fromisoformat(text).astimezone(UTC).timestamp(), 0)
    except (ValueError, OverflowError, OSError):
        raise UserError(f"{text!r:.60} is not a period; write 30m, 24h, 7d, 2w or a date such as 2026-01-31") from None
