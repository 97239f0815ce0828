"""The culprits of a miss, each with its share of the loss."""

from itertools import pairwise

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from cachewatch.cache.bill import Bill
from cachewatch.conversations.changed_lines import joined
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.differences import differences, text_differences
from cachewatch.diagnosis.events import events
from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.fixes import fix_for
from cachewatch.diagnosis.obstacles import obstacles
from cachewatch.diagnosis.provider_side import explain_shortfall
from cachewatch.diagnosis.rewrites import Rewrites
from cachewatch.diagnosis.suspect import Suspect
from cachewatch.records import ChangedLine, Culprit, Record
from cachewatch.text import printable

MAX_CULPRITS = 10

_MARKER_CAUSES = ("no_breakpoint", "breakpoint_misplaced", "below_minimum")
_REWORDINGS = ("added", "removed", "edited")


class Blame(Record, frozen=True):
    culprits: tuple[Culprit, ...]
    lost_usd: float
    changes: tuple[Suspect, ...]
    """What the client changed, without excerpts."""
    broke_unseen: bool
    """Something that the keys do not show is known to have broken the prefix."""


def blame(evidence: Evidence, bill: Bill, rewrites: Rewrites) -> Blame:
    reads, new = evidence.reads, evidence.new
    changes, of_client = _of_client(evidence)
    of_provider = []
    if reads.falls_short_of(reads.expected) or not of_client:
        of_provider = [explain_shortfall(evidence)]
    suspects = distinct(new, of_provider + of_client)
    stretches = _stretches(evidence, suspects, bool(of_provider))
    gross_usd = bill.above_read_usd(reads.billed, reads.billed + reads.lost)
    lost_usd = max(0.0, gross_usd + _side_effects_usd(evidence, suspects, bill, rewrites))
    culprits = []
    for culprit, (start, end) in zip(as_culprits(new, suspects, rewrites), stretches, strict=True):
        usd = bill.above_read_usd(start, end) * lost_usd / gross_usd if gross_usd else 0.0
        culprits.append(replace(culprit, lost_tokens=end - start, lost_usd=bill.known(usd)))
    broke_unseen = any(suspect.cause != "unexplained" for suspect in of_provider)
    textless = tuple(
        replace(change, before=None, after=None, passage=None, changed_lines=()) for change in changes[:MAX_CULPRITS]
    )
    return Blame(tuple(culprits), lost_usd, textless, broke_unseen)


def _of_client(evidence: Evidence) -> tuple[list[Suspect], list[Suspect]]:
    """What it changed, and all of its suspects in the order in which they are charged."""
    reads = evidence.reads
    # If the provider's shortfall is the miss, a client's small part in it is within the tolerance as ever.
    if reads.falls_short_of(reads.expected) and reads.ideal - reads.expected < reads.rules.margin_tokens:
        return [], []
    changes = differences(evidence)
    if not changes and (inherited := _inherited_break(evidence)):
        return inherited, inherited
    suspects = changes + obstacles(evidence, prompt_changed=bool(changes))
    if not suspects:
        # The read went past a change, but not all the way. So it came from an entry that already had the change.
        changes = suspects = list(text_differences(evidence))
    return changes, sorted(suspects, key=lambda suspect: (not suspect.loses_all, suspect.offset))


def _inherited_break(evidence: Evidence) -> list[Suspect]:
    """A fork finds no entry where it branches if the history up to there was changed after it was stored."""
    last_break = evidence.precedent.relative.aftermath.last_break
    if last_break is None or not evidence.precedent.is_forked or evidence.lookup.blocked:
        return []
    return list(last_break.suspects) if evidence.recurrence.blocks <= last_break.blocks else []


def distinct(new: Round, suspects: list[Suspect]) -> list[Suspect]:
    by_finding: dict[str, Suspect] = {}
    for suspect in suspects:
        finding = finding_id(new, suspect)
        first = by_finding.setdefault(finding, suspect)
        if first is not suspect and first.changed_lines:
            by_finding[finding] = replace(first, changed_lines=joined(first.changed_lines, _lines_for(first, suspect)))
    return list(by_finding.values())[:MAX_CULPRITS]


def _lines_for(first: Suspect, later: Suspect) -> tuple[ChangedLine, ...]:
    """A culprit names one block, so the lines of another lose their numbers."""
    if later.path == first.path:
        return later.changed_lines
    return tuple(replace(line, number=None) for line in later.changed_lines)


