"""What fills the window, by section. The page needs this too, so it imports no tokenizer."""

from collections.abc import Iterable
from operator import itemgetter

from cachewatch.vocabulary import Section


def sections_in_window(billed: Iterable[tuple[Section, int]], used: int) -> tuple[tuple[Section, int], ...]:
    """They add up to `used`, largest first. The passes of a server-side loop are billed, but share one window."""
    sizes = dict(billed)
    surplus = sum(sizes.values()) - used
    if surplus > 0:
        # The further passes are billed as unseen. Any surplus beyond that is an error of the estimate.
        for section in sorted(sizes, key=lambda section: (section != "unseen", -sizes[section])):
            cut = min(surplus, sizes[section])
            sizes[section] -= cut
            surplus -= cut
    if surplus < 0:
        sizes["unseen"] = sizes.get("unseen", 0) - surplus
    return tuple(sorted([pair for pair in sizes.items() if pair[1]], key=itemgetter(1), reverse=True))
