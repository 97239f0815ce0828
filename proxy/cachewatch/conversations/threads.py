"""Which conversation a call continues when its prompt was not recorded, so that only names and usage can tell."""

from collections.abc import Iterable

from cachewatch.apis.identity import Identity
from cachewatch.conversations.index import Notes, Tracked
from cachewatch.conversations.keys import Keys, Namespace, key_of, root_key
from cachewatch.conversations.round import Round

SMALLER_SHARE = 0.8
"""A prompt below this share of the one before has lost a real part of its history, or is another conversation's."""
MAX_OVERLAP_S = 600.0
"""Calls are reported as they end, so one may have begun this long before the latest. An older one is out of turn."""


def thread_key(namespace: Namespace, session: str, thread: str) -> int:
    return key_of(namespace, "thread", session, thread)


class ThreadKeys(Keys):
    """Names alone. No request with a real prompt looks under them, so the two kinds are never compared."""

    def __init__(self, round_: Round) -> None:
        self._round = round_
        self._key = thread_key(round_.namespace, round_.identity.session, round_.identity.thread)

    @property
    def tip(self) -> int:
        return self._key

    def ends(self) -> tuple[int, ...]:
        return ()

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


def continued_by(
    candidates: Iterable[Tracked[Notes]], identity: Identity, model: str, tokens: int, time: float | None
) -> Tracked[Notes] | None:
    """`candidates` have the call's names, and the latest comes first."""
    in_turn = (tracked for tracked in candidates if not _is_later(tracked.latest, time))
    if identity.thread:
        return next(in_turn, None)
    # A session may also hold titles and subagents. Its conversations are told apart by their models and sizes.
    known = list(in_turn)
    same_model = [tracked for tracked in known if tracked.latest.model == model]
    for group in (same_model, known):
        if grown := [tracked for tracked in group if tokens >= SMALLER_SHARE * tracked.latest.layout.total]:
            return max(grown, key=lambda tracked: tracked.latest.layout.total)
    return next(iter(same_model), None)


def _is_later(round_: Round, time: float | None) -> bool:
    return round_.time is not None and time is not None and round_.time - time > MAX_OVERLAP_S
