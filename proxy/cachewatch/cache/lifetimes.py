"""The provider's longer lifetime."""

from cachewatch.cache.rules import Rules
from cachewatch.cache.table import Breakpoints


def with_longer_lifetime(breakpoints: Breakpoints, rules: Rules) -> Breakpoints:
    return [(blocks, rules.long_lifetime_s or lifetime_s) for blocks, lifetime_s in breakpoints]
