"""What has left a history whose text was not recorded: results that the client shortened, and dropped thinking.

The client's transcript tells of the first. For the second, the model's rules say that it may happen, and the usage has
to show that it did, since a request can ask to keep its thinking.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from cachewatch.apis.call import Call, Stretch
from cachewatch.audit.rendering import ends_thinking
from cachewatch.cache.rules import Rules
from cachewatch.conversations.round import Round
from cachewatch.conversations.text_changes import PLACEHOLDER_MAX_CHARS
from cachewatch.tokens.layout import PLAUSIBLE_FACTOR
from cachewatch.vocabulary import Kind


class Cut(NamedTuple):
    kind: Kind
    left: Stretch | None = None
    tokens: int = 0
    """Of what is left."""


Cuts = dict[int, Cut]
"""By the index of the block in the round before."""


def shortened_results(call: Call, old: Round, end: int) -> Cuts:
    """Among the first `end` blocks."""
    if not call.shortened:
        return {}
    by_call = {stretch.call_id: stretch for stretch in call.shortened}
    cuts: Cuts = {}
    for index, block in enumerate(old.blocks[:end]):
        left = by_call.get(block.call_id)
        if left and block.form == "result" and 0 < left.chars <= block.chars:
            kind: Kind = "cleared" if left.chars <= PLACEHOLDER_MAX_CHARS else "truncated"
            cuts[index] = Cut(kind, left, old.layout.tokens(index) * left.chars // block.chars)
    return cuts


def dropped_thinking(call: Call, size: int, read: int, rules: Rules, old: Round, end: int) -> Cuts:
    """`size` is that of the new prompt. Thinking that lies within what it `read` is still there."""
    if not _forgets_thinking(call.added, rules):
        return {}
    least_growth = sum(stretch.tokens for stretch in call.added if stretch.form != "thinking") / PLAUSIBLE_FACTOR
    if size >= old.layout.edges[end] + least_growth:
        return {}
    unread = (index for index in range(end) if old.layout.edges[index + 1] > read)
    return {index: Cut("removed") for index in unread if old.blocks[index].form == "thinking"}


def _forgets_thinking(added: Sequence[Stretch], rules: Rules) -> bool:
    if rules.drops_thinking == "never":
        return False
    return any(stretch.section == "user" and ends_thinking(rules, before.form) for before, stretch in pairwise(added))
