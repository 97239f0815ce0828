"""Decides whether a prompt that came as one log record for each message is whole.

The records have no numbers, and a prompt that lost some looks like one that the app has trimmed. So the evidence is
what a prompt must be if nothing is missing. It is well formed, and each earlier reply stands where it was given:

    call 1    system user                  -> reply A, given after "system user"
    call 2    system user A result         -> reply B, given after "system user A result"
    call 3    system user B result         B is known, but not in this place, so the prompt is doubted

A *place* is a digest of the roles and the replies up to there. Other text is no part of it, so a clock or an edited
result is still compared. A prompt in which the app really removed or inserted messages is doubted too, but only that
one: the next has its last reply where it was given.

An example in a prompt can equal a reply, as a classifier's labels do. It is out of place in the same way in every
call, which a loss is not, so a place is doubted only the first time.
"""

from collections import Counter
from typing import NamedTuple

from cachewatch.apis.blocks import digest_of
from cachewatch.apis.jsonish import Object, as_list, as_text, dig
from cachewatch.lru import Lru
from cachewatch.telemetry.dialogue import SYSTEM_ROLES

REMEMBERED_CALLS = 10_000


class _Reply(NamedTuple):
    identity: int
    place: int


class Continuity:
    """Give it calls in the order in which they ended."""

    def __init__(self) -> None:
        self._replies: Lru[int, bool] = Lru(REMEMBERED_CALLS)
        self._places: Lru[int, bool] = Lru(REMEMBERED_CALLS)
        self._tokens: Lru[int, int] = Lru(REMEMBERED_CALLS)

    def trusts(self, app: str, messages: list[Object], replies: list[Object], tokens: int) -> bool:
        earlier, end = _replies_in(app, messages)
        is_in_place = self._is_in_place(earlier)
        for message in replies:
            reply = _reply_at(end, app, message)
            self._replies.setdefault(reply.identity, True)
            self._places.setdefault(reply.place, True)
        # The reply is emitted last, so without it the end of the prompt may be missing as well.
        if not replies or not is_in_place or not _is_well_formed(messages):
            return False
        return not self._was_smaller(app, messages, bool(earlier), tokens)

    def _is_in_place(self, earlier: list[_Reply]) -> bool:
        """The latest reply that is known decides. Others are examples, or were given before records came here."""
        for reply in reversed(earlier):
            if self._replies.get(reply.identity):
                was_seen_there = bool(self._places.get(reply.place))
                self._places.setdefault(reply.place, True)
                return was_seen_there
        return True

    def _was_smaller(self, app: str, messages: list[Object], has_replies: bool, tokens: int) -> bool:
        """A prompt that lost its last rounds equals an earlier one, but is billed for more."""
        if has_replies:
            # They tell conversations apart, so the system prompt is free to hold a clock.
            messages = [message for message in messages if message["role"] not in SYSTEM_ROLES]
        return self._tokens.setdefault(_digest(app, messages), tokens) < tokens


def _is_well_formed(messages: list[Object]) -> bool:
    """The user speaks first, the model does not speak last, and calls and results pair up."""
    roles = [message["role"] for message in messages if message["role"] not in SYSTEM_ROLES]
    if not roles or roles[0] != "user" or roles[-1] == "assistant":
        return False
    unanswered: Counter[str] = Counter()
    for message in messages:
        if message["role"] == "tool":
            unanswered[as_text(message.get("tool_call_id"))] -= 1
        elif message["role"] == "assistant":
            if any(unanswered.values()):
                return False
            unanswered = Counter(as_text(dig(call, "id")) for call in as_list(message.get("tool_calls")))
    return not any(unanswered.values())


def _replies_in(app: str, messages: list[Object]) -> tuple[list[_Reply], int]:
    """Also gives the place at the end of the messages."""
    replies = []
    place = _digest(app)
    for message in messages:
        if message["role"] == "assistant":
            replies.append(_reply_at(place, app, message))
            place = replies[-1].place
        else:
            place = _digest(place, message["role"])
    return replies, place


def _reply_at(place: int, app: str, message: Object) -> _Reply:
    identity = _digest(app, _identity(message))
    return _Reply(identity, _digest(place, identity))


def _identity(reply: Object) -> object:
    """What a choice shares with later prompts, which may lack its thinking or the text beside its calls."""
    calls = [dig(call, "id") or dig(call, "function") for call in as_list(reply.get("tool_calls"))]
    return calls or "".join(as_text(dig(part, "text")) for part in as_list(reply.get("content"))).strip()


def _digest(*values: object) -> int:
    return digest_of(ascii(values))
