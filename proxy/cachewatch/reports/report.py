"""The Report: what `audit` and `report` print, whatever the format."""

from collections.abc import Iterator

from cachewatch.config import WhatIf
from cachewatch.diagnosis.client_advice import program_of
from cachewatch.history.conversations import Conversation, Replay, describe_conversation, replay_whole
from cachewatch.history.reader import Reader, Selection, StoredConversation
from cachewatch.records import Record
from cachewatch.summary.ballast_advice import bound_thinking
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise
from cachewatch.text import plural
from cachewatch.whatif.remedies import EDIT_HISTORY, WhatIfReport, combine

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
    replay = _replay(reader, selection, costliest, tally, settings)
    return Report(subject, replay.beside_findings(summary), listed, replay)


def _replay(
    reader: Reader, selection: Selection, costliest: list[StoredConversation], tally: Tally, settings: WhatIf
) -> Replay:
    replays: list[Replay] = []
    rounds, conversations, called_tools = 0, tally.conversations.count, tally.main.called_tools
    for stored in costliest:
        if rounds >= MAX_REPLAYED_ROUNDS:
            break
        replays.append(replay_whole(reader, stored, settings, called_tools))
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
    report = combine([replay.report for replay in replays], [stored.run for stored in costliest])
    if report:
        notes += _limits_of_remedies(report, tally)
    return Replay(report, " ".join(notes) or None)


def _limits_of_remedies(report: WhatIfReport, tally: Tally) -> Iterator[str]:
    """The replay knows what a remedy would cost, but not whether this client and model allow it."""
    ledger = tally.main
    programs = [program_of(client) for client in tally.clients]
    if programs and all(programs):
        names = " or ".join(sorted(program.name for program in programs if program))
        yield f"A user of {names} can apply only the remedies that a fix above names."
    elif any(remedy.name in EDIT_HISTORY and remedy.saved_usd > 0 for remedy in report.remedies):
        models = (model for model in ledger.models if bound_thinking("", model))
        if model := next(models, None):
            yield f"Dropping rounds or clearing results edits the history of {model}. {bound_thinking('', model)}"
