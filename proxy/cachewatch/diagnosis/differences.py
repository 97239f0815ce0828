"""What the client changed since the precedent: the model, the scope, a parameter or the text."""

from collections.abc import Iterator

from msgspec.structs import replace

from cachewatch.cache.rules import NEGLIGIBLE_TOKENS
from cachewatch.conversations.comparison import Change
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.clocks import running_clock
from cachewatch.diagnosis.descriptions import describe_change
from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.queries import scope_of
from cachewatch.diagnosis.suspect import Suspect
from cachewatch.vocabulary import ACCIDENTAL_KINDS, Cause, Level

MCP_PREFIX = "mcp__"
CAUSE_OF_LEVEL: dict[Level, Cause] = {
    "tools": "tools_changed",
    "system": "system_changed",
    "messages": "history_changed",
}


def differences(evidence: Evidence) -> list[Suspect]:
    """Those that usage does not clear."""
    suspects = [*_model(evidence), *_scope(evidence), *_parameters(evidence), *text_differences(evidence)]
    suspects = [_as_new_clock(suspect, evidence.new) for suspect in suspects]
    return [suspect for suspect in suspects if not evidence.was_read_past(suspect.offset)]


def _as_new_clock(suspect: Suspect, new: Round) -> Suspect:
    """A line that has just come and shows the time is the clock's first miss, and no finding of its own."""
    if suspect.kind not in ("added", "edited") or suspect.cause == "history_changed":
        return suspect
    clock = running_clock(new)
    if clock is None or (clock.path, clock.line) != (suspect.path, suspect.line):
        return suspect
    return replace(clock, offset=suspect.offset, detail="A clock was added.")


def _model(evidence: Evidence) -> Iterator[Suspect]:
    old, new = evidence.old, evidence.new
    if old.model != new.model:
        detail = f"The model went from {old.model} to {new.model}."
        yield Suspect("model_changed", detail, path="model", label=new.model, loses_all=True)


def _scope(evidence: Evidence) -> Iterator[Suspect]:
    was, now = (scope_of(side) | side.routing for side in (evidence.old, evidence.new))
    for name in now | was:
        if was.get(name) == now.get(name):
            continue
        if name == "credential":
            detail = "The credential changed. A key of another workspace or organization has another cache."
        else:
            detail = f"The {name} changed, and with it the cache."
        yield Suspect("scope_changed", detail, path=name, variant=name, label=name, loses_all=True)
        return


def _parameters(evidence: Evidence) -> Iterator[Suspect]:
    old, new = evidence.old, evidence.new
    starts = {"tools": 0, "system": new.layout.edges[new.tools_end], "messages": new.head_tokens}
    for name, level in new.rules.parameters.items():
        if old.parameters.get(name) == new.parameters.get(name):
            continue
        if name in new.prompt.parameters and old.prompt.parameters.get(name) == new.prompt.parameters[name]:
            continue  # Both state the same value, and it is the default of only one of the two models.
        if name == "images" and any(change.block and change.block.media for change in evidence.comparison.changes):
            continue  # The image that left the history is the culprit.
        if level == "messages" and evidence.recurrence.blocks <= new.head_end:
            continue
        detail = "The prompt gained its first image, or lost its last." if name == "images" else f"{name} changed."
        wording = "effort" if name.endswith("effort") else ""
        yield Suspect("parameter_changed", detail, starts[level], name, variant=name, label=name, wording=wording)


def text_differences(evidence: Evidence) -> Iterator[Suspect]:
    new = evidence.new
    unrecorded = evidence.old.prompt.unrecorded | new.prompt.unrecorded
    for change in evidence.comparison.changes:
        is_stripped = new.rules.strips_billing_line and change.block is not None and change.block.form == "billing"
        if change.level in unrecorded or is_stripped or not _costs(change, evidence):
            continue
        detail, variant = describe_change(change, new, evidence.precedent.carries_history)
        text = change.text
        yield Suspect(
            CAUSE_OF_LEVEL[change.level],
            detail,
            change.offset,
            change.path,
            change.kind,
            variant,
            _label(change),
            line=text.line if text else None,
            column=text.column if text else None,
            before=text.before if text else None,
            after=text.after if text else None,
            passage=text.passage if text else None,
            changed_lines=text.changed_lines if text else (),
            wording=_wording(change, variant, new),
        )


def _wording(change: Change, variant: str, new: Round) -> str:
    if variant == "varies" and new.rules.needs_markers:
        return "varies_marked"
    comes_or_goes = change.level == "tools" and change.kind in ("added", "removed") and not variant
    if comes_or_goes and change.block and change.block.name.startswith(MCP_PREFIX):
        return "mcp"
    return ""


def _costs(change: Change, evidence: Evidence) -> bool:
    """A change costs if text that recurs lies behind it, or if it spoils the entry that ends after it."""
    if evidence.recurrence.end_tokens - change.offset >= NEGLIGIBLE_TOKENS:
        return True
    if not evidence.precedent.carries_history:
        # Two conversations are bound to part somewhere. Only an accident in the head is a fault.
        is_accident = change.level != "messages" and change.kind in ACCIDENTAL_KINDS
        if not is_accident or change.index > evidence.recurrence.blocks:
            return False
    old = evidence.old
    entry_end = old.marked_tokens if old.rules.needs_markers else old.rules.min_tokens
    return change.old_offset < entry_end


def _label(change: Change) -> str:
    """In the head, a volatile value is known by the first word of its line, and a definition by its tool."""
    if change.level == "messages" or change.text is None:
        return ""
    is_in_text = change.block is not None and change.text.line is not None
    tool = change.block.name if change.block and is_in_text else ""
    return f"{tool} {change.text.label}"
