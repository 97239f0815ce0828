"""The rounds that came between a request and its precedent, and were audited apart from both.

Telemetry may have the content of only some rounds. The others still used the cache, and their replies' calls of tools
have been counted. For example, with a lifetime of five minutes:

    at 0:00   round 1, with content
    at 3:00   round 2, by usage alone      it read what round 1 stored, and asked for a tool
    at 6:00   round 3, with content        its precedent is round 1, but nothing has expired and that call is not new
"""

from msgspec.structs import replace

from cachewatch.apis.prompt import Interim
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.aftermath import Aftermath
from cachewatch.diagnosis.precedent import Relative


def narrowed(new: Round, previous: Relative | None) -> Round:
    """The source offers any recent calls of the same caller. This keeps those that can be rounds before `new`."""
    offered = new.prompt.interim if _may_skip_rounds(new, previous) else ()
    between = tuple(call for call in offered if _may_be_between(call, new, previous))
    return replace(new, prompt=replace(new.prompt, interim=between))


def _may_skip_rounds(new: Round, previous: Relative | None) -> bool:
    if previous is None:
        # Only a prompt that already holds a reply can have had rounds before it.
        return new.has_turn
    # One reply is that of the round before. Any more were given in between.
    return new.prompt.stands_in or len(previous.comparison.added_turns) > 1


def _may_be_between(call: Interim, new: Round, previous: Relative | None) -> bool:
    if new.time is None or call.time > new.time:
        return False
    if previous is None:
        return True
    old = previous.round
    if old.time is None or call.time <= old.time:
        return False
    if new.prompt.stands_in:
        # Without content, only the sizes can tell.
        return old.layout.total <= call.input_tokens <= new.layout.total
    return True


def kept_alive(aftermath: Aftermath, new: Round) -> Aftermath:
    """A round in between read these entries, or else wrote them again.

    They get another user, so that the trace lends them to a replay, which lacks that round too.
    """
    time = max(call.time for call in new.prompt.interim)
    idle = {key: entry for key, entry in aftermath.entries.items() if (entry.used_at or 0) < time}
    refreshed = {key: replace(entry, used_at=time, user="") for key, entry in idle.items()}
    return replace(aftermath, entries=aftermath.entries | refreshed)
