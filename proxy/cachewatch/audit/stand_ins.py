"""A round for a call whose prompt was not recorded. Blocks without text *stand in* for it, and usage sizes them.

A thread is taken to grow at its end, which is what a healthy agent does. So the model of the cache expects each call
to read what the one before stored, and a shortfall is put down only to what is known: time, the model, a setting, or
a hint of the source. Only `cuts` change earlier blocks. For example, with a transcript that shows one tool call and its
result between two calls:

    usage 20,000    unseen 19,950 | user 50
    usage 23,000    unseen 19,950 | user 50 | call 100 | result 2,900       expected read: 20,000
    usage  6,000    unseen 6,000                                            a compaction, with nothing to expect
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

from cachewatch.apis.blocks import Block, Recent, digest_of
from cachewatch.apis.call import Call, Stretch
from cachewatch.apis.prompt import Slot
from cachewatch.apis.reply import Usage
from cachewatch.audit.cuts import Cuts, dropped_thinking, shortened_results
from cachewatch.audit.reading import Reading
from cachewatch.audit.rounds import parameters_of, particulars_of
from cachewatch.cache.rules import Rules
from cachewatch.conversations.comparison import Change, Comparison
from cachewatch.conversations.round import Round
from cachewatch.conversations.sequences import Run
from cachewatch.sketches.packing import seal_all
from cachewatch.tokens.estimate import TextCounts, text_counts
from cachewatch.tokens.layout import PLAUSIBLE_FACTOR, Layout

SMALLER_SHARE = 0.8
"""A prompt below this share of the one before has lost a real part of its history."""
MAX_BLOCKS = 20_000
"""A thread that never ends starts afresh here, so that it stays bounded."""
PATH = "(not recorded)"

_UNSEEN = Stretch("unseen")
_UNSEEN_TURN = Stretch("unseen", role="assistant")

_Sized = list[tuple[Stretch, int]]


class StandIn(NamedTuple):
    new: Round
    comparison: Comparison | None
    """With the call before, unless nothing is known to be left of that one's prompt."""


def stand_in(call: Call, usage: Usage, reading: Reading, rules: Rules, old: Round | None, seed: str) -> StandIn:
    """`old` is the call before, and `seed` is unique to this one."""
    shared = _blocks_left(call, old) if old else 0
    cuts = _cuts(call, usage, rules, old, shared) if old and old.model == reading.model else {}
    is_compacted = old is not None and _is_compacted(call, usage, old, reading.model, cuts)
    if old is None or is_compacted or not 0 < shared <= MAX_BLOCKS:
        if old and is_compacted and not call.forks:
            usage = replace(usage, compacted_from=old.layout.total)
        sized = _opening(call.added, usage)
        layout = _layout([0], [], 1.0, _counts(sized), usage)
        return StandIn(_round(reading, rules, usage, None, 0, _blocks(sized, seed), layout), None)
    if cuts:
        return _after_cuts(call, usage, reading, rules, old, shared, cuts, seed)

    edges, scale, size = old.layout.edges[: shared + 1], old.layout.scale, _prompt_tokens(usage)
    if size < edges[-1]:
        # Another tokenizer counts it, or something was dropped. Where is not known, so all of it shrinks alike.
        shrink = size / (edges[-1] + _guess(call.added))
        edges, scale = [int(edge * shrink) for edge in edges], scale * shrink
    sized = _growth(call.added, size - edges[-1])
    layout = _layout(edges, old.layout.sizes[:shared], scale, _counts(sized), usage)
    new = _round(reading, rules, usage, old, shared, _blocks(sized, seed), layout)
    return StandIn(new, Comparison(old, new, shared, runs=[Run(0, 0, shared)], known_end=shared))


def _cuts(call: Call, usage: Usage, rules: Rules, old: Round, end: int) -> Cuts:
    size = _prompt_tokens(usage)
    cuts = shortened_results(call, old, end) or dropped_thinking(call, size, usage.cache_read, rules, old, end)
    return cuts if cuts and old.layout.edges[min(cuts)] < size else {}


