"""The three reads of a request, which decide its verdict.

- *ideal*: what it could have read, had the text that recurs been sent first, unchanged and well marked.
- *expected*: what the table of the cache holds for the request as it was sent.
- *billed*: what the provider says. With no reply, the expected read stands for it.

From ideal down to expected is the client's doing. From expected down to billed is the provider's.
"""

from cachewatch.cache.rules import NEGLIGIBLE_TOKENS, Rules
from cachewatch.cache.table import Lookup
from cachewatch.diagnosis.precedent import Precedent
from cachewatch.records import Record


class Reads(Record, frozen=True):
    ideal: int
    expected: int
    billed: int
    rules: Rules

    @property
    def lost(self) -> int:
        """Only whole blocks could have been read."""
        return self.rules.whole_blocks(max(0, self.ideal - self.billed))

    @property
    def read_nothing(self) -> bool:
        return self.billed < NEGLIGIBLE_TOKENS

    @property
    def is_miss(self) -> bool:
        return self.falls_short_of(self.ideal)

    def falls_short_of(self, tokens: int) -> bool:
        """Whether the billed read is materially less than a prefix that the cache can hold."""
        rules = self.rules
        if tokens < max(rules.min_tokens, rules.block_tokens):
            return False
        if self.read_nothing:
            return tokens - self.billed >= NEGLIGIBLE_TOKENS
        return tokens - self.billed >= rules.tolerance_tokens

    @property
    def provider_knew_more(self) -> bool:
        """It read an entry that the table lacks, or past something that the table takes for a change."""
        return self.billed - self.expected >= self.rules.margin_tokens


def expected_read(precedent: Precedent | None, lookup: Lookup, billed: int, rules: Rules) -> int:
    """Where the entry's size is only an estimate, a read that is close to it is its true size."""
    found = lookup.found
    if found is None:
        return 0
    tokens = found.tokens
    if precedent and found.error_tokens:
        # A part of the earlier prompt is no larger than that. Unseen history would inflate this prompt's estimate.
        earlier_tokens = precedent.relative.round.layout.prompt_tokens
        if tokens > earlier_tokens and found.key in precedent.relative.aftermath.keys:
            tokens = earlier_tokens
    nearest = min(max(tokens, billed), billed + rules.block_tokens - 1)
    return nearest if abs(tokens - nearest) <= found.error_tokens else tokens


def ideal_read(precedent: Precedent | None, lookup: Lookup, expected: int) -> int:
    """It builds on the expected read, so that in a healthy round the two are equal and no estimate enters."""
    if precedent is None:
        return 0
    recurrence, found = precedent.recurrence, lookup.found
    if found is None:
        ideal = recurrence.tokens
    else:
        ideal = expected + max(0, recurrence.tokens_from(found.blocks) - found.inner_tokens)
    # No more can recur than either request sent, and usage has measured that.
    earlier_tokens = precedent.relative.round.layout.prompt_tokens
    return max(expected, min(ideal, earlier_tokens, recurrence.new.layout.prompt_tokens))
