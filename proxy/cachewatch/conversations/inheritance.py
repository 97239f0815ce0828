"""Which tool calls and results a request takes over from others, where they were counted already.

This is a matter of the history alone. A fork with other tools or another model can read nothing from its parent's
cache, and has inherited the parent's calls all the same.

    parent   task call-1 result-1                            its reply makes call-2
    fork     task call-1 result-1 call-2 result-2 order      only result-2 and the order are its own
"""

from collections import Counter
from collections.abc import Iterable

from cachewatch.conversations.comparison import Comparison
from cachewatch.conversations.round import Round, last_turn
from cachewatch.conversations.sequences import common_prefix
from cachewatch.records import Record


class Counted(Record, frozen=True):
    """What earlier rounds have counted of a prompt."""

    blocks: int
    calls: tuple[str, ...]
    """Of the replies that follow those blocks."""


def of_unknown_others(new: Round) -> Counted | None:
    """For a request that follows no round with tools, where it shows by itself that its calls were made elsewhere."""
    everything = Counted(len(new.blocks), ())
    if new.prompt.stands_in and new.identity.parent:
        return everything  # A subagent's transcript may open with a copy of its parent's.
    if not _only_quotes_calls(new):
        return None
    # A loop may withhold its tools to get a final answer. The results that it ends with are new.
    return all_but_newest_results(new) if new.blocks and new.blocks[-1].form == "result" else everything


def _only_quotes_calls(new: Round) -> bool:
    """A request for a summary, a title or a route shows the model another conversation, and offers it no tools."""
    if new.tools_end:
        return False
    return new.asks_for_summary or (new.offers_no_tools and _has_calls(new))


def cannot_have_called(old: Round, new: Round) -> bool:
    """The request has calls of tools, and the round before had none to call. An agent may write its calls as text."""
    return old.offers_no_tools and not old.reply.called and _has_calls(new)


def _has_calls(new: Round) -> bool:
    return any(block.form == "call" for block in new.blocks)


def all_but_newest_results(new: Round) -> Counted | None:
    """For a request that follows rounds which were audited, but whose sketches are not at hand."""
    last_call = next((at for at in reversed(range(len(new.blocks))) if new.blocks[at].form == "call"), None)
    if last_call is None:
        return None
    start = last_turn(new.blocks, last_call + 1) or 0
    return Counted(start, _calls_from(new, start))


def sends_back_other_calls(comparison: Comparison) -> bool:
    """The request adds calls that the reply before it cannot have made."""
    made = comparison.old.reply.called
    if not made and len(comparison.added_turns) <= 1:
        return False  # A recording may lack the content of its replies.
    return bool(Counter(_calls_from(comparison.new, comparison.known_end)) - Counter(made))


def inherited(new: Round, relatives: Iterable[Round]) -> Counted:
    """From the relative that has the most of its history."""
    candidates = [Counted(new.head_end, ()), *(_inherited_from(old, new) for old in relatives)]
    return max(candidates, key=lambda counted: (counted.blocks, len(counted.calls)))


def _inherited_from(old: Round, new: Round) -> Counted:
    common_call = _last_common_call(old, new)
    old_start, start = common_call or (old.head_end, new.head_end)
    length = common_prefix(old.blocks[old_start:], new.blocks[start:])
    end = start + length
    has_whole_history = length > 0 and old_start + length == len(old.blocks)
    calls = Counter(old.reply.called if has_whole_history else ())
    if common_call and old.reply.called:
        # This family's calls are counted from its replies, also that of a round whose place a fork has taken since.
        calls |= Counter(_calls_from(new, end))
    return Counted(end, tuple(calls.elements()))


def _calls_from(new: Round, start: int) -> tuple[str, ...]:
    return tuple(block.name for block in new.blocks[start:] if block.form == "call")


def _last_common_call(old: Round, new: Round) -> tuple[int, int] | None:
    """Its place in each. It ties two histories together even if a client has edited what comes before it."""
    places = {block.digest: at for at, block in enumerate(old.blocks) if block.form == "call" and block.call_id}
    for at in reversed(range(new.head_end, len(new.blocks))):
        if new.blocks[at].digest in places:
            return places[new.blocks[at].digest], at
    return None
