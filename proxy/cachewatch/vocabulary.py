"""The words that code, metrics, JSON and docs share. docs/concepts.md defines them."""

from typing import Literal, get_args

Section = Literal["tools", "system", "injected", "user", "assistant", "thinking", "tool_results", "media", "unseen"]
State = Literal["read", "written", "uncached"]
Verdict = Literal["hit", "miss", "cold", "uncacheable", "unknown"]
Cause = Literal[
    "tools_changed",
    "system_changed",
    "history_changed",
    "parameter_changed",
    "model_changed",
    "scope_changed",
    "expired",
    "no_breakpoint",
    "breakpoint_misplaced",
    "concurrent",
    "below_minimum",
    "unexplained",
]
Kind = Literal[
    "timestamp",
    "id",
    "counter",
    "reordered",
    "key_order",
    "whitespace",
    "added",
    "removed",
    "truncated",
    "window_rolled",
    "compacted",
    "cleared",
    "edited",
]
BallastKind = Literal[
    "unused_tools",
    "duplicates",
    "superseded",
    "stale_results",
    "markup",
    "stale_media",
    "repeated_payload",
    "serialization",
    "resent_history",
]
InsertKind = Literal["instruction_file", "skill_list", "mcp_server"]
FindingState = Literal["open", "accepted", "fixed"]
"""In the order in which findings are listed."""
Via = Literal["relay", "transcript", "telemetry"]
"""How cachewatch learnt of a call. A recording counts as the relay."""
TELEMETRY_SOURCE = "telemetry:"
"""Starts the source of such a call. That source is shared by many conversations, and so names none."""
Omission = Literal[
    "cached_input", "cache_reads", "cache_writes", "earlier_calls", "provider_tools", "lifetime", "usage"
]
"""Something billed that an emitter of telemetry leaves out."""
WindowState = Literal["ok", "near", "full"]
Result = Literal["ok", "ignored", "skipped", "unparsed", "dropped", "failed"]
"""`ignored`: not a round (probe, token count, error reply). `skipped`: past a limit. `dropped`: queue full."""
Level = Literal["tools", "system", "messages"]
"""The tiers of a prefix, in cache order. Losing one loses those after it."""
Caching = Literal["explicit", "boundary", "implicit", "none"]
"""`explicit`: written only at markers. `boundary`: at markers and at the end of the last message.
`implicit`: any long enough prefix, best effort."""
DropsThinking = Literal["never", "after_tool_loop", "at_user_message"]
"""When a provider drops earlier thinking: at a user's turn that holds no tool result, or at any message of the user."""

SECTIONS: tuple[Section, ...] = get_args(Section)
STATES: tuple[State, ...] = get_args(State)
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
LEVELS: tuple[Level, ...] = get_args(Level)
CAUSES: tuple[Cause, ...] = get_args(Cause)
KINDS: tuple[Kind, ...] = get_args(Kind)
BALLAST_KINDS: tuple[BallastKind, ...] = get_args(BallastKind)
RESULTS: tuple[Result, ...] = get_args(Result)

VOLATILE_KINDS: frozenset[Kind] = frozenset({"timestamp", "id", "counter"})
ACCIDENTAL_KINDS: frozenset[Kind] = VOLATILE_KINDS | {"reordered", "key_order", "whitespace"}
"""Changes that leave a prompt's meaning, and so the agent's identity, as it was."""
WINDOW_KINDS: frozenset[Kind] = frozenset({"window_rolled", "compacted", "cleared", "truncated"})
"""What an agent does to make room."""

ERRORS = {
    "stream_error": "ended in an error event",
    "upstream_abort": "cut off or never answered by the upstream",
    "client_abort": "left by the client",
    "no_last_event": "ended before the stream's last event",
    "unreadable_reply": "answered with what is neither JSON nor a stream",
}
"""What can go wrong with a call, besides its status."""

OMISSIONS: dict[Omission, str] = {
    "cached_input": "all cached tokens, so the spend may be far too low",
    "cache_reads": "cache reads, so the spend may be too high",
    "cache_writes": "cache writes, so the spend may be too low",
    "earlier_calls": "all but the last call of automatic function calling, so the spend may be far too low",
    "provider_tools": "thinking and what the provider's own tools fed back, so the spend is too low",
    "lifetime": "the lifetime of cache writes, so the spend is too low if that was an hour",
    "usage": "the token counts, as spans are full. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT or the tracer's spanLimits",
}
"""Each completes "The telemetry leaves out"."""


def hides_reads(omitted: tuple[Omission, ...]) -> bool:
    return "cached_input" in omitted or "cache_reads" in omitted
