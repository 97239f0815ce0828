"""The fixes for the user of a finished agent program, who has its settings and its own habits to work with.

Where the program alone is at fault, the fix says so and has no remedy, so that no saving is promised.
"""

from cachewatch.diagnosis.choices import Fix
from cachewatch.vocabulary import Cause

_ITS_OWN = Fix("None on your side: {name} does this by itself, and no setting is known to stop it.", None)
_TOOLS_BETWEEN_SESSIONS = Fix(
    "Add or remove MCP servers, plugins and tool permissions between sessions, not during one. "
    "If you changed none, see whether a server is slow to start or loses its connection.",
    "stable_prefix",
)
_VALUE_OF_YOURS = Fix(
    "If this value is in text of yours, such as {instructions}, take it out. "
    "Otherwise {name} puts it there, and no setting is known to stop it.",
    "stable_prefix",
)
_AFTER_A_PAUSE = "Each session pays once for its whole history after such a pause, so start a new one for a new task."

# The keys are those of the fixes for code. None stands where that fix suits these users too.
# A key "KEY with TERM" comes first, for a program that has that setting. "with TERM" is that of the default.
PROGRAM_FIXES: dict[Cause, dict[str, Fix | None]] = {
    "tools_changed": {
        "": Fix(
            "{name} and its MCP servers write the tool definitions. "
            "If an update or a change of settings altered this one, make such changes between sessions.",
            "stable_prefix",
        ),
        "added": _TOOLS_BETWEEN_SESSIONS,
        "removed": _TOOLS_BETWEEN_SESSIONS,
        "with_system": Fix(
            "{name} writes the tool definitions and the system prompt. "
            "Update it, and change its settings or {instructions}, between sessions.",
            "stable_prefix",
        ),
        "switch": Fix(
            "Switch the agent, the mode or the tools at the start of a session, or after a pause.", "stable_prefix"
        ),
        "summary": _ITS_OWN,
        "varies": _ITS_OWN,
    },
    "system_changed": {
        "": Fix(
            "{name} builds the system prompt. If the text that changed is yours, such as {instructions}, "
            "edit it between sessions.",
            "stable_prefix",
        ),
        "volatile": _VALUE_OF_YOURS,
        "billing": None,
        "upgrade": Fix("Update {name} between sessions, or resume a session only after a pause.", "stable_prefix"),
        "new_block": Fix("Check that no gateway lifts a later system message to the top.", "stable_prefix"),
        "summary": _ITS_OWN,
        "varies": _ITS_OWN,
    },
    "history_changed": {
        "": Fix(
            "{name} manages the history. If you edited {instructions} or an earlier message, "
            "do that between sessions. Otherwise no setting is known to stop this.",
            None,
        ),
        "thinking": Fix("None on your side: {name} or the provider drops earlier thinking by itself.", None),
        "compacted": Fix("If you asked for this summary, ask less often, and best after a pause.", None),
        "overflow": Fix("The server cuts the prompt to fit. Give it a larger context.", None),
        "cleared with keep_results": Fix(
            "{keep_results} The history then stays whole, and is compacted sooner.", "keep_history"
        ),
        **dict.fromkeys(("truncated", "cleared", "window_rolled", "media", "server", "varies"), _ITS_OWN),
        "deliberate": None,
    },
    "parameter_changed": {
        "": Fix("If you changed this setting, do so at the start of a session, or after a pause.", "stable_prefix"),
        "tool_choice": _ITS_OWN,
        "images": Fix("Nothing to fix: this happens once, at a session's first image.", None),
    },
    "model_changed": {
        "": Fix("Choose the model at the start of a session, and resume a session with the same one.", "one_cache"),
        "cold": None,
    },
    "scope_changed": {
        "": Fix("Keep a session on one login, one gateway and one region.", "one_cache"),
        "prompt_cache_key": _ITS_OWN,
        "provider": Fix("Allow only one serving provider for this model, in the gateway's settings.", "one_cache"),
    },
    "expired": {
        "": Fix(f"No setting of {{name}} covers this pause. {_AFTER_A_PAUSE}", None),
        "with longer": Fix(
            "{longer} That makes every write dearer, so it pays only if such pauses are common.", "longer_lifetime"
        ),
        "shortened with longer": Fix("{longer} That costs nothing extra.", "longer_lifetime"),
        "downgraded": Fix(
            "The longer lifetime was asked for but not granted. Check that no gateway drops it.", "longer_lifetime"
        ),
    },
    "no_breakpoint": {
        "": Fix("{mark} Check that no gateway drops the cache markers that {name} sends.", "breakpoints"),
        "ignored": Fix("This endpoint never caches. Point {name} at the provider's own API.", "breakpoints"),
        "off": _ITS_OWN,
    },
    "breakpoint_misplaced": {"": _ITS_OWN},
    "concurrent": {"": _ITS_OWN},
    "below_minimum": {"": Fix("Nothing to fix for a prefix this short.", None)},
    "unexplained": {"": None, "ignored": None, "no_key": Fix("{unexplained}", None)},
}
