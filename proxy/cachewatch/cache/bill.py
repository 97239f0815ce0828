"""The price of any stretch of a prompt. The cache is a prefix, so states are laid along it: read, written, uncached."""

from bisect import bisect_right

from cachewatch.apis.reply import Usage
from cachewatch.cache.table import Query
from cachewatch.records import Rates, Record

_FREE = Rates(0.0, 0.0, 0.0, 0.0, 0.0)


class Bill(Record, frozen=True):
    read_end: int
    long_end: int
    """Writes with the longer lifetime come before the others."""
    written_end: int
    total: int
    rates: Rates | None

    @classmethod
    def of(cls, usage: Usage, written_long: int, rates: Rates | None) -> "Bill":
        # Some gateways report the same tokens as both read and written.
        read_end = min(usage.cache_read, usage.input_total)
        written_end = min(read_end + usage.cache_write, usage.input_total)
        return cls(read_end, min(read_end + written_long, written_end), written_end, usage.input_total, rates)

    @classmethod
    def predicted(cls, query: Query, held_tokens: int, rates: Rates | None) -> "Bill":
        """What the rules say of a request for which the cache holds `held_tokens`."""
        rules = query.rules
        read_end = long_end = written_end = rules.whole_blocks(held_tokens)
        for blocks, lifetime_s in query.breakpoints:
            tokens = query.edges[blocks]
            if tokens >= rules.min_tokens:
                written_end = max(written_end, tokens)
                if rules.long_lifetime_s and lifetime_s >= rules.long_lifetime_s:
                    long_end = written_end
        return cls(read_end, long_end, written_end, query.edges[-1], rates)

    @property
    def total_usd(self) -> float:
        rates = self.rates_or_zero
        return (
            self.read_end * rates.read
            + (self.long_end - self.read_end) * rates.write_long
            + (self.written_end - self.long_end) * rates.write
            + (self.total - self.written_end) * rates.input
        )

    @property
    def rates_or_zero(self) -> Rates:
        return self.rates or _FREE

    def _stretches(self) -> tuple[tuple[int, int, float], ...]:
        rates = self.rates_or_zero
        return (
            (0, self.read_end, rates.read),
            (self.read_end, self.long_end, rates.write_long),
            (self.long_end, self.written_end, rates.write),
            (self.written_end, self.total, rates.input),
        )

    def known(self, usd: float) -> float | None:
        """Sums run on zeros for an unpriced model; what is shown must not."""
        return round(usd, 10) if self.rates else None

    def usd(self, start: int, end: int) -> float:
        return sum(max(0, min(end, high) - max(start, low)) * rate for low, high, rate in self._stretches())

    def above_read_usd(self, start: int, end: int) -> float:
        return self.usd(start, end) - (end - start) * self.rates_or_zero.read

    def running_usd(self, edges: list[int]) -> list[float]:
        """The price of the prompt up to each edge."""
        running: list[float] = []
        spent = 0.0
        for low, high, rate in self._stretches():
            base = spent - low * rate
            running += [base + edge * rate for edge in edges[len(running) : bisect_right(edges, high)]]
            spent += (high - low) * rate
        return running
