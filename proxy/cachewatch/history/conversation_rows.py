"""One row for each conversation, with its tally, and the columns by which it is found and sorted."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history.codec import pack, unpack
from cachewatch.history.turns import Waiting, take_turn
from cachewatch.records import Audit
from cachewatch.summary.tally import Tally

KIND = "conversations"
"""Of the turn that a writer takes for a conversation."""
PORTION_COLUMNS = "app, parent, model, run, session, user_id, tally"
_COLUMNS = (*PORTION_COLUMNS.split(", "), "time", "start", "usd", "tokens", "lost_usd")


class Portion(msgspec.Struct):
    """Some rounds of a conversation. The names are those of the latest."""

    app: str
    parent: str | None
    model: str | None
    run: str
    session: str | None
    user: str | None
    tally: Tally

    @classmethod
    def of(cls, last: Audit, tally: Tally) -> Self:
        return cls(last.app, last.parent, last.model, last.run_id, last.session, last.user, tally)

    @classmethod
    def stored(cls, row: sql.Row) -> Self:
        """From the `PORTION_COLUMNS`."""
        app, parent, model, run, session, user, blob = row
        return cls(app, parent, model, run, session, user, unpack(blob, Tally))


def add(db: Database, additions: Mapping[str, Portion], waiting: Waiting) -> None:
    due = take_turn(db, KIND, Portion, additions, waiting)
    for conversation, *row in sql.among(db, f"SELECT id, {PORTION_COLUMNS} FROM conversations WHERE id IN ({{}})", due):
        due[conversation].insert(0, Portion.stored(row))
    rows = [(conversation, *_joined(portions)) for conversation, portions in due.items()]
    sql.insert(db, f"conversations (id, {', '.join(_COLUMNS)})", rows, sql.or_update("id", *_COLUMNS))


def _joined(portions: list[Portion]) -> tuple[Any, ...]:
    """The `_COLUMNS`. The caller's own portion comes last, so its tally, which the totals share, stays as it is."""
    in_order = sorted(portions, key=lambda portion: portion.tally.last_seen or 0)
    parent = next((portion.parent for portion in reversed(in_order) if portion.parent), None)
    last, tally = in_order[-1], portions[0].tally
    for portion in portions[1:]:
        tally.merge(portion.tally)
    names = last.app, parent, last.model, last.run, last.session, last.user
    spend, times = tally.main.spend, (tally.last_seen or 0, tally.first_seen or 0)
    return *names, pack(tally), *times, spend.usd, spend.tokens, tally.main.lost.usd


def drop_before(db: Database, time: float) -> None:
    old = [conversation for (conversation,) in db.execute("SELECT id FROM conversations WHERE time < ?", (time,))]
    for chunk in sql.chunks(sql.claim(db, KIND, old)):
        db.execute(f"DELETE FROM conversations WHERE time < ? AND id IN ({sql.marks(len(chunk))})", (time, *chunk))
