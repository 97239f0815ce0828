"""The provider's longer lifetime."""

from cachewatch.cache.rules import Rules
from cachewatch.cache.table import Breakpoints


def has_longer_lifetime(rules: Rules, default_s: float | None) -> bool:
    """Longer than what a request gets whose markers name none."""
    return (rules.long_lifetime_s or 0) > (default_s or 0)


def with_longer_lifetime(breakpoints: Breakpoints, rules: Rules) -> Breakpoints:
    return [(blocks, rules.long_lifetime_s or lifetime_s) for blocks, lifetime_s in breakpoints]
