"""What to tell the user about each culprit. No advice here may cause the next break, and none quotes the prompt."""

from cachewatch.conversations.comparison import Change
from cachewatch.conversations.round import Round
from cachewatch.vocabulary import VOLATILE_KINDS, Cause, Kind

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
_IN_BATCHES = "in one large step now and then, best when the cache has expired anyway, and never undo it"
_REPLAY_EXACTLY = "Store each message exactly as it was sent, and resend those bytes."

_FIXES: dict[tuple[Cause, str], str] = {
    (
        "tools_changed",
        "",
    ): "Keep tool definitions the same for the whole conversation; announce news in the newest message.",
    (
        "tools_changed",
        "volatile",
    ): f"Take the changing value out of the tool definition; if it is needed, {_TO_THE_TAIL}.",
    ("tools_changed", "reordered"): "Fix the order of tools and of lists in their schemas once, at start-up. "
    "Do not sort again when a tool is added later.",
    ("tools_changed", "key_order"): "Serialize each schema once and reuse it, or always sort its keys.",
    (
        "tools_changed",
        "added",
    ): "Send the full tool list from the first request: wait for MCP servers to connect. {defer}",
    ("tools_changed", "removed"): "Keep every tool in the list, also while its server is away. {restrict}",
    (
        "system_changed",
        "",
    ): f"Build the system prompt once per conversation. When something in it changes, {_TO_THE_TAIL}.",
    (
        "system_changed",
        "timestamp",
    ): f"Remove the clock from the system prompt. If the model needs the time, {_TO_THE_TAIL}.",
    (
        "system_changed",
        "volatile",
    ): f"Remove the changing value from the system prompt. If the model needs it, {_TO_THE_TAIL}.",
    ("system_changed", "reordered"): "Assemble the system prompt from an ordered list, not from a set or a map.",
    ("system_changed", "billing"): "Set CLAUDE_CODE_ATTRIBUTION_HEADER=0: only Anthropic's own API ignores this line.",
    (
        "system_changed",
        "new_block",
    ): "Leave a system message that arrives mid-conversation at its place in the history, "
    "or send it as a user message. Check that no gateway lifts it to the top.",
    (
        "history_changed",
        "",
    ): "Only ever append to the history. Send an update as a new message and leave the old one as it was.",
    ("history_changed", "volatile"): "Fill in this value once, when the message is created, and resend it unchanged.",
    (
        "history_changed",
        "call_id",
    ): "Keep the provider's tool call ids, or derive them from the call, so they survive a reload.",
    ("history_changed", "reordered"): "Put parallel tool results in call order, both live and after a reload.",
    (
        "history_changed",
        "key_order",
    ): "Keep tool arguments and results as the strings first sent; do not serialize them again.",
    ("history_changed", "whitespace"): _REPLAY_EXACTLY,
    ("history_changed", "removed"): "Keep reminders and context in the history once they have been sent. "
    "If they must go, place them after the last breakpoint.",
    ("history_changed", "thinking"): "Resend thinking unchanged. If the provider drops it at each user turn, "
    "use a model or a reasoning context that keeps it.",
    ("history_changed", "media"): f"Keep images while the cache is warm; drop old ones {_IN_BATCHES}.",
    ("history_changed", "truncated"): f"Cap a tool result before it is first sent. Shorten old ones {_IN_BATCHES}.",
    ("history_changed", "cleared"): f"Clear old tool results {_IN_BATCHES}.",
    (
        "history_changed",
        "server",
    ): "Raise `clear_at_least` in context_management, so that each break frees enough to pay.",
    ("history_changed", "window_rolled"): f"Do not slide the window every round. Drop old rounds {_IN_BATCHES}.",
    ("history_changed", "compacted"): "Nothing to fix: a compaction starts a new prefix.",
    (
        "tools_changed",
        "summary",
    ): "Ask for the summary with the conversation's own tools and system prompt, in one added message.",
    (
        "system_changed",
        "summary",
    ): "Ask for the summary with the conversation's own tools and system prompt, in one added message.",
    (
        "parameter_changed",
        "",
    ): "Hold this setting for the whole conversation, or change it when the cache is cold anyway.",
    ("parameter_changed", "tool_choice"): "Leave tool_choice as it is and ask for the tool in the newest message. "
    "Do not shrink the tool list instead: that loses more.",
    (
        "parameter_changed",
        "images",
    ): "This happens once per conversation. Send the first image early, and keep one in the history.",
    (
        "model_changed",
        "",
    ): "Keep a conversation on one model. Hand side work to a subagent with a short prompt of its own.",
    ("scope_changed", ""): "Route all requests of a conversation to one workspace, organization and region.",
    (
        "scope_changed",
        "prompt_cache_key",
    ): "Use one prompt_cache_key for all requests that share a prefix, forks included.",
    ("scope_changed", "provider"): "Pin the serving provider with `provider.order` and `allow_fallbacks: false`.",
    ("expired", ""): "{longer} It makes every write dearer, so it pays only if such pauses are common.",
    ("expired", "beyond"): "No lifetime on offer covers this pause. If it recurs, compact the history before resuming.",
    ("expired", "downgraded"): "The longer lifetime was asked for but not granted. Check that no gateway drops `ttl`.",
    ("no_breakpoint", ""): "{mark} If your code does, an SDK or gateway is dropping the marker.",
    ("no_breakpoint", "off"): "Remove `cacheControl` from the request.",
    ("breakpoint_misplaced", "compacted"): "Nothing to fix: the client holds its marker back to ask for a summary.",
    ("breakpoint_misplaced", "behind"): "Move a breakpoint along with the history. {mark}",
    ("breakpoint_misplaced", "late"): "End a block where the shared content ends, and put {marker} on that block.",
    ("breakpoint_misplaced", "look_back"): "Also keep {marker} on the block that ended the previous request.",
    ("concurrent", ""): "Send one request first, and start the others once its reply has begun.",
    (
        "below_minimum",
        "",
    ): "Nothing to fix for a prompt this short, unless it recurs often and has stable examples to add.",
    ("below_minimum", "early"): "Put the breakpoint later, after all the stable content.",
    (
        "unexplained",
        "",
    ): "Providers miss now and then. If it persists, look for a gateway that rewrites or spreads requests.",
    (
        "unexplained",
        "ignored",
    ): "The markers had no effect at all. Check that the upstream passes them on to the provider.",
    (
        "unexplained",
        "no_key",
    ): "This cache is best effort. A `prompt_cache_key` per conversation keeps requests on one machine.",
    (
        "unexplained",
        "engine",
    ): "Check that the server has prefix caching on, room for every session, and a chat template "
    "that renders old turns the same each time.",
}

