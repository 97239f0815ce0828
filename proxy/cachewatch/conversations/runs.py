"""Which run a new conversation belongs to.

A *run* is a conversation with its subagents, titles, summaries and handoffs. Coding agents say so in their headers.
Frameworks do not, so there the text decides: a subagent's task is an argument of its parent's call, and a title, a
summary or a handoff quotes the task. That text is held for the latest conversations, and only in memory.
"""

import re
from collections import OrderedDict

from msgspec.structs import replace

from cachewatch.apis.blocks import digest_of
from cachewatch.conversations.keys import agent_sample
from cachewatch.conversations.round import Round
from cachewatch.records import AgentSample, Record
from cachewatch.text import letters_of

RUN_ID_CHARS = 12
MAX_RECENT = 256
MAX_TEXT_CHARS = 8000
MAX_USER_BLOCKS = 3
MIN_LETTERS = 20
"""Unrelated people write the same short message."""
QUOTED_LETTERS = 200
"""Of a task or an argument. A request for a title may hold only the start."""
MAX_DELAY_S = 120
"""A title or a summary is asked for as soon as there is a reason."""
MAX_CALL_S = 3600
"""How long a conversation may wait for the results of its calls."""

_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)(?:"|\Z)')
_ASKS_FOR_TITLE = re.compile(r"\btitle\b", re.IGNORECASE)


def run_of_session(new: Round) -> str:
    """Empty where the client names no session."""
    if not new.identity.session:
        return ""
    _, app = new.namespace
    return f"{digest_of(ascii((app, new.identity.session))):016x}"[:RUN_ID_CHARS]


class Kin(Record, frozen=True):
    """A conversation, as far as it can tie another to its run. Texts are their letters alone."""

    namespace: tuple[str, str]
    agent: AgentSample
    opening: bytes
    """What the user wrote before the first model turn."""
    asks_for_title: bool
    conversation: str = ""
    run: str = ""
    replied_at: float | None = None
    arguments: tuple[bytes, ...] = ()
    """The texts in the calls of its latest reply."""
    is_waiting: bool = False
    """Its latest reply made calls."""

    @classmethod
    def of(cls, new: Round) -> "Kin":
        opening = new.blocks[new.head_end : new.opening_end]
        texts = [block.text[:MAX_TEXT_CHARS] for block in opening if block.section == "user"][-MAX_USER_BLOCKS:]
        system = [block.text[:MAX_TEXT_CHARS] for block in new.blocks[: new.head_end][:MAX_USER_BLOCKS]]
        asks_for_title = not new.tools_end and any(map(_ASKS_FOR_TITLE.search, system + texts))
        return cls(new.namespace, agent_sample(new), letters_of("".join(texts)), asks_for_title)

    def quotes(self, other: "Kin") -> bool:
        """Inside words of its own. A message that only starts like another is no quotation."""
        task = other.opening[:QUOTED_LETTERS]
        return len(task) >= MIN_LETTERS and self.opening.find(task) > 0

    def repeats(self, other: "Kin") -> bool:
        return len(self.opening) >= MIN_LETTERS and self.opening == other.opening

    def is_about(self, other: "Kin") -> bool:
        """As a request for a title, a summary or a route is."""
        if self.agent.tools:
            return False
        return self.quotes(other) or (self.repeats(other) and (self.asks_for_title or bool(other.agent.tools)))

    def is_like(self, other: "Kin") -> bool:
        return self.asks_for_title == other.asks_for_title and self.agent.is_like(other.agent)


class RecentKin:
    def __init__(self) -> None:
        self._recent: OrderedDict[str, Kin] = OrderedDict()

    def note(self, new: Round, conversation: str, run: str, arguments: str, duration_s: float | None) -> None:
        values = (letters_of(value)[:QUOTED_LETTERS] for value in _STRING.findall(arguments[:MAX_TEXT_CHARS]))
        known = self._recent.pop(conversation, None)
        self._recent[conversation] = replace(
            known or Kin.of(new),
            conversation=conversation,
            run=run,
            replied_at=None if new.time is None else new.time + (duration_s or 0),
            arguments=tuple(value for value in values if len(value) >= MIN_LETTERS),
            is_waiting=bool(new.reply.called),
        )
        if len(self._recent) > MAX_RECENT:
            self._recent.popitem(last=False)

    def run_and_parent(self, new: Round) -> tuple[str, str | None]:
        """The run is empty if the conversation starts one."""
        own = Kin.of(new)
        recent = [kin for kin in reversed(self._recent.values()) if kin.namespace == new.namespace]
        waiting = [kin for kin in recent if kin.is_waiting and _is_within(kin, new, MAX_CALL_S)]
        if caller := next((kin for kin in waiting if _has_delegated(kin, own)), None):
            return caller.run, caller.conversation
        for kin in recent:
            is_handoff = kin.is_waiting and (own.quotes(kin) or (new.has_turn and own.repeats(kin)))
            is_related = is_handoff or own.is_about(kin) or kin.is_about(own)
            # A run has one agent and one title, so a second like them is the same task run again.
            if is_related and _is_within(kin, new, MAX_DELAY_S) and not _has_one_like(kin.run, own, recent):
                return kin.run, None
        return "", None


def _has_delegated(caller: Kin, new: Kin) -> bool:
    """Another run of the same agent may just have the task that this one searches for."""
    given = [value for value in caller.arguments if value in new.opening]
    return bool(given) and (not caller.is_like(new) or any(value not in caller.opening for value in given))


def _has_one_like(run: str, new: Kin, recent: list[Kin]) -> bool:
    return any(kin.run == run and kin.is_like(new) for kin in recent)


def _is_within(kin: Kin, new: Round, seconds: float) -> bool:
    return new.time is None or kin.replied_at is None or new.time - kin.replied_at <= seconds
