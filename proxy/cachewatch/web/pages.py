"""What each page asks of the history. The templates lay it out."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cachewatch.history.conversations import Conversation, describe_conversation
from cachewatch.history.reader import Reader, StoredConversation
from cachewatch.web import details, templating
from cachewatch.web.visit import Visit

CHARTED_REQUESTS = 120
OVERVIEW_CONVERSATIONS = 6
REPLAYED_UNASKED_ROUNDS = 300
"""A longer conversation takes seconds to replay, so its page offers the replay as a link."""
LISTED_CONVERSATIONS = 40
LISTED_SUBAGENTS = 5
MAX_NESTED_ROWS = 100
MAX_DEPTH = 3
LISTED_APPS = 50
OVERVIEW_ERRORS = 5
LISTED_ERRORS = 20


class Branch(NamedTuple):
    conversation: Conversation
    depth: int
    unlisted: int
    """Its subagents that the list leaves out."""


def _tree(reader: Reader, roots: Sequence[StoredConversation]) -> list[Branch]:
    room = MAX_NESTED_ROWS

    def walk(stored: StoredConversation, depth: int) -> Iterator[Branch]:
        nonlocal room
        children = reader.subagents(stored.id, min(LISTED_SUBAGENTS, room)) if depth < MAX_DEPTH else []
        room -= len(children)
        yield Branch(describe_conversation(reader, stored), depth, reader.count_subagents(stored.id) - len(children))
        for child in children:
            yield from walk(child, depth + 1)

    return [branch for root in roots for branch in walk(root, 0)]


def _page(visit: Visit, template: str, **values: object) -> str:
    reader = visit.reader
    return templating.render(template, visit=visit, revision=reader.revision(), apps=reader.apps(LISTED_APPS), **values)


def overview(visit: Visit) -> str:
    summary = visit.summary()
    if not summary.audited:
        return _page(visit, "empty.html", summary=summary)
    roots = visit.reader.latest_conversations(visit.selection, OVERVIEW_CONVERSATIONS, roots_only=True)
    requests = visit.reader.latest_requests(visit.selection, CHARTED_REQUESTS)[::-1]
    errors = visit.reader.latest_errors(visit.selection, OVERVIEW_ERRORS)
    known = {audit.conversation for audit in errors if visit.reader.conversation(audit.conversation or "")}
    branches = _tree(visit.reader, roots)
    return _page(
        visit, "overview.html", summary=summary, requests=requests, branches=branches, errors=errors, known=known
    )


def findings(visit: Visit) -> str:
    return _page(visit, "findings.html", summary=visit.summary())


def tools(visit: Visit) -> str:
    return _page(visit, "tools.html", summary=visit.summary())


def conversations(visit: Visit) -> str:
    roots = visit.reader.latest_conversations(visit.selection, LISTED_CONVERSATIONS + 1, visit.offset, roots_only=True)
    return _list(visit, roots, parent=None)


def subagents(visit: Visit) -> str:
    parent = details.find_conversation(visit).id
    return _list(visit, visit.reader.subagents(parent, LISTED_CONVERSATIONS + 1, visit.offset), parent)


def _list(visit: Visit, roots: Sequence[StoredConversation], parent: str | None) -> str:
    branches = _tree(visit.reader, roots[:LISTED_CONVERSATIONS])
    more = len(roots) > LISTED_CONVERSATIONS
    return _page(visit, "conversations.html", branches=branches, parent=parent, step=LISTED_CONVERSATIONS, more=more)


def conversation(visit: Visit) -> str:
    stored = details.find_conversation(visit)
    fetched = visit.reader.rounds(stored.id, CHARTED_REQUESTS + 1, visit.offset)
    rounds = fetched[-CHARTED_REQUESTS:]
    fullest = max(reversed(rounds), key=lambda audit: audit.window.used_tokens if audit.window else 0, default=None)
    summary, replay = details.summarise_conversation(visit, stored), None
    if stored.tally.audited <= REPLAYED_UNASKED_ROUNDS or "what_if" in visit.query:
        replay = details.replay_conversation(visit, stored)
        summary = replay.beside_findings(summary)
    itself, *descendants = _tree(visit.reader, [stored])
    return _page(
        visit,
        "conversation.html",
        conversation=itself.conversation,
        summary=summary,
        rounds=rounds,
        fullest=fullest,
        focus=rounds[-1] if rounds and visit.query.get("window") != "fullest" else fullest,
        step=CHARTED_REQUESTS,
        more=len(fetched) > CHARTED_REQUESTS,
        replay=replay,
        subagents=descendants,
        unlisted=itself.unlisted,
        errors=visit.reader.errors(stored.id, LISTED_ERRORS),
    )


def request(visit: Visit) -> str:
    return _page(visit, "request.html", request=details.find_request(visit))


ROUTES: dict[str, Callable[[Visit], str]] = {
    "/": overview,
    "/findings": findings,
    "/tools": tools,
    "/conversations": conversations,
    "/conversations/{id}": conversation,
    "/conversations/{id}/subagents": subagents,
    "/requests/{id}": request,
}
