"""What to tell the user about each culprit, and which remedy prices it.

No advice here may cause the next break, and none quotes the prompt. Words in braces are terms: the client's own
setting where one is listed, and else the wire form from the `advice` of the request's rules. A term is empty where
the host or the model has no such thing.
"""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from cachewatch.conversations.round import Round
from cachewatch.diagnosis.choices import Fix, with_second_choice
from cachewatch.diagnosis.client_advice import Program, own_terms, program_of
from cachewatch.diagnosis.program_fixes import PROGRAM_FIXES
from cachewatch.diagnosis.suspect import Suspect
from cachewatch.vocabulary import VOLATILE_KINDS, Cause

T = TypeVar("T")

MAX_MARKERS = 4
"""In one request, at every provider that takes markers."""

_MARKING_TERMS = ("{marker}", "{mark}", "{mark_head}")
_TO_THE_TAIL = "put it in the newest user message and resend that message unchanged from then on"
_IN_STEPS = "in one large step now and then, best when the cache has expired anyway, and never undo it"
_SPLIT = "Split the block where the shared text ends, and put {marker} on the first part."
_ON_THE_SHARED_END = "Put {marker} on the block where the shared content ends."
_STABLE_FIRST = Fix("Put the stable text first, and what varies after it or in the user's message.", "stable_first")
_STABLE_FIRST_AND_MARKED = Fix(
    "Put the stable text first, and what varies after it. Split the block between the two, "
    "and put {marker} on the stable part.",
    "stable_first",
)
_SAME_HEAD_FOR_SUMMARY = (
    "Ask for the summary with the conversation's own tools and system prompt, in one added message."
)


def _stable(text: str) -> Fix:
    return Fix(text, "stable_prefix")


def _in_steps(text: str) -> Fix:
    return Fix(text, "trim_in_steps")


# For each cause, by wording, variant or kind. The empty key is the default.
_FIXES: dict[Cause, dict[str, Fix]] = {
    "tools_changed": {
        "": _stable("Keep tool definitions the same for the whole conversation; announce news in the newest message."),
        "volatile": _stable(f"Take the changing value out of the tool definition; if it is needed, {_TO_THE_TAIL}."),
        "reordered": _stable(
            "Fix the order of tools and of lists in their schemas once, at start-up. "
            "Do not sort again when a tool is added later."
        ),
        "key_order": _stable("Serialize each schema once and reuse it, or always sort its keys."),
        "added": _stable("Send the full tool list from the first request. {defer} {change_tools}"),
        "removed": _stable("Keep every tool in the list for the whole conversation. {restrict} {change_tools}"),
        "mcp": _stable(
            "Wait for MCP servers to connect before the first request, "
            "and keep their tools in the list if one disconnects. {change_tools}"
        ),
        "with_system": _stable(
            "Keep tool definitions and the system prompt the same for the whole conversation; "
            "announce news in the newest message."
        ),
        "switch": _stable(
            "Give every agent or mode the same tools and system prompt, and say in a new message which one is active. "
            "{restrict} {change_tools}"
        ),
        "summary": _stable(_SAME_HEAD_FOR_SUMMARY),
        "varies": Fix(
            "Give every conversation the same definitions, and say what differs in a message.", "stable_first"
        ),
    },
    "system_changed": {
        "upgrade": Fix("Upgrade the client between conversations, not within one.", "stable_prefix"),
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
        "varies_marked": _STABLE_FIRST_AND_MARKED,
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
        "thinking": Fix("Resend thinking unchanged. {keep_thinking}", "keep_history"),
        "media": _in_steps(f"Keep images while the cache is warm; drop old ones {_IN_STEPS}."),
        "truncated": _in_steps(f"Cap a tool result before it is first sent. Shorten old ones {_IN_STEPS}."),
        "cleared": _in_steps(f"Clear old tool results {_IN_STEPS}."),
        "server": _in_steps("Raise `clear_at_least` in context_management, so that each break frees enough to pay."),
        "overflow": _in_steps(f"The server cuts the prompt to fit. Give it a larger context, or trim {_IN_STEPS}."),
        "window_rolled": _in_steps(f"Do not slide the window every round. Drop old rounds {_IN_STEPS}."),
        "compacted": _in_steps(f"This summary freed little, or came soon after the last. Summarise {_IN_STEPS}."),
        "deliberate": Fix("Nothing to fix: a rare, large step makes room, and starts a new prefix.", None),
        "varies": _STABLE_FIRST,
        "varies_marked": _STABLE_FIRST_AND_MARKED,
    },
    "parameter_changed": {
        "": _stable("Hold this setting for the whole conversation, or change it when the cache is cold anyway."),
        "effort": _stable("Keep the request's own effort the same for the whole conversation. {change_effort}"),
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
        "cold": Fix("Nothing to fix: a switch costs least when the cache has expired anyway.", None),
    },
    "scope_changed": {
        "": Fix("Route all requests of a conversation to one workspace, organization and region.", "one_cache"),
        "prompt_cache_key": Fix(
            "Use one prompt_cache_key for all requests that share a prefix, forks included.", "one_cache"
        ),
        "provider": Fix("Pin the serving provider with `provider.order` and `allow_fallbacks: false`.", "one_cache"),
    },
    "expired": {
        "": Fix("{longer} That makes every write dearer.", "longer_lifetime"),
        "shortened": Fix("{longer} That costs nothing extra.", "longer_lifetime"),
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
        "": Fix("{mark} If your code does so already, something on the way drops it.", "breakpoints"),
        # A finding shows the fix of its latest request, which may have opened a conversation that went on.
        "head": Fix("{mark_head} If conversations go on, do this instead: {mark}", "breakpoints"),
        "late": Fix(f"{_ON_THE_SHARED_END} If conversations go on, mark the newest block too.", "breakpoints"),
        "split": Fix(_SPLIT, "stable_first"),
        "ignored": Fix("{ignored_markers}", "breakpoints"),
        "off": Fix("{enable}", "breakpoints"),
    },
    "breakpoint_misplaced": {
        "behind": Fix("Move a breakpoint along with the history. {mark}", "breakpoints"),
        "late": Fix(_ON_THE_SHARED_END, "breakpoints"),
        "split": Fix(_SPLIT, "stable_first"),
        "look_back": Fix("Also keep {marker} on the block that ended the previous request.", "breakpoints"),
    },
    "concurrent": {
        "": Fix("Send one request first, and start the others once its reply has begun.", "stagger"),
    },
    "below_minimum": {
        "": Fix("Nothing to fix for a prompt this short, unless it recurs often and has stable examples to add.", None),
        "early": Fix("Put the breakpoint later, after all the stable content.", "breakpoints"),
        "split": Fix(_SPLIT, "stable_first"),
    },
    "unexplained": {
        "": Fix("{unexplained}", None),
        "ignored": Fix(
            "The markers had no effect at all. Check that the upstream passes them on to the provider.", None
        ),
        "no_key": Fix("{no_key}", None),
        "unrecorded": Fix(
            "It may be the provider's, or a change that was not recorded. "
            "If it persists, see the requests themselves through `cachewatch run` or `cachewatch serve`.",
            None,
        ),
    },
}


