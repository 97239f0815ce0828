"""Queries over one consistent snapshot of the history."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history import database, revision, totals, unstored
from cachewatch.history.codec import unpack
from cachewatch.history.database import Place
from cachewatch.history.findings import read_lives, watched
from cachewatch.history.listing import Listing
from cachewatch.history.selection import Selection as Selection
from cachewatch.history.spans import cover, scopes_of
from cachewatch.history.timeline import Timeline, read_brief, read_timeline
from cachewatch.history.totals import HOUR, Stretch, merged
from cachewatch.records import Audit
from cachewatch.summary.lives import Life
from cachewatch.summary.standings import Standings
from cachewatch.summary.tally import Tally

_NEWEST_FIRST = "ORDER BY time DESC, n DESC"
_CONVERSATIONS = "SELECT id, app, parent, model, tally, run FROM conversations AS c"


class StoredConversation(NamedTuple):
    id: str
    app: str
    parent: str | None
    model: str | None
    tally: Tally
    run: str = ""


def _conversation(
    id: str, app: str, parent: str | None, model: str | None, blob: bytes, run: str
) -> StoredConversation:
    return StoredConversation(id, app, parent, model, unpack(blob, Tally), run)


@contextmanager
def read_history(path: Place) -> Iterator["Reader"]:
    """Takes a file, or what `history_of` returns. Raises HistoryError, also for damage that only a query meets."""
    with database.explained(path), closing(database.open_for_reading(path)) as db:
        db.execute("BEGIN")
        yield Reader(db, unstored.read(path.with_name(unstored.FILE_NAME)) if isinstance(path, Path) else ())


class Reader:
    def __init__(self, db: Database, missing: Sequence[unstored.Missing] = ()) -> None:
        self._db, self._missing = db, missing

    def revision(self) -> int:
        """Changes whenever the history does."""
        return revision.read(self._db) + len(self._missing)

    def apps(self, limit: int) -> list[str]:
        # The other scopes open with a control character, and so sort first.
        query = "SELECT DISTINCT app FROM totals WHERE span = ? AND app >= ' ' ORDER BY app LIMIT ?"
        return [app for (app,) in self._db.execute(query, (HOUR, limit))]

    def tag_keys(self, limit: int) -> list[str]:
        return [key for (key,) in self._db.execute("SELECT DISTINCT key FROM tags ORDER BY key LIMIT ?", (limit,))]

    def tag_values(self, key: str, selection: Selection, limit: int) -> list[str]:
        """The latest first. Some may have no request in the period."""
        of_app = "" if selection.app is None else "AND app = :app"
        tagged = f"AND tagged IN ({selection.tagged_scopes})" if selection.tags else ""
        query = (
            f"SELECT value FROM tags WHERE key = :key AND time >= :since {of_app} {tagged}"
            " GROUP BY value ORDER BY max(time) DESC, value LIMIT :limit"
        )
        return [value for (value,) in self._db.execute(query, selection.values(key=key, limit=limit))]

    def tags_of(self, conversation: str) -> list[tuple[str, str]]:
        return self.tags_of_each([conversation])[conversation]

    def tags_of_each(self, conversations: Collection[str]) -> dict[str, list[tuple[str, str]]]:
        query = (
            "SELECT DISTINCT conversation, key, value FROM tags JOIN tagged_conversations USING (tagged)"
            " WHERE conversation IN ({})"
        )
        tags: dict[str, list[tuple[str, str]]] = {conversation: [] for conversation in conversations}
        for conversation, key, value in sorted(sql.among(self._db, query, tags)):
            tags[conversation].append((key, value))
        return tags

    def tally(self, selection: Selection, with_outputs: bool = True) -> Tally:
        """From stored totals. Only a start or an end within a slice reads single audits.

        Without the outputs it is twice as fast, and the sizes of the tools' outputs are not to be used.
        """
        parts = list(cover(self._db, selection))
        stretches = [(part, scopes_of(self._db, selection, part.span)) for part in parts if isinstance(part, Stretch)]
        tally = totals.read(self._db, stretches, with_outputs)
        for part in parts:
            if isinstance(part, Selection):
                self._add_audits(tally, part)
        # These counts have lost their tags.
        for missing in () if selection.tags else (*self._missing, *unstored.read_shared(self._db, selection)):
            if selection.start <= missing.time < selection.end and selection.app in (None, missing.app):
                tally.merge(missing.tally())
        return tally

    def brief_tally(self, selection: Selection) -> Tally:
        """Only the runs, the spend, the loss and the share from cache. It is many times faster than `tally`."""
        return read_brief(self._db, selection)

    def timeline(self, selection: Selection, whole: Tally) -> Timeline:
        """`whole` is the tally of the selection."""
        return read_timeline(self._db, selection, whole)

    def listing(self, selection: Selection) -> Listing:
        return Listing(self._db, selection)

    def _add_audits(self, tally: Tally, selection: Selection) -> None:
        for table in ("audits", "incidents"):
            for audit in self._audits(f"WHERE {selection.where(table)} ORDER BY time", selection.values(), table):
                # A cut stream is in both tables.
                if table == "audits" or audit.result != "ok":
                    tally.add(audit)

    def standings(self, tally: Tally, accepted: Mapping[str, str]) -> Standings:
        """Of the tally's findings. `accepted` has the reasons of the configuration."""
        ids = {finding for ledger in tally.ledgers.values() for _, _, finding in ledger.findings}
        return Standings(read_lives(self._db, ids), accepted)

    def watched_findings(self, app: str) -> list[Life]:
        return watched(self._db, app)

    def conversation(self, conversation: str) -> StoredConversation | None:
        return next(iter(self._conversations("WHERE id = ?", (conversation,))), None)

    def conversations(self, ids: Sequence[str]) -> list[StoredConversation]:
        """Those that are stored, in the order given."""
        found = {row[0]: _conversation(*row) for row in sql.among(self._db, _CONVERSATIONS + " WHERE id IN ({})", ids)}
        return [found[conversation] for conversation in ids if conversation in found]

    def latest_conversations(
        self, selection: Selection, limit: int, offset: int = 0, roots_only: bool = False
    ) -> list[StoredConversation]:
        """A subagent whose parent is not in the selection counts as a root."""
        where = selection.where_conversations("c")
        if roots_only:
            parent = f"SELECT 1 FROM conversations AS p WHERE p.id = c.parent AND {selection.where_conversations('p')}"
            where += f" AND NOT EXISTS ({parent})"
        clauses = f"WHERE {where} ORDER BY time DESC, id LIMIT :limit OFFSET :offset"
        return self._conversations(clauses, selection.values(limit=limit, offset=offset))

    def costliest_conversations(self, selection: Selection, limit: int) -> list[StoredConversation]:
        return self._conversations(
            f"WHERE {selection.where_conversations('c')} ORDER BY usd DESC, tokens DESC, time, id LIMIT :limit",
            selection.values(limit=limit),
        )

    def within(self, stored: StoredConversation, selection: Selection) -> StoredConversation:
        """With the figures of only those of its rounds that the selection has."""
        first, last = stored.tally.first_seen or 0, stored.tally.last_seen or 0
        where, values = f"conversation = :id AND {selection.where('audits')}", selection.values(id=stored.id)
        if selection.start <= first and last < selection.end:
            count = f"SELECT count(*) FROM audits WHERE {where}"
            if not selection.tags or self._db.execute(count, values).fetchone()[0] == stored.tally.audited:
                return stored
        tally = Tally()
        for audit in self._audits(f"WHERE {where} ORDER BY round, n", values):
            tally.add(audit)
        return stored._replace(tally=tally)

    def subagents(self, parent: str, limit: int, offset: int = 0) -> list[StoredConversation]:
        return self._conversations("WHERE parent = ? ORDER BY time DESC, id LIMIT ? OFFSET ?", (parent, limit, offset))

    def count_subagents(self, parent: str) -> int:
        return int(self._db.execute("SELECT count(*) FROM conversations WHERE parent = ?", (parent,)).fetchone()[0])

    def tally_of_run(self, run: str) -> Tally:
        blobs = self._db.execute("SELECT tally FROM conversations WHERE run = ?", (run,))
        return merged(unpack(blob, Tally) for (blob,) in blobs)

    def lent_pieces(self, conversation: str) -> int:
        """The longest prefix that other conversations read of what this one wrote."""
        found = self._db.execute("SELECT max(pieces) FROM loans WHERE writer = ?", (conversation,)).fetchone()
        return int(found[0] or 0)

    def _conversations(self, clauses: str, values: Any) -> list[StoredConversation]:
        return [_conversation(*row) for row in self._db.execute(f"{_CONVERSATIONS} {clauses}", values)]

    def latest_requests(self, selection: Selection, limit: int, offset: int = 0) -> list[Audit]:
        """Newest first."""
        order = "ORDER BY time DESC, n DESC"
        if selection.tags:
            # PostgreSQL would go back through all requests until it has met enough that have the tags. It plans a
            # subquery with a limit of its own apart, and then uses their index.
            selection = self._without_older(selection, limit + offset)
            selected = f"SELECT n, time FROM audits WHERE {selection.where('audits')} LIMIT {2**62}"
            candidates = f"SELECT n FROM ({selected}) AS selected"
        else:
            candidates = f"SELECT n FROM audits WHERE {selection.where('audits')}"
        # They are chosen first, so that only the records that are wanted are read.
        chosen = f"{candidates} {order} LIMIT :limit OFFSET :offset"
        return self._audits(f"WHERE n IN ({chosen}) {order}", selection.values(limit=limit, offset=offset))

    def _without_older(self, selection: Selection, requests: int) -> Selection:
        """It starts where one of its sets of tags alone has more than that many requests left."""
        of_scope = "SELECT time FROM audits WHERE tagged = scopes.tagged AND time >= :since AND time < :until"
        nth = f"{of_scope} ORDER BY time DESC LIMIT 1 OFFSET :offset"
        query = f"SELECT max(({nth})) FROM ({selection.tagged_scopes}) AS scopes"
        (since,) = self._db.execute(query, selection.values(offset=requests)).fetchone()
        return selection if since is None else selection._replace(since=since)

    def latest_errors(self, selection: Selection, limit: int, offset: int = 0) -> list[Audit]:
        """Error replies and cut streams, newest first."""
        clauses = f"WHERE {selection.where('incidents')} AND error NOTNULL {_NEWEST_FIRST} LIMIT :limit OFFSET :offset"
        return self._audits(clauses, selection.values(limit=limit, offset=offset), table="incidents")

    def errors(self, conversation: str, limit: int, offset: int = 0) -> list[Audit]:
        clauses = f"WHERE conversation = ? AND error NOTNULL {_NEWEST_FIRST} LIMIT ? OFFSET ?"
        return self._audits(clauses, (conversation, limit, offset), table="incidents")

    def errors_between(self, conversation: str, first: float, last: float, limit: int) -> list[Audit]:
        clauses = f"WHERE conversation = ? AND time BETWEEN ? AND ? AND error NOTNULL {_NEWEST_FIRST} LIMIT ?"
        return self._audits(clauses, (conversation, first, last, limit), table="incidents")

    def count_errors(self, conversation: str) -> dict[str, int]:
        query = "SELECT error, count(*) FROM incidents WHERE conversation = ? AND error NOTNULL GROUP BY error"
        return dict(self._db.execute(query, (conversation,)).fetchall())

    def errors_of_each(self, conversations: Collection[str]) -> dict[str, int]:
        """How many, for those that have any."""
        query = "SELECT conversation, count(error) FROM incidents WHERE conversation IN ({}) GROUP BY conversation"
        return dict(sql.among(self._db, query, conversations))

    def last_round_of_each(self, conversations: Collection[str]) -> dict[str, Audit]:
        last = "SELECT record FROM audits WHERE conversation = c.id ORDER BY round DESC, n DESC LIMIT 1"
        rows = sql.among(self._db, f"SELECT id, ({last}) FROM conversations AS c WHERE id IN ({{}})", conversations)
        return {conversation: unpack(blob, Audit) for conversation, blob in rows if blob}

    def rounds(self, conversation: str, limit: int, offset: int = 0) -> list[Audit]:
        """A conversation's last `limit` requests before its last `offset`, oldest first."""
        clauses = "WHERE conversation = ? ORDER BY round DESC, n DESC LIMIT ? OFFSET ?"
        return self._audits(clauses, (conversation, limit, offset))[::-1]

    def rounds_up_to(self, request: str, limit: int) -> list[Audit]:
        """A request, last, after those that led to it. Empty if it is not stored."""
        clauses = "WHERE conversation = ? AND (round, n) <= (?, ?) ORDER BY round DESC, n DESC LIMIT ?"
        return self._audits(clauses, (*self._find(request), limit))[::-1]

    def request_after(self, request: str) -> str | None:
        query = "SELECT id FROM audits WHERE conversation = ? AND (round, n) > (?, ?) ORDER BY round, n LIMIT 1"
        found = self._db.execute(query, self._find(request)).fetchone()
        return found[0] if found else None

    def _find(self, request: str) -> tuple[str | None, int | None, int | None]:
        found = self._db.execute(
            "SELECT conversation, round, n FROM audits WHERE id = ? ORDER BY n", (request,)
        ).fetchone()
        return found or (None, None, None)

    def _audits(self, clauses: str, values: Any, table: str = "audits") -> list[Audit]:
        return [unpack(blob, Audit) for (blob,) in self._db.execute(f"SELECT record FROM {table} {clauses}", values)]
