"""Feeds steps through the table of the cache, and adds up what they would be billed. Knows nothing of remedies."""

from collections.abc import Collection, Iterable
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cachewatch.cache.bill import Bill
from cachewatch.cache.table import Entry, Overlap, Query, Table, chain
from cachewatch.config import WhatIf
from cachewatch.conversations.sequences import common_prefix
from cachewatch.records import Loan, Piece
from cachewatch.whatif.steps import Step

MAX_ENTRIES = 10_000
_OWN = "this conversation"


class Replayed(NamedTuple):
    usd: float
    peak_tokens: int
    read_pieces: int
    """The longest prefix that any step read."""
    reads_own_history: bool


class Situation(NamedTuple):
    """What a remedy has to go on."""

    steps: list[Step]
    settings: WhatIf
    baseline: Replayed
    lent_pieces: int
    called_tools: Collection[str] = ()


class _Prompt(Struct, frozen=True):
    """A step's keys and sizes. Each builds on the one before, so that a round costs only what is new in it."""

    pieces: list[Piece]
    keys: list[int]
    running: list[int]
    """Estimated tokens before each piece."""
    lead_tokens: int = 0
    scale: float = 1.0
    shared: int = 0

    def __getitem__(self, pieces: int, /) -> int:
        return self.lead_tokens + round(self.running[pieces] * self.scale)

    def followed_by(self, step: Step) -> "_Prompt":
        shared = common_prefix(self.pieces, step.pieces)
        added = step.pieces[shared:]
        keys = chain([piece.digest for piece in added], start=self.keys[: shared + 1])
        running = self.running[:shared]
        running += accumulate([piece.tokens for piece in added], initial=self.running[shared])
        return _Prompt(step.pieces, keys, running, step.trace.lead_tokens, step.trace.scale, shared)


def replay(steps: Iterable[Step]) -> Replayed:
    table, previous = Table(MAX_ENTRIES), _Prompt([], [0], [0])
    usd, peak_tokens, read_pieces, reads_own_history = 0.0, 0, 0, False
    stored: dict[int, Entry] = {}
    for step in steps:
        prompt = previous.followed_by(step)
        query = _query(step, prompt, previous)
        if step.trace.lost_older_entries:
            query = replace(query, only_keys=stored)
        for loan in step.loans:
            query = _lend(table, query, loan)
        lookup = table.lookup(query)
        stored = table.commit(query, lookup)
        tail_tokens = round(step.tail_tokens * prompt.scale)
        if step.rates:
            usd += Bill.predicted(query, lookup.tokens, step.rates).total_usd
            usd += tail_tokens * step.rates.input + step.output_tokens * step.rates.output
        peak_tokens = max(peak_tokens, prompt[-1] + tail_tokens)
        if found := lookup.found:
            read_pieces = max(read_pieces, found.blocks)
            reads_own_history |= found.entry.writer == _OWN and found.blocks > step.head_end
        previous = prompt
    return Replayed(usd, peak_tokens, read_pieces, reads_own_history)


def _query(step: Step, prompt: _Prompt, previous: _Prompt) -> Query:
    def tool_run(index: int) -> str:
        piece = step.pieces[index]
        return piece.section if piece.tool else ""

    inner_tokens = step.inner_tokens if prompt.shared == step.trace.shared_pieces else 0
    return Query(
        keys=prompt.keys,
        edges=prompt,
        head_ends=(step.head_end,),
        breakpoints=step.breakpoints,
        lifetime_s=step.rules.lifetime_s,
        tool_run=tool_run,
        rules=step.rules,
        time=step.time,
        first_byte_s=step.first_byte_s,
        sender=_OWN,
        overlap=Overlap(previous.keys[-1], prompt.shared, inner_tokens),
    )


def _lend(table: Table, query: Query, loan: Loan) -> Query:
    """Other conversations are taken to have the same remedy, so they lend the prefix as it is now."""
    pieces = min(loan.pieces, query.blocks)
    tokens = min(query.edges[pieces] + loan.inner_tokens, query.edges[-1])
    if tokens < query.rules.min_tokens:
        return query
    used_at = query.time if loan.used_at is None else loan.used_at
    entry = Entry(tokens, 0, loan.readable_at, used_at, loan.lifetime_s or query.lifetime_s, loan.writer, loan.writer)
    if not loan.inner_tokens:
        table.restore([(query.keys[pieces], entry)])
        return query
    # It ends inside a piece, so it is an entry of its own that this prompt overlaps.
    key = hash((query.keys[pieces], loan.inner_tokens))
    table.restore([(key, entry)])
    overlap = Overlap(key, pieces, loan.inner_tokens)
    return replace(query, overlap=overlap) if query.overlap is None or overlap[1:] > query.overlap[1:] else query