_ANTHROPIC = {
    "marker": '`"cache_control": {"type": "ephemeral"}`',
    "mark": 'Put `"cache_control": {"type": "ephemeral"}` on the last system block and the newest block.',
    "longer": 'Set `"ttl": "1h"` on the breakpoints.',
    "defer": "Mark rarely used tools `defer_loading`.",
    "restrict": "To stop calls, say so in the newest message.",
}
_CONVERSE = _ANTHROPIC | {
    "marker": "a `cachePoint`",
    "mark": 'Put `{"cachePoint": {"type": "default"}}` after the system prompt and after the last message\'s content.',
    "defer": "",
}
_OPENAI = {
    "marker": '`"prompt_cache_breakpoint": {"mode": "explicit"}`',
    "mark": "Put `prompt_cache_breakpoint` on the last part of the last message, or use the implicit mode.",
    "longer": 'Set prompt_cache_options.ttl to "12h" (Responses API only).',
    "defer": "Offer a subset with `allowed_tools`.",
    "restrict": "Narrow the choice with `allowed_tools`.",
}
_PLAIN = _ANTHROPIC | {"defer": ""}
_MARKED_GEMINI = _PLAIN | {"mark": "For Gemini, send no markers: its implicit cache follows the history."}


def describe_change(change: Change, new: Round) -> tuple[str, str]:
    """A sentence, and the variant of the fix that suits."""
    block = change.block
    form = block.form if block else "text"
    detail = _WHAT_HAPPENED[change.kind].format(place=_PLACES[change.level])
    if change.level == "tools" and block and change.kind != "reordered":
        whole_tool = (
            change.kind in ("added", "removed")
            and change.text is not None
            and block.name in (change.text.before, change.text.after)
        )
        detail = f"The tool {block.name} was {change.kind}." if whole_tool else detail.replace("list", block.name, 1)
        if not whole_tool and change.kind in ("added", "removed"):
            return detail, "member"
    if form == "billing":
        return "Claude Code's billing line changed, and this upstream treats it as prompt text.", "billing"
    if change.level != "messages" and new.asks_for_summary and not new.tools_end:
        return detail, "summary"
    if change.level == "system" and change.kind == "added" and not (change.text and change.text.line):
        return "A system block was added.", "new_block"
    if change.kind == "id" and form in ("call", "result") and not (change.text and change.text.line):
        return "A tool call's id changed.", "call_id"
    if change.kind in ("removed", "edited") and form in ("thinking", "media"):
        return f"Earlier {form} was {change.kind}.", form
    return detail, ""


def fix_for(new: Round, cause: Cause, kind: Kind | None, variant: str) -> str:
    keys = (variant,) if variant else (kind or "", "volatile" if kind in VOLATILE_KINDS else "")
    fix = next((_FIXES[cause, key] for key in keys if (cause, key) in _FIXES), _FIXES.get((cause, ""), ""))
    return fix.format_map(_dialect(new)).strip()


def _dialect(new: Round) -> dict[str, str]:
    if "gemini" in new.model:
        return _MARKED_GEMINI
    if new.rules.caching == "explicit":
        uses_cache_points = new.api == "bedrock-converse" or "nova" in new.model
        return _CONVERSE if uses_cache_points else _ANTHROPIC if new.api == "anthropic" else _PLAIN
    return _OPENAI if new.api.startswith("openai") else _PLAIN
