"""One conversation and one request in full: what a page and its API route share."""

from msgspec.structs import replace

from cachewatch.history.conversations import Replay, replay_whole
from cachewatch.history.reader import StoredConversation
from cachewatch.records import WHOLE_EVERY_ROUNDS, Audit, Record
from cachewatch.summary.totals import Summary, summarise
from cachewatch.web.strip import Strip, lay_out
from cachewatch.web.visit import NotFound, Visit


class RequestDetails(Record, frozen=True):
    audit: Audit
    strip: Strip | None
    previous: str | None
    next: str | None


def find_conversation(visit: Visit) -> StoredConversation:
    stored = visit.reader.conversation(visit.id)
    if stored is None:
        raise NotFound(f"No conversation {visit.id!r:.80} is stored. It may be older than the history keeps.")
    return stored


def summarise_conversation(visit: Visit, stored: StoredConversation) -> Summary:
    # A conversation's own tally holds its rounds only.
    tally = replace(stored.tally, errors=visit.reader.count_errors(stored.id))
    summary = summarise(tally, visit.config.what_if.runs_per_month)
    # The excerpt kept for a finding may come from another conversation, so look in this one's own request.
    findings = []
    for finding in summary.findings:
        culprits = visit.excerpts.of_request(finding.latest.request) if finding.latest else ()
        own = next((it for it in culprits if (it.label, it.path) == (finding.label, finding.path)), None)
        findings.append(replace(finding, before=own.before, after=own.after) if own else finding)
    return replace(summary, findings=findings)


def replay_conversation(visit: Visit, stored: StoredConversation) -> Replay:
    return replay_whole(visit.reader, stored, visit.config.what_if)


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
