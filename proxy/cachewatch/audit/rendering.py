"""Blocks that a request holds but that the provider leaves out of the prompt."""

from cachewatch.apis.blocks import Form
from cachewatch.apis.prompt import Slot
from cachewatch.cache.rules import Rules


def end_of_head(slots: list[Slot]) -> int:
    return next((at for at, slot in enumerate(slots) if slot.block.section not in ("tools", "system")), len(slots))


def unrendered(slots: list[Slot], rules: Rules, keeps_thinking: bool) -> set[int]:
    forms = {slot.block.form for slot in slots}
    dropped: set[int] = set()
    if "billing" in forms and rules.strips_billing_line:
        dropped.update(_of_form(slots, "billing", end_of_head(slots)))
    if "summary" in forms:
        summary = _of_form(slots, "summary", len(slots))[-1]
        # A summary with text replaces all that precedes it. An opaque one follows what is to be kept.
        if slots[summary].block.chars:
            dropped.update(range(end_of_head(slots), summary))
    if "turn_scoped" in forms:
        last_of_user = max((at for at, slot in enumerate(slots) if slot.block.role == "user"), default=0)
        dropped.update(_of_form(slots, "turn_scoped", last_of_user))
    if "thinking" in forms and not keeps_thinking:
        dropped.update(_of_form(slots, "thinking", _last_user_turn(slots, rules)))
    return dropped


def _of_form(slots: list[Slot], form: str, end: int) -> list[int]:
    return [at for at in range(end) if slots[at].block.form == form]


def _last_user_turn(slots: list[Slot], rules: Rules) -> int:
    """The block at which the provider forgets the thinking before it."""
    for at in reversed(range(1, len(slots))):
        if slots[at].block.section == "user" and ends_thinking(rules, slots[at - 1].block.form):
            return at
    return 0


def ends_thinking(rules: Rules, form_before: Form) -> bool:
    """Whether a user's message does, on a model that drops thinking. One may only interrupt a tool loop."""
    return rules.drops_thinking != "after_tool_loop" or form_before != "result"
