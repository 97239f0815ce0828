"""One row for each finding, with its life. It is brought up to date in the transaction that stores the audits.

The relay tells of a call as it happens, but a transcript or telemetry may tell of one from long ago. Such a call adds
to a finding's cost. It neither fixes a finding that has shown since, nor reopens one that has been clean since.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history.codec import pack, unpack
from cachewatch.history.totals import ALL_APPS, DAY, merged
from cachewatch.history.turns import Waiting, take_turn
from cachewatch.records import Audit, Culprit, FindingNews
from cachewatch.summary.findings import title_of
from cachewatch.summary.ledger import OTHER, finding_key
from cachewatch.summary.lives import Chance, Life
from cachewatch.summary.tally import Tally

KIND = "findings"
"""Of the turn that a writer takes for an app."""


class _Step(NamedTuple):
    audit: Audit
    shown: dict[str, list[Culprit]]
    """By finding."""
    chance: Chance | None


class _Observed(msgspec.Struct):
    """Audits of one app."""

    audits: list[Audit]


def read_lives(db: Database, ids: Iterable[str]) -> dict[str, Life]:
    lives = (unpack(blob, Life) for (blob,) in sql.among(db, "SELECT record FROM findings WHERE id IN ({})", ids))
    return {life.id: life for life in lives}


def watched(db: Database, app: str) -> list[Life]:
    """Those whose clean chances are still being counted."""
    return [unpack(blob, Life) for (blob,) in db.execute("SELECT record FROM findings WHERE watched_in = ?", (app,))]


def update(db: Database, audits: Sequence[Audit], waiting: Waiting) -> list[FindingNews]:
    by_app: defaultdict[str, list[Audit]] = defaultdict(list)
    for audit in audits:
        if audit.result == "ok":
            by_app[audit.app].append(audit)
    additions = {app: _Observed(of_app) for app, of_app in by_app.items()}
    news: list[FindingNews] = []
    for app, parts in take_turn(db, KIND, _Observed, additions, waiting, shrink=_without_sizes).items():
        steps = [_Step(audit, _shown_by(audit), Chance.of(audit)) for part in parts for audit in part.audits]
        news += _update_app(db, app, steps)
    return news


def _without_sizes(observed: _Observed) -> _Observed:
    return _Observed(list(map(_bare, observed.audits)))


def _bare(audit: Audit) -> Audit:
    trace = audit.trace and replace(audit.trace, edits=())
    return replace(audit.without_text(), trace=trace, sections={}, ballast={}, ballast_by_tool=(), tools=())


def _update_app(db: Database, app: str, steps: list[_Step]) -> Iterator[FindingNews]:
    examples = {finding: step for step in steps for finding in step.shown}
    lives = {life.id: life for life in watched(db, app)} | read_lives(db, examples)
    for finding in examples.keys() - lives.keys():
        audit, culprit = examples[finding].audit, examples[finding].shown[finding][0]
        lives[finding] = Life(finding, app, title_of(culprit), culprit.cause, culprit.kind, audit.api or "unknown")

    # For a finding that none of them shows, their order does not matter.
    chances: defaultdict[Chance, list[Audit]] = defaultdict(list)
    for step in steps:
        if step.chance:
            chances[step.chance].append(step.audit)
    changed = []
    for life in lives.values():
        if life.id in examples or not life.api:
            yield from _follow(life, steps)
        elif clean := _clean_chances(life, chances):
            yield from _missed(life, clean)
        else:
            continue
        changed.append(life)
    write_lives(db, changed)


def _clean_chances(life: Life, chances: dict[Chance, list[Audit]]) -> list[Audit]:
    audits = (audit for chance, alike in chances.items() if life.could_show(chance) for audit in alike)
    return [audit for audit in audits if not _is_before(audit, life.last_seen)]


def _is_before(audit: Audit, time: float | None) -> bool:
    return audit.via != "relay" and audit.time is not None and time is not None and audit.time < time


def _shown_by(audit: Audit) -> dict[str, list[Culprit]]:
    """A deliberate rewrite is nothing to fix, and a provider's own misses come and go. Neither has a life."""
    shown: dict[str, list[Culprit]] = {}
    for culprit in audit.cache.causes if audit.cache else ():
        if not culprit.deliberate and culprit.cause != "unexplained":
            shown.setdefault(finding_key(culprit), []).append(culprit)
    return shown


def _follow(life: Life, steps: list[_Step]) -> Iterator[FindingNews]:
    for audit, shown, chance in steps:
        culprits = shown.get(life.id) or ([] if life.api else _of_same_kind(life, shown))
        life.has_successor |= bool(culprits) and life.id not in shown
        if culprits and _is_before(audit, life.clean_until if life.is_fixed else life.last_seen):
            _see_late(life, audit, culprits)
        elif culprits:
            was_fixed = life.is_fixed
            life.see(audit, culprits, _is_loss(audit))
            if was_fixed and life.api and life.is_news and not culprits[0].accepted:
                yield FindingNews(life.id, life.app, "open", life.title, culprits[0].place, culprits[0].fix)
        elif life.sightings and chance and life.could_show(chance) and not _is_before(audit, life.last_seen):
            yield from _missed(life, [audit])


def _see_late(life: Life, audit: Audit, culprits: list[Culprit]) -> None:
    state = life.is_fixed, life.reopened, life.clean, life.longest_clean
    life.see(audit, culprits, _is_loss(audit))
    life.is_fixed, life.reopened, life.clean, life.longest_clean = state


def _is_loss(audit: Audit) -> bool:
    return audit.cache is not None and audit.cache.verdict == "miss"


def _of_same_kind(life: Life, shown: dict[str, list[Culprit]]) -> list[Culprit]:
    return [it for culprits in shown.values() for it in culprits if (it.cause, it.kind) == (life.cause, life.kind)]


def _missed(life: Life, chances: list[Audit]) -> Iterator[FindingNews]:
    was_fixed = life.is_fixed
    life.miss(len(chances))
    life.clean_until = max(life.clean_until or 0, *(audit.time or 0 for audit in chances))
    if life.is_fixed and not was_fixed and life.is_news:
        yield life.as_news()


def write_lives(db: Database, lives: Iterable[Life]) -> None:
    rows = [(life.id, life.app if life.is_watched else None, life.last_seen or 0, pack(life)) for life in lives]
    sql.insert(db, "findings", rows, sql.or_update("id", "watched_in", "time", "record"))


def drop_before(db: Database, time: float) -> None:
    old = [unpack(blob, Life) for (blob,) in db.execute("SELECT record FROM findings WHERE time < ?", (time,))]
    apps = sql.claim(db, KIND, {life.app for life in old})
    for life in old:
        if life.app in apps:
            db.execute("DELETE FROM findings WHERE id = ? AND time < ?", (life.id, time))


def adopt_from_schema_1(db: Database) -> None:
    """Gives a life to each finding in the totals, so that it can be fixed too."""
    days = db.execute("SELECT tally FROM totals WHERE app = ? AND span = ? ORDER BY start", (ALL_APPS, DAY))
    total = merged(unpack(blob, Tally) for (blob,) in days)
    for ledger in total.ledgers.values():
        for (nature, app, finding), found in ledger.findings.items():
            if nature == "loss" and finding != OTHER and (example := found.example) and example.cause != "unexplained":
                life = Life(finding, app, title_of(example), example.cause, example.kind, api="")
                life.lost, life.runs, life.last_seen = found.cost, found.conversations, found.last_seen
                life.sightings, life.recurs, life.first_round, life.least_pause_s = 1, True, 2, example.gap_s
                write_lives(db, [life])
