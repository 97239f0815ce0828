"""A stored conversation as one line of a list, and its replay through the what-if remedies."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import asdict

from cachewatch.audit.record import Audit, PositionReport, Record, WindowReport
from cachewatch.config import WhatIf
from cachewatch.history.reader import Reader, StoredConversation
from cachewatch.summary.figures import moment
from cachewatch.summary.totals import Headline, headline
from cachewatch.whatif.remedies import WhatIfReport, compare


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


def from_first_whole(rounds: Sequence[Audit]) -> Sequence[Audit]:
    """Each trace builds on the one before, so a replay can start only at a whole one."""
    return next((rounds[index:] for index, audit in enumerate(rounds) if audit.trace and audit.trace.whole), ())


def replay_rounds(rounds: Sequence[Audit], requests: int, settings: WhatIf) -> Replay:
    """`rounds` are the last of the conversation's `requests`."""
    rounds = from_first_whole(rounds)
    report = compare(rounds, settings) if rounds else None
    partial = report is not None and len(rounds) < requests
    return Replay(report, f"Only the last {len(rounds):,} of {requests:,} rounds were replayed." if partial else None)
