"""Conversations as the rows of a list, with subagents under their parent."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cachewatch.history.conversations import Conversation, describe_conversations
from cachewatch.history.listing import Search, Selected, Tree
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


def branches(visit: Visit, roots: Sequence[str]) -> list[Branch]:
    tree, room = visit.listing.tree(roots, visit.search), MAX_NESTED_ROWS

    def walk(conversation: str, depth: int) -> Iterator[tuple[str, int, int]]:
        nonlocal room
        children = tree[conversation]
        listed = children[: min(LISTED_SUBAGENTS, room)] if depth < MAX_DEPTH else []
        room -= len(listed)
        yield conversation, depth, len(children) - len(listed)
        for child in listed:
            yield from walk(child, depth + 1)

    places = [place for root in roots for place in walk(root, 0)]
    found = rows(visit, [conversation for conversation, _, _ in places], tree)
    return [Branch(*row, depth, unlisted) for row, (_, depth, unlisted) in zip(found, places, strict=True)]


def rows(visit: Visit, conversations: Sequence[str], tree: Tree | None = None) -> list[tuple[Conversation, Selected]]:
    """The conversations must be stored."""
    figures = visit.listing.figures_of_each(conversations, tree or visit.listing.tree(conversations, Search()))
    described = describe_conversations(visit.reader, visit.reader.conversations(conversations))
    return [(conversation, figures[conversation.id]) for conversation in described]
