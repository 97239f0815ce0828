"""A change of the prompt in one sentence. None quotes the prompt."""

from cachewatch.conversations.comparison import Change
from cachewatch.conversations.round import Round
from cachewatch.vocabulary import ACCIDENTAL_KINDS, Kind

_WHAT_HAPPENED: dict[Kind, str] = {
    "timestamp": "A timestamp changed in {place}.",
    "id": "An id changed in {place}.",
    "counter": "A number changed in {place}.",
    "reordered": "The order changed in {place}.",
    "key_order": "JSON keys changed order in {place}.",
    "whitespace": "Only whitespace changed in {place}.",
    "added": "Something was inserted into {place}.",
    "removed": "Something was removed from {place}.",
    "truncated": "An earlier tool result was shortened.",
    "window_rolled": "The oldest rounds were dropped from the history.",
    "compacted": "The history was replaced by a summary.",
    "cleared": "An earlier tool result was replaced by a placeholder.",
    "edited": "Content was edited in {place}.",
}
_PLACES = {"tools": "the tool list", "system": "the system prompt", "messages": "an earlier message"}


def describe_change(change: Change, new: Round, carries_history: bool) -> tuple[str, str]:
    """A sentence, and the variant of the fix that suits."""
    form = change.block.form if change.block else "text"
    place = _PLACES[change.level]
    is_inside_block = change.text is not None and change.text.line is not None
    if form == "billing":
        return "The client's billing line changed, and this upstream treats it as prompt text.", "billing"
    if not carries_history and change.kind not in ACCIDENTAL_KINDS:
        place = "the first message" if change.level == "messages" else place
        return f"Text that differs from one conversation to the next comes ahead of stable text in {place}.", "varies"
    detail, variant = _WHAT_HAPPENED[change.kind].format(place=place), ""
    if change.level == "tools" and change.block and change.kind != "reordered":
        detail, variant = _describe_tool(change, change.block.name)
    if change.level != "messages" and new.asks_for_summary and not new.tools_end:
        return detail, "summary"
    if change.level == "system" and change.kind == "added" and not is_inside_block:
        return "A system block was added.", "new_block"
    if change.kind == "id" and form in ("call", "result") and not is_inside_block:
        return "A tool call's id changed.", "call_id"
    if change.kind in ("removed", "edited") and form in ("thinking", "media"):
        return f"Earlier {form} was {change.kind}.", form
    return detail, variant


def _describe_tool(change: Change, tool: str) -> tuple[str, str]:
    comes_or_goes = change.kind in ("added", "removed")
    if comes_or_goes and change.is_whole_block:
        return f"The tool {tool} was {change.kind}.", ""
    return _WHAT_HAPPENED[change.kind].format(place=f"the tool {tool}"), "member" if comes_or_goes else ""
