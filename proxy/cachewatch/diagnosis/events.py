"""One event can change several things at once. Each stays a culprit, but together they are one finding with one fix.

- A switch of model starts a new cache, so nothing else that changes with it costs anything.
- A handoff, a change of mode or an update alters several tools, and often the system prompt with them.
- A client changes related settings together, such as thinking and effort.

An accident, such as a clock or an unstable order, has a fix of its own. It joins only a switch of model.
"""

from msgspec.structs import replace

from cachewatch.diagnosis.suspect import Suspect
from cachewatch.vocabulary import ACCIDENTAL_KINDS, Cause

_PARTS: dict[Cause, str] = {
    "scope_changed": "the account or host",
    "parameter_changed": "a parameter",
    "tools_changed": "the tools",
    "system_changed": "the system prompt",
    "history_changed": "earlier messages",
}
_NO_EVENT = ("billing", "varies")
"""These variants differ in every request or conversation. Nothing happened, and each needs its own fix."""


def events(suspects: list[Suspect]) -> dict[Suspect, Suspect]:
    """For each suspect that is part of an event, the event: its first suspect, reworded to speak for all."""
    if any(suspect.cause == "model_changed" for suspect in suspects):
        groups = [([it for it in suspects if it.cause in ("model_changed", "expired", *_PARTS)], _model_switch)]
    else:
        parameters = [suspect for suspect in suspects if suspect.cause == "parameter_changed"]
        groups = [(_with_the_tools(suspects), _head_change), (parameters, _settings_change)]
    found: dict[Suspect, Suspect] = {}
    for members, describe in groups:
        if len(members) > 1:
            found |= dict.fromkeys(members, describe(members))
    return found


def _with_the_tools(suspects: list[Suspect]) -> list[Suspect]:
    meant = [it for it in suspects if it.kind not in ACCIDENTAL_KINDS and it.variant not in _NO_EVENT]
    tools = [suspect for suspect in meant if suspect.cause == "tools_changed"]
    system = [suspect for suspect in meant if suspect.cause == "system_changed"]
    return tools + system if tools else []


def _model_switch(members: list[Suspect]) -> Suspect:
    switch = next(member for member in members if member.cause == "model_changed")
    causes = {member.cause for member in members}
    if parts := [part for cause, part in _PARTS.items() if cause in causes]:
        switch = replace(switch, detail=f"{switch.detail} Changed with it: {', '.join(parts)}.")
    if "expired" in causes:
        return replace(switch, detail=f"{switch.detail} The cache had expired as well.", variant="cold")
    return switch


def _head_change(members: list[Suspect]) -> Suspect:
    first = members[0]
    if members[-1].cause == "tools_changed":
        return replace(first, detail=f"{first.detail} Other tools changed with it.")
    detail = f"{first.detail} The system prompt changed with it"
    comes_or_goes = [it for it in members if it.cause == "tools_changed" and it.kind != "edited" and not it.variant]
    if any(member.wording == "mcp" for member in comes_or_goes):
        return replace(first, detail=f"{detail}.", wording="mcp")  # A server's instructions come with its tools.
    if first.variant == "summary":
        return replace(first, detail=f"{detail}.")
    if not comes_or_goes:
        return replace(first, detail=f"{detail}.", wording="with_system")
    return replace(first, detail=f"{detail}, as in a handoff or a change of mode.", variant="switch")


def _settings_change(members: list[Suspect]) -> Suspect:
    names = [member.label for member in members]
    return replace(members[0], detail=f"These changed together: {', '.join(names)}.")
