"""What a server's own replies have shown about its cache. That outranks a guess made from the model's name."""

from dataclasses import dataclass, replace

from cachewatch.apis.reply import Usage
from cachewatch.cache.rules import STRIPS_BILLING_LINE, UNKNOWN_MARKED_MODEL, UNKNOWN_MODEL, Rules, listed_rules
from cachewatch.conversations.comparison import Comparison
from cachewatch.lru import Lru

MAX_SERVERS = 1000
SMALLEST_MINIMUM_TOKENS = 128
"""Even where any prefix is cached, a shorter one is not worth a word."""


@dataclass(slots=True)
class Server:
    """One model at one host."""

    reports_cache: bool = False
    caches_unmarked: bool = False
    smallest_read: int | None = None
    ignores_billing_line: bool = False

    def observe(self, usage: Usage, marked: bool) -> None:
        self.reports_cache |= usage.reports_cache
        if usage.cache_read and not usage.summed:
            self.caches_unmarked |= not marked
            self.smallest_read = min(usage.cache_read, self.smallest_read or usage.cache_read)

    def learn_from(self, comparison: Comparison | None, read: int) -> None:
        for change in comparison.changes if comparison else ():
            if change.block and change.block.form == "billing" and read > change.offset * 1.15 + 512:
                self.ignores_billing_line = True

    def rules(self, model: str, marked: bool) -> Rules:
        rules = listed_rules(model) or (UNKNOWN_MARKED_MODEL if marked else UNKNOWN_MODEL)
        if rules.caching in ("explicit", "none") and self.caches_unmarked:
            # Another engine answers to this name, as local servers and gateways do.
            rules = UNKNOWN_MODEL
        elif marked and "gemini" in model and rules.caching == "implicit":
            # A gateway turns markers into an explicit Gemini cache, which ends at the marker.
            rules = replace(rules, caching="explicit", step_tokens=1)
        if not rules.source and self.smallest_read is not None:
            rules = replace(rules, min_tokens=min(rules.min_tokens, max(SMALLEST_MINIMUM_TOKENS, self.smallest_read)))
        return rules


class Servers:
    def __init__(self) -> None:
        self._known: Lru[tuple[str, str, str], Server] = Lru(MAX_SERVERS)

    def get(self, source: str, host: str, model: str) -> Server:
        return self._known.setdefault((source, host, model), Server(ignores_billing_line=host in STRIPS_BILLING_LINE))
