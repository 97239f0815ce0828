"""What each page asks of the history. The templates lay it out."""

from collections.abc import Callable, Sequence

from cachewatch.history.groups import group_by
from cachewatch.history.reader import Selection
from cachewatch.records import Audit
from cachewatch.web import details, templating
from cachewatch.web.families import branches
from cachewatch.web.visit import Visit

CHARTED_REQUESTS = 120
OVERVIEW_CONVERSATIONS = 6
REPLAYED_UNASKED_ROUNDS = 200
"""A longer conversation takes too long to replay while a page waits, so its page offers the replay as a link."""
LISTED_CONVERSATIONS = 40
LISTED_APPS = 50
LISTED_TAG_KEYS = 16
LISTED_TAG_VALUES = 10
OVERVIEW_ERRORS = 5
LISTED_ERRORS = 20


def _page(visit: Visit, template: str, **values: object) -> str:
    reader = visit.reader
    of_app = Selection(app=visit.selection.app)
    tags = {key: reader.tag_values(key, of_app, LISTED_TAG_VALUES) for key in reader.tag_keys(LISTED_TAG_KEYS)}
    menus = {"apps": reader.apps(LISTED_APPS), "tags": {key: found for key, found in tags.items() if found}}
    return templating.render(template, visit=visit, revision=reader.revision(), **menus, **values)


def _with_refused(rounds: Sequence[Audit], errors: Sequence[Audit], since: float, until: float) -> list[Audit]:
    """Puts the calls that are no round among the rounds, each ahead of the first round that came later."""
    waiting = [it for it in errors if it.result != "ok" and since <= (it.time or 0) <= until]
    waiting.sort(key=lambda it: it.time or 0)
    calls = []
    for audit in rounds:
        while waiting and (waiting[0].time or 0) <= (audit.time or 0):
            calls.append(waiting.pop(0))
        calls.append(audit)
    return calls + waiting


def overview(visit: Visit) -> str:
    reader, selection, summary = visit.reader, visit.selection, visit.summary()
    errors = reader.latest_errors(selection, CHARTED_REQUESTS)
    listed = errors[:OVERVIEW_ERRORS]
    known = {audit.conversation for audit in listed if reader.conversation(audit.conversation or "")}
    if not summary.audited:
        return _page(visit, "empty.html", summary=summary, errors=listed, known=known)
    key = visit.grouped_by
    requests = reader.latest_requests(selection, CHARTED_REQUESTS)[::-1]
    since = requests[0].time or 0 if len(requests) == CHARTED_REQUESTS else selection.start
    return _page(
        visit,
        "overview.html",
        summary=summary,
        timeline=reader.timeline(selection, visit.tally),
        groups=group_by(reader, selection, key, visit.tally, with_ballast=False) if key else None,
        calls=_with_refused(requests, errors, since, selection.end),
        branches=branches(visit, visit.listing.roots(visit.search, OVERVIEW_CONVERSATIONS)),
        errors=listed,
        known=known,
    )


def findings(visit: Visit) -> str:
    return _page(visit, "findings.html", summary=visit.summary())


def tools(visit: Visit) -> str:
    return _page(visit, "tools.html", summary=visit.summary(with_outputs=True))


def conversations(visit: Visit) -> str:
    return _list(visit, visit.listing.roots(visit.search, LISTED_CONVERSATIONS + 1, visit.offset), parent=None)


def subagents(visit: Visit) -> str:
    parent = details.find_conversation(visit).id
    return _list(visit, visit.listing.subagents(parent, visit.search)[visit.offset :], parent)


def _list(visit: Visit, roots: Sequence[str], parent: str | None) -> str:
    rows, more = branches(visit, roots[:LISTED_CONVERSATIONS]), len(roots) > LISTED_CONVERSATIONS
    return _page(visit, "conversations.html", branches=rows, parent=parent, step=LISTED_CONVERSATIONS, more=more)


def _fullest(rounds: Sequence[Audit]) -> Audit | None:
    """An estimate does not outrank a size that was billed."""
    candidates = [audit for audit in rounds if not audit.estimated] or rounds
    return max(reversed(candidates), key=lambda audit: audit.window.used_tokens if audit.window else 0, default=None)


def conversation(visit: Visit) -> str:
    """It shows the whole conversation. The filters only travel on with its links."""
    reader, stored = visit.reader, details.find_conversation(visit)
    fetched = reader.rounds(stored.id, CHARTED_REQUESTS + 1, visit.offset)
    rounds, more = fetched[-CHARTED_REQUESTS:], len(fetched) > CHARTED_REQUESTS
    since = fetched[0].time or 0 if more else Selection().start
    until = rounds[-1].time or 0 if rounds and visit.offset else Selection().end
    errors = reader.errors(stored.id, LISTED_ERRORS)
    wants_replay = stored.tally.audited <= REPLAYED_UNASKED_ROUNDS or "what_if" in visit.query
    summary, replay = details.explain_conversation(visit, stored, wants_replay)
    itself, *descendants = branches(visit.unfiltered(), [stored.id])
    fullest = _fullest(rounds)
    return _page(
        visit,
        "conversation.html",
        itself=itself,
        selected=visit.listing.figures(stored.id).selected,
        summary=summary,
        rounds=rounds,
        calls=_with_refused(rounds, reader.errors_between(stored.id, since, until, CHARTED_REQUESTS), since, until),
        fullest=fullest,
        focus=rounds[-1] if rounds and visit.query.get("window") != "fullest" else fullest,
        step=CHARTED_REQUESTS,
        more=more,
        misses=sum(ledger.verdicts.get("miss", 0) for ledger in stored.tally.ledgers.values()),
        replay=replay,
        subagents=descendants,
        errors=errors,
    )


def request(visit: Visit) -> str:
    found = details.find_request(visit)
    return _page(visit, "request.html", request=found, findings=details.findings_of_request(visit, found.audit))


ROUTES: dict[str, Callable[[Visit], str]] = {
    "/": overview,
    "/findings": findings,
    "/tools": tools,
    "/conversations": conversations,
    "/conversations/{id}": conversation,
    "/conversations/{id}/subagents": subagents,
    "/requests/{id}": request,
}
