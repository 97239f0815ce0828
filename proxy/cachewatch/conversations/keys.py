"""The keys under which a round is filed, and those under which to look for its relatives.

A key only nominates, and the comparison decides. Keys are stored, so they are made of numbers alone: Python's hash
of a string or of None differs from one process to the next.
"""

import heapq
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate, islice

from cachewatch.apis.blocks import Block, digest_of
from cachewatch.apis.facts import while_recent
from cachewatch.apis.lines import lines_of
from cachewatch.conversations.outline import outline_of
from cachewatch.conversations.round import Round, opens_turn
from cachewatch.records import AgentSample

PROBED_BLOCKS = 256
"""How far from the end of a request the end of the round before is looked for."""
_EDGE_BLOCKS = 6
_SAMPLED_LINES = 8
_LINE_MIN_CHARS = 20

Namespace = tuple[str, str]


_BLOCK, _FORK, _PAGE, _END, _LINEAGE = 1, 2, 3, 4, 5
"""Keep the kinds of key apart."""


def key_of(*names: object) -> int:
    return hash((digest_of(ascii(names)),))


def reply_key(namespace: Namespace, reply_id: str) -> int:
    return key_of(namespace, "reply", reply_id)


def root_key(namespace: Namespace, name: str, has_tools: bool = True) -> int:
    return key_of(namespace, "root" if has_tools else "root without tools", name)


def page_keys(namespace: Namespace, pages: Iterable[int]) -> Iterator[int]:
    space = key_of(namespace)
    return (hash((space, _PAGE, page)) for page in pages)


