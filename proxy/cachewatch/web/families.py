"""Conversations as the rows of a list, with subagents under their parent."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cachewatch.history.conversations import Conversation, describe_conversation
from cachewatch.history.listing import Selected
from cachewatch.web import details
from cachewatch.web.visit import Visit

LISTED_SUBAGENTS = 5
MAX_NESTED_ROWS = 100
MAX_DEPTH = 3


class Branch(NamedTuple):
    conversation: Conversation
    figures: Selected
    depth: int
    unlisted: int
    """Its subagents that the list leaves out."""


def branches(visit: Visit, roots: Iterable[str]) -> list[Branch]:
    room = MAX_NESTED_ROWS

    def walk(conversation: str, depth: int) -> Iterator[Branch]:
        nonlocal room
        children = visit.listing.subagents(conversation, visit.search)
        listed = children[: min(LISTED_SUBAGENTS, room)] if depth < MAX_DEPTH else []
        room -= len(listed)
        described = describe_conversation(visit.reader, details.find_conversation(visit, conversation))
        yield Branch(described, visit.listing.figures(conversation), depth, len(children) - len(listed))
        for child in listed:
            yield from walk(child, depth + 1)

    return [branch for root in roots for branch in walk(root, 0)]
