"""The JSON API: the data of the pages, with every unbounded list paged."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import asdict

from cachewatch.history.conversations import describe_conversation
from cachewatch.summary.as_json import audit_fields
from cachewatch.web import details
from cachewatch.web.visit import NotFound, Visit

ROOT = "/api/v1/"
DEFAULT_LIMIT = 50
MAX_LIMIT = 200


def _paged(visit: Visit, fetch: Callable[[int, int], Sequence[Any]], show: Callable[[Any], Any]) -> dict[str, Any]:
    """`fetch` takes a limit and an offset. One row more than the page tells whether another follows."""
    limit, offset = visit.integer("limit", DEFAULT_LIMIT, range(1, MAX_LIMIT + 1)), visit.offset
    rows = fetch(limit + 1, offset)
    more = visit.link(limit=limit, offset=offset + limit) if len(rows) > limit else None
    return {"items": [show(row) for row in rows[:limit]], "next": more}


def _sliced(visit: Visit, rows: Sequence[Any]) -> dict[str, Any]:
    return _paged(visit, lambda limit, offset: rows[offset : offset + limit], lambda row: row)


def index(_visit: Visit) -> object:
    return {"routes": list(ROUTES)}


def unknown(_visit: Visit) -> object:
    raise NotFound(f"No such route. {ROOT} lists them.")


def status(visit: Visit) -> object:
    return {"revision": visit.reader.revision()}


def summary(visit: Visit) -> object:
    return {"subject": visit.selection.description, **asdict(visit.summary())}


def findings(visit: Visit) -> object:
    return _sliced(visit, visit.summary().findings)


def tools(visit: Visit) -> object:
    return _sliced(visit, visit.summary().main.tools.by_tool)


def conversations(visit: Visit) -> object:
    fetch = partial(visit.reader.latest_conversations, visit.selection)
    return _paged(visit, fetch, partial(describe_conversation, visit.reader))


def conversation(visit: Visit) -> object:
    stored = details.find_conversation(visit)
    replay = details.replay_conversation(visit, stored)
    return asdict(describe_conversation(visit.reader, stored)) | {
        "summary": replay.beside_findings(details.summarise_conversation(visit, stored)),
        "what_if": replay.fields(),
    }


def subagents(visit: Visit) -> object:
    fetch = partial(visit.reader.subagents, details.find_conversation(visit).id)
    return _paged(visit, fetch, partial(describe_conversation, visit.reader))


def rounds(visit: Visit) -> object:
    stored = details.find_conversation(visit)
    return _paged(visit, lambda limit, offset: visit.reader.rounds(stored.id, limit, offset)[::-1], audit_fields)


def errors(visit: Visit) -> object:
    return _paged(visit, partial(visit.reader.latest_errors, visit.selection), audit_fields)


def conversation_errors(visit: Visit) -> object:
    return _paged(visit, partial(visit.reader.errors, details.find_conversation(visit).id), audit_fields)


def requests(visit: Visit) -> object:
    return _paged(visit, partial(visit.reader.latest_requests, visit.selection), audit_fields)


def request(visit: Visit) -> object:
    found = details.find_request(visit)
    return audit_fields(found.audit) | {"strip": found.strip, "previous": found.previous, "next": found.next}


ROUTES: dict[str, Callable[[Visit], object]] = {
    ROOT: index,
    ROOT + "status": status,
    ROOT + "summary": summary,
    ROOT + "findings": findings,
    ROOT + "tools": tools,
    ROOT + "conversations": conversations,
    ROOT + "conversations/{id}": conversation,
    ROOT + "conversations/{id}/subagents": subagents,
    ROOT + "conversations/{id}/rounds": rounds,
    ROOT + "conversations/{id}/errors": conversation_errors,
    ROOT + "errors": errors,
    ROOT + "requests": requests,
    ROOT + "requests/{id}": request,
}
