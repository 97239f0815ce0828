"""Which conversation a call continues when its prompt was not recorded, so that only names and usage can tell."""

from collections.abc import Iterable

from cachewatch.apis.call import Call
from cachewatch.apis.reply import Usage
from cachewatch.conversations.index import Notes, Tracked
from cachewatch.conversations.keys import Keys, Namespace, key_of, root_key
from cachewatch.conversations.round import Round

MAX_GROWTH = 2
"""A prompt that is more than this many times an earlier one is more likely another agent's, unless it read that one."""
CLOCK_ERROR_S = 0.25
"""A span may be closed a moment after its reply has been used."""
MAX_OVERLAP_S = 600.0
"""Calls are reported as they end, so one may have begun this long before the latest. An older one is out of turn."""


def thread_key(namespace: Namespace, session: str, thread: str) -> int:
    return key_of(namespace, "thread", session, thread)


def keys_before(call: Call, model: str, usage: Usage) -> list[int]:
    """Under which to look for the call before."""
    namespace, identity = (call.source, call.app), call.identity
    keys = [thread_key(namespace, identity.session, identity.thread)]
    if not identity.thread:
        sizes = usage.input_total, usage.input_total // MAX_GROWTH, usage.cache_read
        keys += [_size_key(namespace, identity.session, model, tokens) for tokens in sizes]
    return keys


def _size_key(namespace: Namespace, session: str, model: str, tokens: int) -> int:
    """A key holds few conversations, so side calls would push the main one out from under its session's name."""
    return key_of(namespace, "size", session, model, tokens.bit_length())


class ThreadKeys(Keys):
    """Names alone. No request with a real prompt looks under them, so the two kinds are never compared."""

    def __init__(self, round_: Round) -> None:
        self._round = round_
        self._key = thread_key(round_.namespace, round_.identity.session, round_.identity.thread)

    @property
    def tip(self) -> int:
        return self._key

    def ends(self) -> tuple[int, ...]:
        return () if self._round.identity.thread else (self._of_size(self._round.layout.total),)

    def of_stubs(self) -> list[int]:
        """A session's name alone would give a side call the stub of the main conversation."""
        if self._round.identity.thread:
            return [self._key]
        return [self._of_size(self._round.layout.total), self._of_size(self._round.layout.total // MAX_GROWTH)]

    def _of_size(self, tokens: int) -> int:
        return _size_key(self._round.namespace, self._round.identity.session, self._round.model, tokens)

    def filed(self, parent: str | None) -> set[int]:
        namespace, identity = self._round.namespace, self._round.identity
        keys = {self._key}
        if identity.thread:
            keys.add(fork_key(namespace, identity.thread))
        if identity.thread or not parent:
            keys.add(root_key(namespace, identity.thread or identity.session))
        return keys


def fork_key(namespace: Namespace, thread: str) -> int:
    """A fork names its parent's thread, but not that thread's session."""
    return key_of(namespace, "fork of", thread)


def continued_by(candidates: Iterable[Tracked[Notes]], call: Call, model: str, usage: Usage) -> Tracked[Notes] | None:
    """`candidates` have the call's names. Under one key, the latest comes first."""
    in_turn = (tracked for tracked in candidates if not _is_later(tracked.latest, call.time))
    if call.via == "transcript":
        return next(in_turn, None)
    # In telemetry, several agents or parallel calls may share the names. A wrong link would invent a miss.
    ended = (tracked for tracked in in_turn if _had_ended(tracked.latest, call.time))
    known = sorted(ended, key=lambda tracked: -tracked.last_seen)
    grown = [it for it in known if it.latest.model == model and it.latest.layout.total <= usage.input_total]
    for tracked in grown:
        if _has_read(usage, tracked.latest):
            return tracked
    if call.identity.thread:
        likely = known
    else:
        likely = [it for it in grown if usage.input_total <= MAX_GROWTH * it.latest.layout.total]
    return next(iter(likely), None)


def _has_read(usage: Usage, round_: Round) -> bool:
    """Exactly what the round left in the cache, or else nearly all of its prompt."""
    earlier = round_.reply.usage
    if earlier is None or not usage.cache_read:
        return False
    is_nearly_all = 0 <= earlier.input_total - usage.cache_read < round_.rules.tolerance_tokens
    return is_nearly_all or usage.cache_read == earlier.cache_read + earlier.cache_write


def _had_ended(round_: Round, time: float | None) -> bool:
    """A call that began nearer to the round's start than to its end ran beside it, however short the two were."""
    if round_.time is None or time is None:
        return True
    duration_s = round_.duration_s or 0
    error_s = min(CLOCK_ERROR_S, duration_s / 2) if duration_s else CLOCK_ERROR_S
    return round_.time + duration_s <= time + error_s


def _is_later(round_: Round, time: float | None) -> bool:
    return round_.time is not None and time is not None and round_.time - time > MAX_OVERLAP_S
