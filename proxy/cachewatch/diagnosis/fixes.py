"""What to tell the user about each culprit, and which remedy prices it.

No advice here may cause the next break, and none quotes the prompt. Words in braces are the provider's own terms,
from the `advice` of its rules.
"""

from typing import NamedTuple

from cachewatch.cache.rules import Rules
from cachewatch.conversations.comparison import Change
from cachewatch.conversations.round import Round
from cachewatch.vocabulary import ACCIDENTAL_KINDS, VOLATILE_KINDS, Cause, Kind


class Fix(NamedTuple):
    text: str
    remedy: str | None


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

_TO_THE_TAIL = "put it in the newest user message and resend that message unchanged from then on"
_IN_STEPS = "in one large step now and then, best when the cache has expired anyway, and never undo it"
_SPLIT = "Split the block where the shared text ends, and put {marker} on the first part."
_STABLE_FIRST = Fix(
    "Put the stable text first, and what varies after it: in a block of its own behind the breakpoint, "
    "or in the user's message.",
    "stable_first",
)
_SAME_HEAD_FOR_SUMMARY = (
    "Ask for the summary with the conversation's own tools and system prompt, in one added message."
)


def _stable(text: str) -> Fix:
    return Fix(text, "stable_prefix")


def _in_steps(text: str) -> Fix:
    return Fix(text, "trim_in_steps")


