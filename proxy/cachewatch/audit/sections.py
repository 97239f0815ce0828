"""Section by state. The figures add up exactly to the provider's count."""

from bisect import bisect_right
from collections import defaultdict

from cachewatch.cache.bill import Bill
from cachewatch.records import SectionTokens
from cachewatch.tokens.layout import Layout
from cachewatch.vocabulary import SECTIONS, Section


def split_sections(block_sections: list[Section], layout: Layout, bill: Bill) -> dict[Section, SectionTokens]:
    sections: list[Section] = ["unseen", layout.overhead_section, *block_sections, "unseen"]
    edges = [0, layout.unseen_lead, *layout.edges, layout.total]
    bounds = (0, bill.read_end, bill.long_end, bill.written_end, bill.total)
    read, long, short, uncached = (_between(sections, edges, *bounds[state : state + 2]) for state in range(4))
    rates = bill.rates_or_zero

    def row(section: Section) -> SectionTokens:
        usd = read[section] * rates.read + uncached[section] * rates.input
        usd += long[section] * rates.write_long + short[section] * rates.write
        return SectionTokens(read[section], long[section] + short[section], uncached[section], bill.known(usd))

    present = {section for state in (read, long, short, uncached) for section, tokens in state.items() if tokens}
    return {section: row(section) for section in SECTIONS if section in present}


def _between(sections: list[Section], edges: list[int], start: int, end: int) -> dict[Section, int]:
    tokens: dict[Section, int] = defaultdict(int)
    if start < end:
        first = bisect_right(edges, start)
        last = bisect_right(edges, end - 1)
        for section, edge in zip(sections[first - 1 : last], [*edges[first:last], end], strict=True):
            tokens[section] += edge - start
            start = edge
    return tokens
