"""Which run a new conversation belongs to.

A *run* is a conversation with its subagents, titles, summaries and handoffs. Coding agents say so in their headers.
Frameworks do not, so there the text decides: a subagent's task is an argument of its parent's call, and a request for
a title quotes the task. That text is held for the latest conversations, and only in memory.
"""

from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass

from cachewatch.apis.blocks import digest_of
from cachewatch.conversations.round import Round
from cachewatch.text import letters_of

RUN_ID_CHARS = 12
MAX_RECENT = 256
MAX_TEXT_CHARS = 8000
MIN_TASK_LETTERS = 20
"""Unrelated people write the same short message."""
SAMPLE_LETTERS = 60
MAX_DELAY_S = 120
"""A subagent or a title request starts as soon as there is a reason for it."""
_LAST_BLOCKS = 3


def run_of_session(new: Round) -> str:
    """Empty where the client names no session."""
    if not new.identity.session:
        return ""
    _, app = new.namespace
    return f"{digest_of(ascii((app, new.identity.session))):016x}"[:RUN_ID_CHARS]


@dataclass(frozen=True, slots=True)
class Kin:
    """The latest round of a conversation, as far as it can tie another to its run."""

    conversation: str
    run: str
    namespace: tuple[str, str]
    replied_at: float | None
    has_tools: bool
    task: bytes
    """The letters of the user's latest message."""
    arguments: bytes
    """The letters of the calls in its reply."""


class RecentKin:
    def __init__(self) -> None:
        self._recent: OrderedDict[str, Kin] = OrderedDict()

    def note(self, new: Round, conversation: str, run: str, arguments: str, duration_s: float | None) -> None:
        earlier = self._recent.pop(conversation, None)
        self._recent[conversation] = Kin(
            conversation,
            run,
            new.namespace,
            None if new.time is None else new.time + (duration_s or 0),
            has_tools=new.tools_end > 0,
            task=_task(new) or (earlier.task if earlier else b""),
            arguments=letters_of(arguments[:MAX_TEXT_CHARS]),
        )
        if len(self._recent) > MAX_RECENT:
            self._recent.popitem(last=False)

    def caller_of(self, new: Round, same_agent: Collection[str]) -> Kin | None:
        """The conversation whose call holds the task. Runs of the `same_agent` may just have searched for it."""
        task = _task(new)
        if len(task) < MIN_TASK_LETTERS:
            return None
        # A framework may put words of its own around the argument.
        start = max(0, (len(task) - SAMPLE_LETTERS) // 2)
        sample = task[start : start + SAMPLE_LETTERS]
        return next(
            (kin for kin in self._near(new) if sample in kin.arguments and kin.conversation not in same_agent), None
        )

    def with_task_of(self, new: Round, taken_runs: Collection[str]) -> Kin | None:
        """A title request and its agent, in either order. `taken_runs` have a conversation like the new one."""
        task, has_tools = _task(new), new.tools_end > 0
        for kin in self._near(new):
            if kin.run in taken_runs or (task == kin.task and has_tools == kin.has_tools):
                continue
            if not has_tools and _quotes(task, kin.task):
                return kin
            if not kin.has_tools and _quotes(kin.task, task):
                return kin
        return None

    def _near(self, new: Round) -> list[Kin]:
        """The latest first."""
        return [
            kin for kin in reversed(self._recent.values()) if kin.namespace == new.namespace and _is_in_time(kin, new)
        ]


def _is_in_time(kin: Kin, new: Round) -> bool:
    return new.time is None or kin.replied_at is None or new.time - kin.replied_at <= MAX_DELAY_S


def _quotes(text: bytes, task: bytes) -> bool:
    return len(task) >= MIN_TASK_LETTERS and task in text


def _task(new: Round) -> bytes:
    asked = (block for block in reversed(new.blocks[-_LAST_BLOCKS:]) if block.section == "user")
    return next((letters_of(block.text[:MAX_TEXT_CHARS]) for block in asked), b"")
