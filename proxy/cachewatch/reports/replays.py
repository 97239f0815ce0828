"""The what-if of many conversations: their sum, and what it says about each finding's fix."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from cachewatch.config import WhatIf
from cachewatch.diagnosis.client_advice import program_of
from cachewatch.history.conversations import Replay, replay_whole
from cachewatch.history.reader import Reader, StoredConversation
from cachewatch.summary.ballast_advice import bound_thinking
from cachewatch.summary.findings import Finding
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary
from cachewatch.text import plural
from cachewatch.whatif.remedies import EDIT_HISTORY, WhatIfReport, combine


class ReplayedConversation(NamedTuple):
    stored: StoredConversation
    replay: Replay


def replay_each(
    reader: Reader, costliest: Iterable[StoredConversation], tally: Tally, settings: WhatIf, most_rounds: int
) -> list[ReplayedConversation]:
    """A conversation that is begun is replayed whole."""
    parts: list[ReplayedConversation] = []
    rounds, called_tools = 0, tally.main.called_tools
    for stored in costliest:
        if rounds >= most_rounds:
            break
        parts.append(ReplayedConversation(stored, replay_whole(reader, stored, settings, called_tools)))
        rounds += stored.tally.audited
    return parts


def beside_findings(summary: Summary, parts: list[ReplayedConversation]) -> Summary:
    """A fix is made for one app and its models, so other traffic has no say in whether it pays."""
    replays: dict[tuple[str, tuple[str, ...]], Replay] = {}
    findings = []
    for finding in summary.findings:
        key = finding.app, finding.models
        if finding.nature == "loss" and key not in replays:
            replays[key] = Replay(_combined([part for part in parts if _is_concerned(part.stored, finding)]))
        findings.append(replays.get(key, Replay()).beside(finding))
    return Replay(_combined(parts)).beside_candidates(replace(summary, findings=findings))


def _is_concerned(stored: StoredConversation, finding: Finding) -> bool:
    models = {model for ledger in stored.tally.ledgers.values() for model in ledger.models}
    return stored.app == finding.app and (not finding.models or not models.isdisjoint(finding.models))


def _combined(parts: list[ReplayedConversation]) -> WhatIfReport | None:
    return combine([part.replay.report for part in parts], [part.stored.run for part in parts])


def in_all(parts: list[ReplayedConversation], tally: Tally) -> Replay:
    report = _combined(parts)
    notes = [*_left_out(parts, tally), *(_limits_of_remedies(report, tally) if report else ())]
    return Replay(report, " ".join(notes) or None)


def _left_out(parts: list[ReplayedConversation], tally: Tally) -> Iterator[str]:
    if len(parts) < (conversations := tally.conversations.count):
        yield (
            f"Only the {len(parts):,} costliest of {conversations:,} conversations were replayed, "
            "so the monthly figure is for runs like these."
        )
    if impossible := sum(part.replay.report is None for part in parts):
        yield f"Left out: {plural(impossible, 'conversation')} with no price, usage or stored rounds."
    if shortened := sum(part.replay.note is not None for part in parts):
        yield f"Only the latest rounds of {plural(shortened, 'conversation')} were replayed."
    if sum(part.stored.tally.audited for part in parts) > tally.audited or any(_overhangs(it, tally) for it in parts):
        yield "Conversations are replayed whole, also their rounds outside the period or the tags."


def _overhangs(part: ReplayedConversation, tally: Tally) -> bool:
    own = part.stored.tally
    return (own.first_seen or 0) < (tally.first_seen or 0) or (own.last_seen or 0) > (tally.last_seen or 0)


def _limits_of_remedies(report: WhatIfReport, tally: Tally) -> Iterator[str]:
    """The replay knows what a remedy would cost, but not whether this client and model allow it."""
    programs = [program_of(client) for client in tally.clients]
    if programs and all(programs):
        names = " or ".join(sorted(program.name for program in programs if program))
        yield f"A user of {names} can apply only the remedies that a fix above names."
    elif any(remedy.name in EDIT_HISTORY and remedy.saved_usd > 0 for remedy in report.remedies):
        models = (model for model in tally.main.models if bound_thinking("", model))
        if model := next(models, None):
            yield f"Dropping rounds or clearing results edits the history of {model}. {bound_thinking('', model)}"
