"""The Report: what `audit` and `report` print, whatever the format."""

from cachewatch.audit.record import Record
from cachewatch.config import WhatIf
from cachewatch.history.reader import Reader, Selection, StoredConversation
from cachewatch.reports.conversations import Conversation, Replay, describe_conversation, replay_rounds
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise
from cachewatch.text import plural
from cachewatch.whatif.remedies import combine

MAX_LISTED_CONVERSATIONS = 20
# A round takes about a millisecond to replay, and one conversation's rounds are in memory at once.
MAX_REPLAYED_CONVERSATIONS = 500
MAX_REPLAYED_ROUNDS = 10_000
MAX_ROUNDS_EACH = 2000


class Report(Record, frozen=True):
    subject: str
    summary: Summary
    costliest_conversations: list[Conversation]
    what_if: Replay


def build_report(
    reader: Reader, selection: Selection, tally: Tally, subject: str, settings: WhatIf, excerpts: Excerpts | None = None
) -> Report:
    summary = summarise(tally, settings.runs_per_month, excerpts)
    costliest = reader.costliest_conversations(selection, MAX_REPLAYED_CONVERSATIONS)
    listed = [describe_conversation(reader, stored) for stored in costliest[:MAX_LISTED_CONVERSATIONS]]
    return Report(subject, summary, listed, _replay(reader, selection, costliest, summary.conversations, settings))


def _replay(
    reader: Reader, selection: Selection, costliest: list[StoredConversation], conversations: int, settings: WhatIf
) -> Replay:
    reports = []
    rounds_read = shortened = 0
    began_earlier = False
    for stored in costliest:
        if rounds_read >= MAX_REPLAYED_ROUNDS:
            break
        rounds = reader.rounds(stored.id, MAX_ROUNDS_EACH)
        rounds_read += len(rounds)
        replay = replay_rounds(rounds, stored.tally.audited, settings)
        if replay.report:
            reports.append(replay.report)
            shortened += replay.note is not None
            began_earlier |= selection.since is not None and (rounds[0].time or 0) < selection.since
    if not reports:
        return Replay()
    notes = []
    if len(reports) < conversations:
        notes.append(
            f"Replayed: the {len(reports):,} costliest of {conversations:,} conversations, among those that can be "
            "replayed. The monthly figure is for runs like these."
        )
    if shortened:
        notes.append(f"Only the latest rounds of {plural(shortened, 'conversation')} were replayed.")
    if began_earlier:
        notes.append("Conversations that began before the period are replayed with their earlier rounds.")
    return Replay(combine(reports), " ".join(notes) or None)
