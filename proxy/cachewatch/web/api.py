"""The JSON API: the data of the pages, with every unbounded list paged."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import asdict

from cachewatch.history.groups import group_by
from cachewatch.summary.as_json import audit_fields
from cachewatch.summary.findings import Finding
from cachewatch.summary.totals import Summary
from cachewatch.web import details, families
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


def _sliced(visit: Visit, rows: Sequence[Any], show: Callable[[Any], Any] = lambda row: row) -> dict[str, Any]:
    return _paged(visit, lambda limit, offset: rows[offset : offset + limit], show)


def _finding_fields(finding: Finding) -> dict[str, Any]:
    return asdict(finding) | {"accept_line": finding.accept_line or None}


def _summary_fields(summary: Summary) -> dict[str, Any]:
    return asdict(summary) | {"findings": list(map(_finding_fields, summary.findings))}


def index(_visit: Visit) -> object:
    return {"routes": list(ROUTES)}


def unknown(_visit: Visit) -> object:
    raise NotFound(f"No such route. {ROOT} lists them.")


def status(visit: Visit) -> object:
    return {"revision": visit.reader.revision()}


def summary(visit: Visit) -> object:
    key, whole = visit.grouped_by, visit.summary(with_outputs=True)
    groups = group_by(visit.reader, visit.selection, key, visit.tally_with_outputs) if key else None
    return {"subject": visit.selection.description, **_summary_fields(whole), "by_tag": groups}


def findings(visit: Visit) -> object:
    return _sliced(visit, visit.summary().findings, _finding_fields)


def tools(visit: Visit) -> object:
    return _sliced(visit, visit.summary(with_outputs=True).main.tools.by_tool)


def timeline(visit: Visit) -> object:
    return visit.reader.timeline(visit.selection, visit.tally)


def tags(visit: Visit) -> object:
    reader = visit.reader
    found = {key: reader.tag_values(key, visit.selection, MAX_LIMIT) for key in reader.tag_keys(MAX_LIMIT)}
    return {key: values for key, values in found.items() if values}


def _listed(visit: Visit, conversations: Sequence[str]) -> list[dict[str, Any]]:
    return [asdict(described) | asdict(figures) for described, figures in families.rows(visit, conversations)]


def conversations(visit: Visit) -> object:
    page = _paged(visit, partial(visit.listing.conversations, visit.search), str)
    return page | {"items": _listed(visit, page["items"])}


def conversation(visit: Visit) -> object:
    stored = details.find_conversation(visit)
    explained, replay = details.explain_conversation(visit, stored, replays=bool(visit.integer("what_if", 1, range(2))))
    return _listed(visit, [stored.id])[0] | {
        "summary": _summary_fields(explained),
        "what_if": replay and replay.fields(),
    }


def subagents(visit: Visit) -> object:
    children = visit.listing.subagents(details.find_conversation(visit).id, visit.search)
    page = _sliced(visit, children)
    return page | {"items": _listed(visit, page["items"])}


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
    ROOT + "timeline": timeline,
    ROOT + "tags": tags,
    ROOT + "conversations": conversations,
    ROOT + "conversations/{id}": conversation,
    ROOT + "conversations/{id}/subagents": subagents,
    ROOT + "conversations/{id}/rounds": rounds,
    ROOT + "conversations/{id}/errors": conversation_errors,
    ROOT + "errors": errors,
    ROOT + "requests": requests,
    ROOT + "requests/{id}": request,
}