def fix_for(new: Round, suspect: Suspect) -> Fix:
    program = program_of(new.identity.client)
    if program and (fix := _for_program(new, suspect, program)):
        return fix
    template = _chosen(_FIXES[suspect.cause], _keys(suspect))
    fix = _filled(template, terms_of(new))
    if fix.remedy == "trim_in_steps" and suspect.variant != "server":
        fix = _followed_by(fix, new.rules.advice["bound_thinking"])
    if any(term in template.text for term in _MARKING_TERMS):
        fix = _followed_by(fix, " ".join(_limits_on_a_new_marker(new)))
    if suspect.variant in ("shortened", "downgraded"):
        return fix  # The lifetime costs nothing extra, or the user has chosen it already.
    return with_second_choice(fix)


def _limits_on_a_new_marker(new: Round) -> Iterator[str]:
    """The provider answers a request that breaks one of these with a 400."""
    if len(new.breakpoints) >= MAX_MARKERS:
        yield f"The request has all {MAX_MARKERS} markers that it may have, so give up one of them."
    if any(lifetime_s > (new.default_lifetime_s or lifetime_s) for _, lifetime_s in new.breakpoints):
        yield "Keep the `ttl` of your markers on every new one: a shorter lifetime ahead of a longer one is rejected."


def terms_of(new: Round) -> dict[str, str]:
    return {**new.rules.advice, **own_terms(new.identity.client, new.api, new.rules.advice)}


def _for_program(new: Round, suspect: Suspect, program: Program) -> Fix | None:
    """The wire forms of `mark` and `longer` are no fallback here: only the program can send them."""
    own = own_terms(new.identity.client, new.api, new.rules.advice)
    keys = []
    for key in _keys(suspect):
        keys += [f"{key} with {term}".lstrip() for term in own]
        keys.append(key)
    fix = _chosen(PROGRAM_FIXES[suspect.cause], keys)
    if fix is None:
        return None
    names = {"name": program.name, "instructions": program.instructions}
    return _filled(fix, {**new.rules.advice, "mark": "", **own, **names})


def _keys(suspect: Suspect) -> list[str]:
    """The most specific first."""
    keys = [suspect.variant or suspect.kind or ""]
    if suspect.wording:
        keys.insert(0, suspect.wording)
    if suspect.kind in VOLATILE_KINDS and not suspect.variant:
        keys.append("volatile")
    return keys


def _chosen(fixes: Mapping[str, T], keys: list[str]) -> T:
    return next(fixes[key] for key in [*keys, ""] if key in fixes)


def _filled(fix: Fix, terms: Mapping[str, str]) -> Fix:
    return Fix(" ".join(fix.text.format_map(terms).split()), fix.remedy)


def _followed_by(fix: Fix, sentence: str) -> Fix:
    return Fix(f"{fix.text} {sentence}".rstrip(), fix.remedy)
