"""The Report: what `audit` and `report` print, whatever the format."""

from collections.abc import Callable, Mapping

from cachewatch.config import WhatIf
from cachewatch.history.conversations import Conversation, Replay, describe_conversations
from cachewatch.history.groups import Groups, group_by
from cachewatch.history.reader import Reader, Selection
from cachewatch.records import Record
from cachewatch.reports import replays
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise

MAX_LISTED_CONVERSATIONS = 20
# These keep a report to seconds.
MAX_REPLAYED_CONVERSATIONS = 500
MAX_REPLAYED_ROUNDS = 10_000


class Report(Record, frozen=True):
    subject: str
    summary: Summary
    costliest_conversations: list[Conversation]
    what_if: Replay
    by_tag: Groups | None = None


def build_report(
    reader: Reader,
    selection: Selection,
    tally: Tally,
    subject: str,
    settings: WhatIf,
    excerpts: Excerpts | None = None,
    *,
    accepted: Mapping[str, str] | None = None,
    grouped_by: str | None = None,
    replay_each: Callable[..., list[replays.ReplayedConversation]] = replays.replay_each,
) -> Report:
    """`accepted` has the reason for each accepted finding, and `grouped_by` is the key of a tag."""
    summary = summarise(tally, settings.runs_per_month, excerpts, reader.standings(tally, accepted or {}))
    costliest = reader.costliest_conversations(selection, MAX_REPLAYED_CONVERSATIONS)
    within = [reader.within(stored, selection) for stored in costliest[:MAX_LISTED_CONVERSATIONS]]
    listed = describe_conversations(reader, [stored for stored in within if stored.tally.audited])
    listed.sort(key=lambda conversation: conversation.totals.spend.rank)
    parts = replay_each(reader, costliest, tally, settings, MAX_REPLAYED_ROUNDS)
    groups = group_by(reader, selection, grouped_by, tally) if grouped_by else None
    return Report(subject, replays.beside_findings(summary, parts), listed, replays.in_all(parts, tally), groups)
