"""One conversation and one request in full: what a page and its API route share."""

from msgspec.structs import replace

from cachewatch.history.conversations import Replay, replay_whole
from cachewatch.history.reader import StoredConversation
from cachewatch.records import WHOLE_EVERY_ROUNDS, Audit, CacheReport, Record
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.findings import Finding
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise
from cachewatch.web.strip import Strip, lay_out
from cachewatch.web.visit import NotFound, Visit


class RequestDetails(Record, frozen=True):
    audit: Audit
    strip: Strip | None
    previous: str | None
    next: str | None


def find_conversation(visit: Visit, conversation: str | None = None) -> StoredConversation:
    """By default, the one in the address."""
    wanted = visit.id if conversation is None else conversation
    stored = visit.reader.conversation(wanted)
    if stored is None:
        raise NotFound(f"No conversation {wanted!r:.80} is stored. It may be older than the history keeps.")
    return stored


def explain_conversation(visit: Visit, stored: StoredConversation, replays: bool) -> tuple[Summary, Replay | None]:
    # Agents of one run share their definitions, so a tool that any of them called is needed.
    called_tools = frozenset(visit.reader.tally_of_run(stored.run).main.called_tools)
    ledgers = {basis: replace(it, called_elsewhere=called_tools) for basis, it in stored.tally.ledgers.items()}
    # A conversation's own tally holds its rounds only.
    summary = _summarise(visit, replace(stored.tally, ledgers=ledgers, errors=visit.reader.count_errors(stored.id)))
    if not replays:
        return summary, None
    replay = replay_whole(visit.reader, stored, visit.config.what_if, called_tools)
    return replay.beside_findings(summary), replay


def findings_of_request(visit: Visit, audit: Audit) -> dict[str, Finding]:
    """By id, as they stand today."""
    tally = Tally()
    tally.add(audit)
    return {finding.id: finding for finding in _summarise(visit, tally).findings}


def _summarise(visit: Visit, tally: Tally) -> Summary:
    # The excerpt kept for a finding may come from another conversation, so look in this one's own requests.
    excerpts = Excerpts(visit.excerpts.finder)
    rows = [(app, row) for ledger in tally.ledgers.values() for (_, app, _), row in ledger.findings.items()]
    for app, row in sorted(rows, key=lambda pair: pair[1].last_seen or 0):
        if row.sighting:
            causes = visit.excerpts.of_request(row.sighting.request)
            excerpts.observe(Audit(id=row.sighting.request, app=app, cache=CacheReport("miss", causes=causes)))
    standings = visit.reader.standings(tally, visit.config.accepted_reasons)
    return summarise(tally, visit.config.what_if.runs_per_month, excerpts, standings)


def find_request(visit: Visit) -> RequestDetails:
    rounds = visit.reader.rounds_up_to(visit.id, WHOLE_EVERY_ROUNDS)
    if not rounds:
        raise NotFound(f"No request {visit.id!r:.80} is stored. It may be older than the history keeps.")
    audit = rounds[-1]
    if audit.cache and (causes := visit.excerpts.of_request(audit.id)):
        audit = replace(audit, cache=replace(audit.cache, causes=causes))
    return RequestDetails(
        audit=audit,
        strip=lay_out(rounds),
        previous=rounds[-2].id if len(rounds) > 1 else None,
        next=visit.reader.request_after(audit.id),
    )