# For each cause, by variant or else by kind. The empty key is the default.
_FIXES: dict[Cause, dict[str, Fix]] = {
    "tools_changed": {
        "": _stable("Keep tool definitions the same for the whole conversation; announce news in the newest message."),
        "volatile": _stable(f"Take the changing value out of the tool definition; if it is needed, {_TO_THE_TAIL}."),
        "reordered": _stable(
            "Fix the order of tools and of lists in their schemas once, at start-up. "
            "Do not sort again when a tool is added later."
        ),
        "key_order": _stable("Serialize each schema once and reuse it, or always sort its keys."),
        "added": _stable("Send the full tool list from the first request: wait for MCP servers to connect. {defer}"),
        "removed": _stable("Keep every tool in the list, also while its server is away. {restrict}"),
        "summary": _stable(_SAME_HEAD_FOR_SUMMARY),
        "varies": Fix(
            "Give every conversation the same definitions, and say what differs in a message.", "stable_first"
        ),
    },
    "system_changed": {
        "": _stable(f"Build the system prompt once per conversation. When something in it changes, {_TO_THE_TAIL}."),
        "timestamp": _stable(f"Remove the clock from the system prompt. If the model needs the time, {_TO_THE_TAIL}."),
        "volatile": _stable(
            f"Remove the changing value from the system prompt. If the model needs it, {_TO_THE_TAIL}."
        ),
        "reordered": _stable("Assemble the system prompt from an ordered list, not from a set or a map."),
        "billing": _stable("{billing_line}"),
        "new_block": _stable(
            "Leave a system message that arrives mid-conversation at its place in the history, "
            "or send it as a user message. Check that no gateway lifts it to the top."
        ),
        "summary": _stable(_SAME_HEAD_FOR_SUMMARY),
        "varies": _STABLE_FIRST,
    },
    "history_changed": {
        "": _stable(
            "Only ever append to the history. Send an update as a new message and leave the old one as it was."
        ),
        "volatile": _stable("Fill in this value once, when the message is created, and resend it unchanged."),
        "call_id": _stable(
            "Keep the provider's tool call ids, or derive them from the call, so they survive a reload."
        ),
        "reordered": _stable("Put parallel tool results in call order, both live and after a reload."),
        "key_order": _stable("Keep tool arguments and results as the strings first sent; do not serialize them again."),
        "whitespace": _stable("Store each message exactly as it was sent, and resend those bytes."),
        "removed": _stable(
            "Keep reminders and context in the history once they have been sent. "
            "What every round needs belongs in the system prompt or the first message."
        ),
        "thinking": _stable("Resend thinking unchanged. {keep_thinking}"),
        "media": _in_steps(f"Keep images while the cache is warm; drop old ones {_IN_STEPS}."),
        "truncated": _in_steps(f"Cap a tool result before it is first sent. Shorten old ones {_IN_STEPS}."),
        "cleared": _in_steps(f"Clear old tool results {_IN_STEPS}."),
        "server": _in_steps("Raise `clear_at_least` in context_management, so that each break frees enough to pay."),
        "overflow": _in_steps(f"The server cuts the prompt to fit. Give it a larger context, or trim {_IN_STEPS}."),
        "window_rolled": _in_steps(f"Do not slide the window every round. Drop old rounds {_IN_STEPS}."),
        "compacted": _in_steps(f"This summary freed little, or came soon after the last. Summarise {_IN_STEPS}."),
        "deliberate": Fix("Nothing to fix: a rare, large step makes room, and starts a new prefix.", None),
        "varies": _STABLE_FIRST,
    },
    "parameter_changed": {
        "": _stable("Hold this setting for the whole conversation, or change it when the cache is cold anyway."),
        "tool_choice": _stable(
            "Leave tool_choice as it is and ask for the tool in the newest message. "
            "Do not shrink the tool list instead: that loses more."
        ),
        "images": _stable(
            "This happens once per conversation. Send the first image early, and keep one in the history."
        ),
    },
    "model_changed": {
        "": Fix(
            "Keep a conversation on one model. Hand side work to a subagent with a short prompt of its own.",
            "one_cache",
        ),
    },
    "scope_changed": {
        "": Fix("Route all requests of a conversation to one workspace, organization and region.", "one_cache"),
        "prompt_cache_key": Fix(
            "Use one prompt_cache_key for all requests that share a prefix, forks included.", "one_cache"
        ),
        "provider": Fix("Pin the serving provider with `provider.order` and `allow_fallbacks: false`.", "one_cache"),
    },
    "expired": {
        "": Fix(
            "{longer} It makes every write dearer, so it pays only if such pauses are common. "
            "For rare ones, resend the prompt just before it expires.",
            "longer_lifetime",
        ),
        "beyond": Fix(
            "No lifetime on offer covers this pause. Resending the prompt just before it expires keeps it warm, "
            "which pays only for the shorter of such pauses.",
            "keep_warm",
        ),
        "downgraded": Fix(
            "The longer lifetime was asked for but not granted. Check that no gateway drops `ttl`.", "longer_lifetime"
        ),
    },
    "no_breakpoint": {
        "": Fix("{mark} If your code does, an SDK or gateway is dropping the marker.", "breakpoints"),
        "split": Fix(_SPLIT, "stable_first"),
        "ignored": Fix("{ignored_markers}", "breakpoints"),
        "off": Fix("{enable}", "breakpoints"),
    },
    "breakpoint_misplaced": {
        "behind": Fix("Move a breakpoint along with the history. {mark}", "breakpoints"),
        "late": Fix("Put {marker} on the block where the shared content ends.", "breakpoints"),
        "split": Fix(_SPLIT, "stable_first"),
        "look_back": Fix("Also keep {marker} on the block that ended the previous request.", "breakpoints"),
    },
    "concurrent": {
        "": Fix("Send one request first, and start the others once its reply has begun.", "stagger"),
    },
    "below_minimum": {
        "": Fix("Nothing to fix for a prompt this short, unless it recurs often and has stable examples to add.", None),
        "early": Fix("Put the breakpoint later, after all the stable content.", "breakpoints"),
    },
    "unexplained": {
        "": Fix("{unexplained}", None),
        "ignored": Fix(
            "The markers had no effect at all. Check that the upstream passes them on to the provider.", None
        ),
        "no_key": Fix("{no_key}", None),
    },
}


def fix_for(rules: Rules, cause: Cause, kind: Kind | None, variant: str) -> Fix:
    fixes = _FIXES[cause]
    keys: list[str] = [variant or kind or ""]
    if kind in VOLATILE_KINDS and not variant:
        keys.append("volatile")
    fix = next(fixes[key] for key in [*keys, ""] if key in fixes)
    return fix._replace(text=fix.text.format_map(rules.advice).strip())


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