def _after_cuts(
    call: Call, usage: Usage, reading: Reading, rules: Rules, old: Round, end: int, cuts: Cuts, seed: str
) -> StandIn:
    """What lies ahead of the first cut keeps its size. The rest is made to fit the usage."""
    shared = min(cuts)
    first_cut, offset = cuts[shared], old.layout.edges[shared]
    added = call.added
    if first_cut.left is None:
        added = tuple(stretch for stretch in added if stretch.form != "thinking")
    kept, counts = _left_by(cuts, old, range(shared, end), seed)
    room = _prompt_tokens(usage) - offset
    if room < sum(counts):
        whole = sum(counts) + _guess(added)
        counts = [tokens * room // whole for tokens in counts]
    grown = _growth(added, room - sum(counts))
    edges, sizes = old.layout.edges[: shared + 1], old.layout.sizes[:shared]
    layout = _layout(edges, sizes, old.layout.scale, counts + _counts(grown), usage)
    new = _round(reading, rules, usage, old, shared, kept + _blocks(grown, seed), layout)

    block, freed = old.blocks[shared], old.layout.edges[end] - offset - sum(counts)
    change = Change("messages", first_cut.kind, PATH, shared, offset, offset, block=block, freed_tokens=freed)
    comparison = Comparison(
        old, new, shared, [change], runs=[Run(0, 0, shared)], akin=set(range(shared, end)), known_end=shared + len(kept)
    )
    return StandIn(new, comparison)


def _left_by(cuts: Cuts, old: Round, indexes: range, seed: str) -> tuple[list[Block], list[int]]:
    """The blocks, and their tokens."""
    blocks, counts = [], []
    for index in indexes:
        cut = cuts.get(index)
        if cut is None:
            blocks.append(old.blocks[index])
            counts.append(old.layout.tokens(index))
        elif cut.left:
            blocks += _blocks([(cut.left, cut.tokens)], f"{seed} {index}")
            counts.append(cut.tokens)
    return blocks, counts


def _blocks_left(call: Call, old: Round) -> int:
    if call.rewound_to is None:
        return len(old.blocks)
    return bisect_right(old.layout.edges, call.rewound_to) - 1


def _prompt_tokens(usage: Usage) -> int:
    """The sum over a server-side loop is not the size of the prompt."""
    return min(usage.context_tokens or usage.input_total, usage.input_total)


def _is_compacted(call: Call, usage: Usage, old: Round, model: str, cuts: Cuts) -> bool:
    if call.identity.follows_compaction:
        return True
    if call.rewound_to is not None:
        return False
    freed = sum(old.layout.tokens(index) - cut.tokens for index, cut in cuts.items())
    # Another model may count the same text as fewer tokens.
    return model == old.model and _prompt_tokens(usage) < SMALLER_SHARE * (old.layout.prompt_tokens - freed)


def _guess(stretches: Iterable[Stretch]) -> int:
    return sum(stretch.tokens for stretch in stretches)


def _opening(added: Sequence[Stretch], usage: Usage) -> _Sized:
    """What was not recorded comes first. It is cut where the read ended, since an entry of the cache ends there."""
    size = _prompt_tokens(usage)
    recorded = min(size, _guess(added))
    read = min(usage.cache_read, size - recorded)
    unseen = [(_UNSEEN, tokens) for tokens in (read, size - recorded - read) if tokens]
    return unseen + _shared_out(added, recorded)


def _growth(added: Sequence[Stretch], tokens: int) -> _Sized:
    if not added:
        # A model's turn and the answer to it, so that the rounds can be told apart.
        return [(_UNSEEN_TURN, 0), (_UNSEEN, tokens)] if tokens else []
    guess = _guess(added)
    if tokens <= guess * PLAUSIBLE_FACTOR:
        return _shared_out(added, tokens)
    return [*_shared_out(added, guess), (_UNSEEN, tokens - guess)]


def _shared_out(added: Sequence[Stretch], tokens: int) -> _Sized:
    """In proportion to their lengths, and adding up exactly."""
    running = list(accumulate(stretch.tokens for stretch in added))
    sized, start = [], 0
    for stretch, guess in zip(added, running, strict=True):
        end = tokens * guess // running[-1]
        sized.append((stretch, end - start))
        start = end
    return sized


def _counts(sized: _Sized) -> list[int]:
    return [tokens for _, tokens in sized]


def _layout(edges: list[int], sizes: list[int], scale: float, tokens: list[int], usage: Usage) -> Layout:
    edges = edges[:-1] + list(accumulate(tokens, initial=edges[-1]))
    sizes = sizes + [round(count / scale) for count in tokens]
    return Layout(usage.input_total, usage.input_total, 0, 0, "unseen", edges, sizes, scale)


def _blocks(sized: _Sized, seed: str) -> list[Block]:
    blocks = []
    first_digest = digest_of(seed)
    for number, (stretch, tokens) in enumerate(sized):
        digest = first_digest ^ number
        named = stretch.form, stretch.role, stretch.section, stretch.tool, stretch.call_id
        blocks.append(Block(digest, stretch.content or digest, *named, stretch.chars, 0, None, facts=_facts(tokens)))
    return blocks


@lru_cache(maxsize=20_000)
def _facts(tokens: int) -> bytes:
    """Those of a block that has a size and no text."""
    block = Block(0, 0, "other", "user", "unseen", "", 0, 0, 0, None, recent=Recent("", "", _blank_memo()))
    text_counts.note(block, TextCounts(tokens, 0, 0, 0))
    seal_all([block])
    return block.facts


@cache
def _blank_memo() -> dict[object, object]:
    """Shared, so that what derives from no text is derived once."""
    return {}


def _round(
    reading: Reading, rules: Rules, usage: Usage, old: Round | None, shared: int, added: list[Block], layout: Layout
) -> Round:
    blocks = old.blocks[:shared] + added if old else added
    slots = (old.slots[:shared] if old else []) + [Slot(block, PATH) for block in added]
    # Markers that were not recorded are taken to be well placed: here, and where the call before ended.
    ends = sorted({shared or 1, len(blocks)})
    lifetime_s = _lifetime_s(usage, rules, old)
    return Round(
        **particulars_of(reading),
        scope={"upstream": reading.host},
        routing={},
        parameters=parameters_of(reading.prompt, rules, []),
        reply=reading.reply if usage is reading.reply.usage else replace(reading.reply, usage=usage),
        rules=rules,
        slots=slots,
        blocks=blocks,
        tools_end=0,
        head_end=0,
        held=range(0),
        breakpoints=[(end, lifetime_s) for end in ends] if rules.heeds_markers else [],
        layout=layout,
        asks_for_summary=reading.identity.asks_for_summary,
        summary_sample=0,
        reply_slots=[],
        bookmark=None,
    )


def _lifetime_s(usage: Usage, rules: Rules, old: Round | None) -> float:
    """Only a write shows which lifetime the client asks for."""
    if usage.cache_write_long and rules.long_lifetime_s:
        return rules.long_lifetime_s
    if old and old.breakpoints and not usage.cache_write:
        return old.breakpoints[-1][1]
    return rules.lifetime_s or 0.0
