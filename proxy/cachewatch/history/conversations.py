"""A stored conversation as one line of a list, and its replay through the what-if remedies."""

from collections import deque
from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import asdict, replace

from cachewatch.config import WhatIf
from cachewatch.history.reader import Reader, StoredConversation
from cachewatch.records import Audit, Edit, Piece, PositionReport, Record, WindowReport
from cachewatch.summary.figures import moment
from cachewatch.summary.totals import Headline, headline
from cachewatch.whatif.remedies import WhatIfReport, compare
from cachewatch.whatif.shapes import rebuild

MAX_ROUNDS_FROM_WHOLE = 100
"""A trace is written as edits of the round before, and is whole at least this often."""


class Conversation(Record, frozen=True):
    id: str
    source: str
    app: str
    parent: str | None
    model: str | None
    requests: int
    first_seen: datetime | None
    last_seen: datetime | None
    totals: Headline
    window: WindowReport | None
    position: PositionReport | None
    """Window and position are those of the latest round."""

    @property
    def name(self) -> str:
        """An id means nothing outside the history, so a recording's conversation goes by its source."""
        return self.id if self.source == Audit().source else self.source


class Replay(Record, frozen=True):
    report: WhatIfReport | None = None
    note: str | None = None
    """What was left out, if anything."""

    def fields(self) -> dict[str, Any] | None:
        return None if self.report is None else asdict(self.report) | {"note": self.note}


def describe_conversation(reader: Reader, stored: StoredConversation) -> Conversation:
    tally = stored.tally
    last = next(iter(reader.rounds(stored.id, 1)), Audit())
    return Conversation(
        id=stored.id,
        source=last.source,
        app=stored.app,
        parent=stored.parent,
        model=stored.model,
        requests=tally.audited,
        first_seen=moment(tally.first_seen),
        last_seen=moment(tally.last_seen),
        totals=headline(tally.main_basis, tally.main),
        window=last.window,
        position=last.position,
    )


class Budget(NamedTuple):
    """A replay takes about 2 µs for each block of each round."""

    rounds: int
    blocks: int


def replay_latest(reader: Reader, stored: StoredConversation, budget: Budget, settings: WhatIf) -> Replay:
    """Replays as many of a conversation's latest rounds as the budget allows."""
    kept: deque[tuple[Audit, list[Piece]]] = deque()
    blocks = 0
    for audit, pieces in rebuild(reader.rounds(stored.id, budget.rounds + MAX_ROUNDS_FROM_WHOLE)):
        kept.append((audit, pieces))
        blocks += len(pieces)
        while len(kept) > budget.rounds or (blocks > budget.blocks and len(kept) > 1):
            blocks -= len(kept.popleft()[1])
    rounds = [audit for audit, _ in kept]
    if rounds and (trace := rounds[0].trace):
        # The rounds that the first one builds on are left out, so it must stand alone.
        rounds[0] = replace(rounds[0], trace=replace(trace, whole=True, edits=(Edit(0, 0, tuple(kept[0][1])),)))
    report, requests = compare(rounds, settings), stored.tally.audited
    if report is None or len(rounds) == requests:
        return Replay(report)
    return Replay(report, f"Only the last {len(rounds):,} of {requests:,} rounds were replayed and projected.")