def _stretches(evidence: Evidence, suspects: list[Suspect], provider_is_first: bool) -> list[tuple[int, int]]:
    """Each culprit is charged up to the next one: what fixing them in order would recover."""
    reads = evidence.reads
    end = reads.billed + reads.lost
    cuts = [reads.billed]
    for number, (suspect, following) in enumerate(pairwise(suspects)):
        if number == 0 and provider_is_first:
            cut = reads.expected
        elif suspect.loses_all:
            cut = end
        else:
            cut = following.offset
        cuts.append(min(max(cut, cuts[-1]), end))
    return list(pairwise([*cuts, end]))


def _side_effects_usd(evidence: Evidence, suspects: list[Suspect], bill: Bill, rewrites: Rewrites) -> float:
    """What else the fix would change on this bill, so that a loss is what the fix would really save."""
    reads, rates, new = evidence.reads, bill.rates_or_zero, evidence.new
    causes = {suspect.cause for suspect in suspects}
    usd = 0.0
    if not causes.isdisjoint(_MARKER_CAUSES):
        # What was never marked would have had to be written once.
        unwritten = max(0, reads.ideal - evidence.precedent.relative.aftermath.paid_tokens)
        usd -= unwritten * (rates.write - rates.input)
    if "history_changed" in causes:
        # What was dropped would still be read. Trimming in steps keeps that to the size of the history.
        usd -= min(rewrites.dropped_tokens, max(0, reads.ideal - new.head_tokens)) * rates.read
    if not evidence.precedent.carries_history and new.breakpoints:
        # With the last marker moved ahead of the part that varies, that part would no longer be written.
        varying = bill.written_end - reads.ideal
        if new.breakpoints[-1][0] <= evidence.recurrence.blocks and varying > 0:
            usd += bill.usd(reads.ideal, bill.written_end) - varying * rates.input
    return usd


def as_culprits(new: Round, suspects: list[Suspect], rewrites: Rewrites) -> list[Culprit]:
    """Not yet priced. Those of one event share its finding and its fix."""
    deliberate = [it for it in suspects if rewrites.is_deliberate and it.cause == "history_changed"]
    event_of = events([suspect for suspect in suspects if suspect not in deliberate])
    culprits, told = [], set()
    for suspect in suspects:
        culprit = as_culprit(new, suspect)
        if suspect in deliberate:
            fix = fix_for(new, replace(suspect, variant="deliberate", wording=""))
            culprit = replace(culprit, fix=fix.text, remedy=fix.remedy, deliberate=True)
        elif event := event_of.get(suspect):
            whole = as_culprit(new, event)
            detail = suspect.detail if event in told else event.detail
            culprit = replace(culprit, detail=detail, fix=whole.fix, remedy=whole.remedy, finding=whole.finding)
            told.add(event)
        culprits.append(culprit)
    return culprits


def as_culprit(new: Round, suspect: Suspect, lost_usd: float | None = None) -> Culprit:
    fix = fix_for(new, suspect)
    return Culprit(
        cause=suspect.cause,
        kind=suspect.kind,
        path=suspect.path and printable(suspect.path),
        line=suspect.line,
        column=suspect.column,
        offset_tokens=suspect.offset,
        lost_usd=lost_usd,
        detail=suspect.detail,
        fix=fix.text,
        remedy=fix.remedy,
        finding=finding_id(new, suspect),
        missing_tokens=suspect.missing_tokens,
        gap_s=suspect.gap_s,
        before=suspect.before and printable(suspect.before),
        after=suspect.after and printable(suspect.after),
        passage=suspect.passage,
        changed_lines=suspect.changed_lines,
    )


def finding_id(new: Round, suspect: Suspect) -> str:
    """It derives from what the culprit is, never from where: lines, blocks and tools move from request to request."""
    if suspect.cause == "system_changed" and suspect.kind in _REWORDINGS:
        # One passage that varies shows as lines added, removed and edited by turns.
        suspect = replace(suspect, kind="edited")
    if suspect.variant == "switch":
        # One handoff adds a tool, and the next removes it.
        suspect = replace(suspect, kind=None, label="")
    identity = (new.namespace[1], new.api, suspect.cause, suspect.kind, suspect.variant, suspect.label)
    return xxh3_64_hexdigest(ascii(identity).encode())[:12]
