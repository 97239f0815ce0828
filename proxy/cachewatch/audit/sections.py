"""Section by state. The figures add up exactly to the provider's count."""

from bisect import bisect_right

from cachewatch.cache.bill import Bill
from cachewatch.records import SectionTokens
from cachewatch.tokens.layout import Layout
from cachewatch.vocabulary import SECTIONS, Section

_NO_TOKENS = dict.fromkeys(SECTIONS, 0)


def split_sections(block_sections: list[Section], layout: Layout, bill: Bill) -> dict[Section, SectionTokens]:
    sections: list[Section] = ["unseen", layout.overhead_section, *block_sections, "unseen"]
    edges = [0, layout.unseen_lead, *layout.edges, layout.total]
    rates = bill.rates_or_zero
    read = _between(sections, edges, 0, bill.read_end)
    long = _between(sections, edges, bill.read_end, bill.long_end)
    short = _between(sections, edges, bill.long_end, bill.written_end)
    uncached = _between(sections, edges, bill.written_end, bill.total)
    rows = {}
    for section in SECTIONS:
        written = long[section] + short[section]
        if read[section] or written or uncached[section]:
            usd = read[section] * rates.read + uncached[section] * rates.input
            usd += long[section] * rates.write_long + short[section] * rates.write
            rows[section] = SectionTokens(read[section], written, uncached[section], bill.known(usd))
    return rows


def _between(sections: list[Section], edges: list[int], start: int, end: int) -> dict[Section, int]:
    tokens = _NO_TOKENS.copy()
    if start < end:
        first = bisect_right(edges, start)
        last = bisect_right(edges, end - 1)
        for section, edge in zip(sections[first - 1 : last], [*edges[first:last], end], strict=True):
            tokens[section] += edge - start
            start = edge
    return tokens