class Keys:
    """Of one round. Each kind of probe gives the best keys first."""

    def __init__(self, round_: Round) -> None:
        self._round = round_
        self._space = key_of(round_.namespace)
        self._history = round_.history
        self._head = hash((self._space, *[block.digest for block in round_.blocks[: round_.head_end]]))
        # A sum is blind to order, which does no harm.
        self._prefixes = list(accumulate([block.digest for block in self._history], initial=self._space))

    def filed(self, parent: str | None) -> set[int]:
        return {
            hash((self._head, self._prefixes[-1])),
            self.tip,
            *self._identity(),
            *self._of_blocks(self._history[-_EDGE_BLOCKS:]),
            *self._shared,
            *self._names(parent),
            *islice(self.lineages(), 1),
        }

    @property
    def tip(self) -> int:
        """Of the whole history, whatever the head."""
        return hash(self._prefixes[-1])

    def ends(self) -> tuple[int, ...]:
        """By which the next round knows this one, even if it has not kept the whole history."""
        new = self._round
        names = (new.reply.id, new.prompt.server_thread) if new.prompt.server_keeps_reply else ()
        replies = (reply_key(new.namespace, name) for name in names if name)
        return (*self._end(len(self._history)), *replies, *self.of_name())

    def of_name(self) -> list[int]:
        """All that a compaction leaves. A session has side calls too, so its name counts only with the head."""
        keys = self._identity()
        return keys[1:] if self._round.identity.thread else keys[:1]

    def earlier_ends(self) -> dict[int, int]:
        """The tips and ends of rounds that may have come before, each with its length in this history."""
        lengths = {}
        if self._round.prompt.continues:
            lengths[reply_key(self._round.namespace, self._round.prompt.continues)] = len(self._round.held)
        for length in range(len(self._history), 0, -1)[:PROBED_BLOCKS]:
            lengths[hash(self._prefixes[length])] = length
            if length == len(self._history) or opens_turn(self._history, length):
                lengths |= dict.fromkeys(self._end(length), length)
        return lengths

    def _end(self, length: int) -> tuple[int, ...]:
        """Of a history's first and last blocks, and the model's last one. There is none before the model has spoken."""
        history = self._history
        for index in reversed(range(length)):
            if history[index].role == "assistant":
                marks = history[0].digest, history[index].digest, history[length - 1].digest
                return (hash((self._space, _END, *marks)),)
        return ()

    def exact(self) -> Iterator[int]:
        """Of rounds that this one only adds to."""
        return (hash((self._head, prefix)) for prefix in reversed(self._prefixes[-PROBED_BLOCKS:]))

    def earlier_tips(self) -> Iterator[int]:
        """Of rounds whose history this one only adds to."""
        return map(hash, reversed(self._prefixes[1:][-PROBED_BLOCKS:]))

    def near(self) -> Iterator[int]:
        yield from self.earlier_tips()
        yield from self._identity()
        yield from self._of_blocks(reversed(self._history[-PROBED_BLOCKS:]))

    def lineages(self) -> Iterator[int]:
        """A round is filed by its first tool call, which its forks have too, however far each has gone since."""
        calls = (block for block in self._history[:PROBED_BLOCKS] if block.form == "call" and block.call_id)
        return (hash((self._space, _LINEAGE, block.digest)) for block in calls)

    def shared(self) -> Iterator[int]:
        return iter(self._shared)

    @cached_property
    def _shared(self) -> list[int]:
        return self._shared_prefixes() + self._samples()

    def _of_blocks(self, blocks: Iterable[Block]) -> Iterator[int]:
        return (hash((self._space, _BLOCK, block.content)) for block in blocks)

    def _identity(self) -> list[int]:
        identity = self._round.identity
        if not (identity.thread or identity.session):
            return []
        named = key_of(self._space, identity.session, identity.thread)
        return [hash((named, self._head)), named]

    def _names(self, parent: str | None) -> Iterator[int]:
        """The keys by which a later request can name this conversation."""
        new = self._round
        if new.bookmark:
            yield from page_keys(new.namespace, [new.bookmark.page])
        # The main conversation of a session is the one with tools that nothing else started.
        identity = new.identity
        name = identity.thread or identity.session
        if name and (identity.thread or identity.parent or not parent):
            yield root_key(new.namespace, name, has_tools=new.tools_end > 0)

    def _shared_prefixes(self) -> list[int]:
        """Longest first. Rounds grow at the end, so doubling lengths are enough to find the closest relative."""
        lengths = [length for length in (256, 64, 16, 8, 4, 3, 2, 1, 0) if length < len(self._prefixes)]
        cache = key_of(self._round.model, self._round.scope, self._round.routing)
        forks = [hash((self._head, self._prefixes[length], _FORK)) for length in lengths[:3] if length > 1]
        return [hash((self._head, self._prefixes[length], cache)) for length in lengths] + forks

    def _samples(self) -> list[int]:
        """Keys that survive changes to most of the opening: some of its lines, and its tools' names alone."""
        round_ = self._round
        tools = sorted({block.name for block in round_.blocks[: round_.tools_end]})
        agent = key_of(self._space, round_.model, "\0".join(tools))
        system = round_.blocks[round_.tools_end : round_.head_end]
        message = round_.blocks[round_.head_end : round_.opening_end]
        lines = [line for blocks in (system, message) for line in _sampled_lines(blocks)]
        return [*(hash((agent, line)) for line in lines), agent]


class ReplyKeys(Keys):
    """Of a round that only the request which names its reply may find."""

    def filed(self, parent: str | None) -> set[int]:
        return set()

    def of_name(self) -> list[int]:
        return []


def _sampled_lines(blocks: list[Block]) -> list[int]:
    """The smallest digests. Two texts that share many lines are likely to pick some of the same."""
    return sorted({line for block in blocks for line in _smallest_lines(block)})[:_SAMPLED_LINES]


@while_recent
def _smallest_lines(block: Block) -> list[int]:
    lines = lines_of(block)
    pairs = zip(lines.digests, lines.lengths(), strict=True)
    return heapq.nsmallest(_SAMPLED_LINES, {digest for digest, length in pairs if length >= _LINE_MIN_CHARS})


def agent_sample(round_: Round) -> AgentSample:
    lines = {line for block in round_.blocks[round_.tools_end : round_.head_end] for line in _steady_lines(block)}
    tools = {digest_of(block.name) for block in round_.blocks[: round_.tools_end]}
    return AgentSample(tuple(sorted(lines)[:_SAMPLED_LINES]), tuple(sorted(tools)[:_SAMPLED_LINES]))


@while_recent
def _steady_lines(block: Block) -> list[int]:
    """A line that holds a time, an id or a number may differ in every request."""
    digests = lines_of(block).digests
    volatile = {digests[number] for number in outline_of(block).shapes}
    return [digest for digest in _smallest_lines(block) if digest not in volatile]
