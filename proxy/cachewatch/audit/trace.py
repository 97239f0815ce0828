"""A round without its text, as the replay needs it: edits of the round before, so that a long loop stays small."""

from collections.abc import Callable, Iterator

from cachewatch.ballast.spoken_tools import AS_MESSAGES
from cachewatch.cache.table import Match
from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.keys import agent_sample
from cachewatch.conversations.round import Round, opens_turn
from cachewatch.conversations.sequences import Run, common_prefix
from cachewatch.diagnosis.precedent import Precedent, Relative
from cachewatch.diagnosis.verdict import Judgement
from cachewatch.lru import Lru
from cachewatch.records import AgentSample, Carried, Edit, Loan, Piece, Rates, Trace

Keyed = Callable[[int], int]
"""Turns a digest into one that confirms no guess at the text to whoever reads the history."""
MAX_HEADS = 1000


class AgentSamples:
    """The keyed sample of each recent head, since nearly every request repeats one."""

    def __init__(self, keyed: Keyed) -> None:
        self._keyed = keyed
        self._by_head: Lru[int, AgentSample] = Lru(MAX_HEADS)

    def of(self, new: Round) -> AgentSample:
        head = hash(tuple([block.digest for block in new.blocks[: new.head_end]]))
        if known := self._by_head.get(head):
            return known
        plain = agent_sample(new)
        keyed = AgentSample(tuple(map(self._keyed, plain.lines)), tuple(map(self._keyed, plain.tools)))
        return self._by_head.setdefault(head, keyed)


def trace_of(
    judgement: Judgement, is_whole: bool, tool_at: dict[int, str], rates: Rates | None, keyed: Keyed, agent: AgentSample
) -> Trace:
    inquiry = judgement.inquiry
    new, query, rules = inquiry.new, inquiry.query, inquiry.query.rules
    previous = inquiry.previous.comparison if inquiry.previous else None
    if is_whole or (previous and previous.old.model != new.model):
        previous = None
    shared_pieces = _shared_pieces(judgement)
    overlap = query.overlap
    return Trace(
        edits=tuple(_edits(new, previous, tool_at, keyed)),
        whole=previous is None,
        scale=new.layout.scale,
        lead_tokens=new.layout.edges[0],
        shared_pieces=shared_pieces,
        breakpoints=tuple(_granted_breakpoints(judgement)),
        caching=rules.caching,
        min_tokens=rules.min_tokens,
        step_tokens=rules.block_tokens,
        look_back=rules.look_back,
        lifetime_s=new.default_lifetime_s,
        long_lifetime_s=rules.long_lifetime_s,
        rates=rates,
        salts=tuple(map(keyed, inquiry.salts)),
        joins_tool_runs=rules.joins_tool_runs,
        inner_tokens=overlap.inner_tokens if overlap and overlap.blocks == shared_pieces else 0,
        lost_older_entries=query.only_keys is not None,
        loans=tuple(_loans(judgement, shared_pieces)),
        carried=_carried(judgement, inquiry.precedent) if inquiry.precedent else None,
        agent=agent,
        markers_are_assumed="markers" in new.prompt.unrecorded,
        idle_s=_idle_s(new, inquiry.precedent),
        base_pieces=len(previous.old.blocks) if previous else None,
    )


def _idle_s(new: Round, precedent: Precedent | None) -> float | None:
    earlier = precedent.relative.round.time if precedent else None
    if earlier is None or new.time is None:
        return None
    return new.time - max([earlier, *(call.time for call in new.prompt.interim)])


def _edits(new: Round, previous: Comparison | None, tool_at: dict[int, str], keyed: Keyed) -> Iterator[Edit]:
    def piece(index: int) -> Piece:
        block = new.blocks[index]
        tool = block.name if block.form in ("definition", "call") else tool_at.get(index, "")
        section = "tool_results" if tool == AS_MESSAGES else block.section
        is_opening = opens_turn(new.blocks, index)
        return Piece(section, new.layout.sizes[index], tool, is_opening, keyed(block.digest), block.by_provider)

    runs = [Run(0, 0, 0)]
    if previous:
        runs += [run for run in previous.runs if run.length]
    stops = [run.new for run in runs[1:]] + [len(new.blocks)]
    for run, stop in zip(runs, stops, strict=True):
        if run.length or stop > run.new:
            yield Edit(run.old, run.length, tuple(map(piece, range(run.new + run.length, stop))))


