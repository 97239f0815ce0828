"""The Report: what `audit` and `report` print, whatever the format."""

from cachewatch.config import WhatIf
from cachewatch.history.conversations import Conversation, Replay, describe_conversation, replay_whole
from cachewatch.history.reader import Reader, Selection, StoredConversation
from cachewatch.records import Record
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise
from cachewatch.text import plural
from cachewatch.whatif.remedies import combine

MAX_LISTED_CONVERSATIONS = 20
# These keep a report to seconds. A conversation that is begun is replayed whole.
MAX_REPLAYED_CONVERSATIONS = 500
MAX_REPLAYED_ROUNDS = 10_000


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
    replay = _replay(reader, selection, costliest, summary.conversations, settings)
    return Report(subject, replay.beside_findings(summary), listed, replay)


def _replay(
    reader: Reader, selection: Selection, costliest: list[StoredConversation], conversations: int, settings: WhatIf
) -> Replay:
    replays: list[Replay] = []
    rounds = 0
    for stored in costliest:
        if rounds >= MAX_REPLAYED_ROUNDS:
            break
        replays.append(replay_whole(reader, stored, settings))
        rounds += stored.tally.audited
    notes = []
    if len(replays) < conversations:
        notes.append(
            f"Only the {len(replays):,} costliest of {conversations:,} conversations were replayed, "
            "so the monthly figure is for runs like these."
        )
    if impossible := sum(replay.report is None for replay in replays):
        notes.append(f"Left out: {plural(impossible, 'conversation')} with no price, usage or stored rounds.")
    if shortened := sum(replay.note is not None for replay in replays):
        notes.append(f"Only the latest rounds of {plural(shortened, 'conversation')} were replayed.")
    since = selection.since
    if since is not None and any((stored.tally.first_seen or 0) < since for stored in costliest[: len(replays)]):
        notes.append("Conversations that began before the period are replayed with their earlier rounds.")
    return Replay(combine(replay.report for replay in replays), " ".join(notes) or None)
