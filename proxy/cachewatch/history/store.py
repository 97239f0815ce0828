"""Writes a batch of audits, and all that is derived from them, in one transaction."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history import conversation_rows, database, findings, links, once, revision, totals
from cachewatch.history.codec import pack
from cachewatch.history.conversation_rows import Portion
from cachewatch.history.database import Place
from cachewatch.history.totals import (
    ALL_APPS,
    DAY,
    HOUR,
    SLICE,
    Slot,
    floor,
    merged,
    scope_of_audit,
    scope_of_set,
    scope_of_tag,
)
from cachewatch.history.turns import read_waiting
from cachewatch.records import Audit, FindingNews
from cachewatch.summary.tally import Tally

SETTLE_TRIES = 20
SETTLE_PAUSE_S = 0.05
"""About as long as another writer's transaction takes."""
AUDIT_COLUMNS = "id, time, app, conversation, record, tagged, trace_id, round"
INCIDENT_COLUMNS = "time, app, conversation, error, record, tagged"


class _Group(NamedTuple):
    """Adding an audit costs as much as merging a tally, so each is added once and only the groups fan out."""

    app: str
    tags: tuple[tuple[str, str], ...]
    start: int
    conversation: str | None


def append(db: Database, place: Place, audits: Sequence[Audit], batch: str | None = None) -> list[FindingNews]:
    """All or nothing. A probe or a token count is only counted. An audit with no time is filed under 0.

    A commit can succeed and its answer be lost. So the same audits under the same name of a `batch` are stored once.
    """
    if sql.is_shared(db):
        once.note_relayed(db, audits)
    with sql.writing(db):
        database.check_version(db, place)  # A newer process may have migrated it since it was opened.
        if batch and not once.is_new_batch(db, batch, audits):
            return []
        return write(db, once.not_yet_counted(db, audits))


def catch_up(db: Database, place: Place) -> list[FindingNews]:
    """Adds what writers have postponed, as every `append` does too."""
    return append(db, place, []) if db.execute("SELECT 1 FROM postponed LIMIT 1").fetchone() else []


def settle(db: Database, place: Place) -> list[FindingNews]:
    """For a caller that is about to read or to exit: catches up until all that is postponed by now has been added."""
    news: list[FindingNews] = []
    (last,) = db.execute("SELECT max(n) FROM postponed").fetchone()
    for _ in range(SETTLE_TRIES):
        if last is None or not db.execute("SELECT 1 FROM postponed WHERE n <= ? LIMIT 1", (last,)).fetchone():
            break
        time.sleep(SETTLE_PAUSE_S)
        news += append(db, place, [])
    return news


def write(db: Database, audits: Sequence[Audit]) -> list[FindingNews]:
    """Call it within a transaction."""
    latest: dict[str, Audit] = {}
    groups: defaultdict[_Group, Tally] = defaultdict(Tally)
    for audit in audits:
        conversation = _conversation_of(audit) if audit.result == "ok" else None
        if conversation:
            latest[conversation] = audit
        tags = tuple(sorted(audit.tags.items()))
        groups[_Group(audit.app, tags, floor(audit.time or 0, SLICE), conversation)].add(audit)
    slots, portions = _by_slot(groups), _by_conversation(groups, latest)

    sql.insert(db, f"audits ({AUDIT_COLUMNS})", [_audit_row(audit) for audit in audits if audit.result == "ok"])
    sql.insert(db, f"incidents ({INCIDENT_COLUMNS})", map(_incident_row, filter(_is_incident, audits)))
    # What other writers may want comes last, so that it is held for the shortest time.
    links.note(db, audits)
    waiting = read_waiting(db)
    conversation_rows.add(db, portions, waiting)
    totals.add(db, slots)
    revision.advance(db)
    return findings.update(db, audits, waiting)


def _conversation_of(audit: Audit) -> str:
    return audit.conversation or audit.id


def _audit_row(audit: Audit) -> sql.Row:
    place = audit.id, audit.time or 0, audit.app, _conversation_of(audit)
    return *place, pack(audit.without_text()), scope_of_audit(audit), audit.trace_id, audit.round or 0


def _is_incident(audit: Audit) -> bool:
    """Calls that went wrong or were not audited. They are apart from the rounds, since most of them are none."""
    return bool(audit.error) or audit.result not in ("ok", "ignored")


def _incident_row(audit: Audit) -> sql.Row:
    record = pack(replace(audit.without_text(), trace=None))
    return audit.time or 0, audit.app, audit.conversation, audit.error, record, scope_of_audit(audit)


def _by_conversation(groups: dict[_Group, Tally], latest: dict[str, Audit]) -> dict[str, Portion]:
    tallies: defaultdict[str | None, list[Tally]] = defaultdict(list)
    for group, tally in groups.items():
        tallies[group.conversation].append(tally)
    return {conversation: Portion.of(last, _sum(tallies[conversation])) for conversation, last in latest.items()}


def _by_slot(groups: dict[_Group, Tally]) -> dict[Slot, list[Tally]]:
    slices: defaultdict[_Group, list[Tally]] = defaultdict(list)
    for group, tally in groups.items():
        slices[group._replace(conversation=None)].append(tally)
    slots: defaultdict[Slot, list[Tally]] = defaultdict(list)
    for (app, tags, start, _), tallies in slices.items():
        tally = _sum(tallies)
        for scope in (app, ALL_APPS, scope_of_set(app, tags)) if tags else (app, ALL_APPS):
            for span in (SLICE, HOUR, DAY):
                slots[Slot(scope, span, floor(start, span))].append(tally)
        for tag in tags:
            for span in (HOUR, DAY):
                slots[Slot(scope_of_tag(*tag), span, floor(start, span))].append(tally)
    return slots


def _sum(tallies: list[Tally]) -> Tally:
    return tallies[0] if len(tallies) == 1 else merged(tallies)