def _granted_breakpoints(judgement: Judgement) -> Iterator[tuple[int, float]]:
    """A provider may grant a shorter lifetime than was asked for."""
    query = judgement.inquiry.query
    for blocks, asked_s in query.breakpoints:
        entry = judgement.aftermath.entries.get(query.keys[blocks])
        yield blocks, min(asked_s, entry.lifetime_s or asked_s) if entry else asked_s


def _shared_pieces(judgement: Judgement) -> int:
    """How far the cache matched the round before. The keys say so, unless the usage has corrected them."""
    inquiry, reads = judgement.inquiry, judgement.reads
    if inquiry.previous is None:
        return 0
    comparison = inquiry.previous.comparison
    shared = max(0, common_prefix(inquiry.previous.aftermath.keys, inquiry.query.keys) - 1)
    read_blocks = Loan.of_read(inquiry.new.layout.edges, reads.billed, in_whole_pieces=True).pieces
    if judgement.blame and judgement.blame.broke_unseen:
        return min(shared, read_blocks)
    if reads.provider_knew_more and not (judgement.blame and judgement.blame.changes):
        return max(shared, min(read_blocks, comparison.known_end, len(comparison.old.blocks)))
    return shared


def _loans(judgement: Judgement, shared_pieces: int) -> Iterator[Loan]:
    inquiry, reads = judgement.inquiry, judgement.reads
    new, query = inquiry.new, inquiry.query
    found, blocked = inquiry.lookup.found, inquiry.lookup.blocked
    if found and found.entry.user != query.sender:
        yield _loan_of(found, found.entry.writer)
    if blocked and blocked.entry.user != query.sender:
        yield _loan_of(blocked, writer="")
    read_past_change = query.overlap is not None and shared_pieces > query.overlap.blocks
    if reads.provider_knew_more and not read_past_change:
        # Traffic that the proxy did not see had stored this.
        yield Loan.of_read(new.layout.edges, reads.billed, in_whole_pieces=query.rules.needs_markers)


def _loan_of(match: Match, writer: str) -> Loan:
    entry = match.entry
    return Loan(match.blocks, match.inner_tokens, entry.used_at, entry.readable_at, entry.lifetime_s, writer)


def _carried(judgement: Judgement, precedent: Precedent) -> Carried | None:
    if judgement.report.verdict != "miss":
        return None
    new, recurrence, relative = judgement.inquiry.new, precedent.recurrence, precedent.relative
    continues = judgement.inquiry.previous is not None
    end = relative.comparison.known_end if continues else recurrence.blocks
    fresh_tokens = []
    # What the cache held anyway, from whatever conversation, is nothing new either.
    found = judgement.inquiry.lookup.found
    for index in range(max(recurrence.same, found.blocks if found else 0), max(end, recurrence.blocks)):
        tokens = new.layout.tokens(index)
        recurring = recurrence.shares[index].tokens if index in recurrence.shares else 0
        if recurring != (tokens if index < end else 0):
            fresh_tokens.append((index, round(new.layout.sizes[index] * (1 - recurring / tokens))))
    return Carried(end, tuple(fresh_tokens), None if continues else _donor(relative, end))


def _donor(relative: Relative, pieces: int) -> Loan:
    old = relative.round
    reply_begins = None if old.time is None else old.time + (old.first_byte_s or 0)
    lifetime_s = old.breakpoints[0][1] if old.breakpoints else old.default_lifetime_s
    # An unmarked request wrote nothing, so its replay must learn that a marker would have been read.
    writer = relative.conversation if old.rules.needs_markers and not old.breakpoints else ""
    return Loan(pieces, 0, old.time, reply_begins, lifetime_s or None, writer)
