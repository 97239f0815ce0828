"""Which text of a request *recurs*, and so could have been read from the cache. It works on digests alone.

Text recurs if the conversation's last round sent it, or if a recent request of the same agent had it in its opening.
Its position does not matter, and within a block it is found down to runs of lines. In this prompt, all but the first
line recurs, although the cache can read none of it:

    earlier   You are talking to Ada. / (3,000 tokens of policy) / Ada's question
    now       You are talking to Bob. / (3,000 tokens of policy) / Bob's question
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import field

from cachewatch.apis.blocks import Block
from cachewatch.apis.lines import lines_of
from cachewatch.cache.rules import MARGIN_TOKENS
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.outline import outline_of
from cachewatch.conversations.round import Round, last_turn, next_turn, opens_turn
from cachewatch.conversations.sequences import common_prefix, equal_runs
from cachewatch.records import Record

MIN_RUN_CHARS = 200
"""Shorter runs of lines, such as a heading or a closing brace, repeat by chance."""
SAME_MESSAGE_SHARE = 0.8
"""A first message that recurs this much is the same message. With less, it may just share some retrieved text."""


class Share(NamedTuple):
    """The part of a block that recurs."""

    tokens: int
    end_tokens: int
    """How far into the block it reaches."""


class Recurrence(Record, frozen=True):
    new: Round
    same: int = 0
    """Leading blocks that recur whole and in place."""
    shares: dict[int, Share] = field(default_factory=dict)
    """Of the later blocks."""

    def tokens_from(self, start: int) -> int:
        """What recurs of the blocks from `start` on."""
        edges = self.new.layout.edges
        in_place = max(0, edges[self.same] - edges[start])
        return in_place + sum(share.tokens for index, share in self.shares.items() if index >= start)

    @property
    def tokens(self) -> int:
        """With what the provider puts ahead of the first block, if anything recurs at all."""
        return self.new.layout.edges[0] + self.tokens_from(0) if self.blocks else 0

    @property
    def blocks(self) -> int:
        """Nothing recurs from this block on."""
        return max(self.shares) + 1 if self.shares else self.same

    @property
    def end_tokens(self) -> int:
        """Where in the prompt the last text that recurs ends."""
        edges = self.new.layout.edges
        if not self.shares:
            return edges[self.same]
        return edges[self.blocks - 1] + self.shares[self.blocks - 1].end_tokens

    @property
    def ends_inside_block(self) -> bool:
        return self.end_tokens < self.new.layout.edges[self.blocks]


def in_round_before(comparison: Comparison) -> Recurrence:
    old, new, same = comparison.old, comparison.new, comparison.shared
    if same == len(old.blocks):
        return Recurrence(new, same - (same > 0 and old.blocks[-1].form == "turn_scoped"))
    end = len(new.blocks)
    if new.prompt.restored and not old.prompt.restored:
        end = max(same, new.opening_end)  # Without their signatures, the model's turns are other turns.
    # Of what this round adds, only the client's own text can be a repeat. A model or a tool makes its text anew.
    candidates = [
        index
        for index in range(same, end)
        if index < comparison.known_end or new.blocks[index].section in ("user", "injected", "media")
    ]
    shares = _shares(new, candidates, old.blocks[same:])
    recurrence = Recurrence(new, same, shares)
    answers_turn_anew = not comparison.adds_turn and not comparison.survives(len(old.blocks) - 1)
    turn = last_turn(new.blocks, comparison.known_end)
    if answers_turn_anew and turn is not None:
        return _before(recurrence, turn)
    return recurrence


def in_other_conversation(old: Round, new: Round, peers: Sequence[Round]) -> Recurrence:
    """Of the opening, and of a history that the two share. `peers` are the latest requests of the same agent."""
    same = common_prefix(old.blocks, new.blocks)
    old_end, end = old.opening_end, new.opening_end
    shares = _shares(new, range(same, new.head_end), old.blocks[same : old.head_end])
    message = _shares(new, range(new.head_end, end), old.blocks[old.head_end : old_end])
    message_tokens = new.layout.edges[end] - new.head_tokens
    if sum(share.tokens for share in message.values()) < SAME_MESSAGE_SHARE * message_tokens:
        return Recurrence(new, min(same, new.head_end), shares | _template(new, [old, *peers]))
    stored = _last_request_end(old, new, common_prefix(old.blocks[old_end:], new.blocks[end:]))
    history = {index: _whole(new, index) for index in range(end, stored)}
    same = min(same, stored)
    later = {index: share for index, share in (message | history).items() if index >= same}
    return Recurrence(new, same, shares | later)


def _last_request_end(old: Round, new: Round, shared_blocks: int) -> int:
    """A history is stored where a request ended, which is before a model turn. No request ended within one."""
    end = new.opening_end + shared_blocks
    old_end = old.opening_end + shared_blocks
    if old_end == len(old.blocks) or opens_turn(old.blocks, old_end):
        return end
    return max(new.opening_end, last_turn(new.blocks, end) or 0)


def _before(recurrence: Recurrence, end: int) -> Recurrence:
    shares = {index: share for index, share in recurrence.shares.items() if index < end}
    return Recurrence(recurrence.new, min(recurrence.same, end), shares)


def _whole(new: Round, index: int) -> Share:
    return Share(new.layout.tokens(index), new.layout.tokens(index))


def _shares(new: Round, indexes: Iterable[int], earlier: list[Block]) -> dict[int, Share]:
    """Each earlier block or line accounts for one new one at most."""
    unclaimed = Counter([block.content for block in earlier])
    shares, changed = {}, []
    for index in indexes:
        block = new.blocks[index]
        if block.form == "turn_scoped":
            continue  # The provider shows it once, so no request could read it.
        if unclaimed.get(block.content):
            unclaimed[block.content] -= 1
            shares[index] = _whole(new, index)
        else:
            changed.append(index)
    if changed:
        shares |= _shares_of_changed(new, changed, _left_over(earlier, unclaimed))
    return shares


def _left_over(blocks: list[Block], unclaimed: Counter[int]) -> list[Block]:
    left = []
    for block in blocks:
        if unclaimed[block.content]:
            unclaimed[block.content] -= 1
            left.append(block)
    return left


def _shares_of_changed(new: Round, indexes: list[int], earlier: list[Block]) -> dict[int, Share]:
    if not earlier:
        return {}
    lines = Counter(digest for block in earlier for digest in lines_of(block).digests)
    by_name = {(block.name, block.call_id): block for block in earlier if block.name or block.call_id}
    shares = {}
    for index in indexes:
        block = new.blocks[index]
        namesake = by_name.get((block.name, block.call_id))
        if namesake and not block.media and outline_of(namesake).has_same_words(outline_of(block)):
            shares[index] = _whole(new, index)
        elif share := _share_of_lines(new, index, lines):
            shares[index] = share
    return shares


def _share_of_lines(new: Round, index: int, unclaimed: Counter[int]) -> Share | None:
    lines = lines_of(new.blocks[index])
    block_chars = lines.chars(len(lines.ends))
    least_chars = min(MIN_RUN_CHARS, block_chars // 2 + 1)
    recurring_chars = end_chars = run_start = 0
    for number, digest in enumerate((*lines.digests, None)):
        if digest is not None and unclaimed.get(digest):
            unclaimed[digest] -= 1
            continue
        run_chars = lines.chars(number) - lines.chars(run_start)
        if run_chars >= least_chars:
            recurring_chars += run_chars
            end_chars = lines.chars(number)
        run_start = min(number + 1, len(lines.ends))
    if not recurring_chars:
        return None
    tokens = new.layout.tokens(index)
    return Share(tokens * recurring_chars // block_chars, tokens * end_chars // block_chars)


def _template(new: Round, others: Sequence[Round]) -> dict[int, Share]:
    """The fixed text of a first message that mostly varies: what opens or closes it in all of the other requests.

    Retrieved passages turn up in two requests by chance, but not in the same place each time.
    """
    lines = _first_message(new)
    fixed = set(lines.digests)
    for other in others:
        fixed &= _outer_lines(lines, _first_message(other))
    shares = {}
    for index in range(new.head_end, new.opening_end if fixed else 0):
        own_lines = Counter(digest for digest in lines_of(new.blocks[index]).digests if digest in fixed)
        if share := _share_of_lines(new, index, own_lines):
            shares[index] = share
    return shares


class _Message(NamedTuple):
    digests: list[int]
    edges: list[float]
    """Item n is the size in tokens of the first n lines."""

    def is_outer(self, start: int, length: int) -> tuple[bool, bool]:
        """Whether some lines open the message, and whether they close it. A name or a question may lie outside."""
        return self.edges[start] < MARGIN_TOKENS, self.edges[-1] - self.edges[start + length] < MARGIN_TOKENS


def _first_message(side: Round) -> _Message:
    message = _Message([], [0.0])
    for index in range(side.head_end, next_turn(side.blocks, side.head_end)):
        lines, start = lines_of(side.blocks[index]), message.edges[-1]
        tokens_per_char = side.layout.tokens(index) / max(1, lines.chars(len(lines.ends)))
        message.digests.extend(lines.digests)
        message.edges.extend([start + end * tokens_per_char for end in lines.ends])
    return message


def _outer_lines(message: _Message, other: _Message) -> set[int]:
    outer: set[int] = set()
    if set(message.digests).isdisjoint(other.digests):
        return outer
    for run in equal_runs(other.digests, message.digests):
        opens, closes = message.is_outer(run.new, run.length)
        opens_other, closes_other = other.is_outer(run.old, run.length)
        if (opens and opens_other) or (closes and closes_other):
            outer.update(message.digests[run.new : run.new + run.length])
    return outer
