"""What keeps an unchanged prefix from being read: time and markers. The table of the cache gives the reason.

Where the prompt did change, the table is asked about the request as it would have been without the change. So a
fault that another one hides is still named.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from cachewatch.cache.table import Lookup, Match, Overlap, Query, chain, next_breakpoint, positions
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.suspect import Suspect
from cachewatch.text import duration


def obstacles(evidence: Evidence, prompt_changed: bool) -> list[Suspect]:
    query, lookup, recurring_blocks = evidence.query, evidence.lookup, evidence.recurrence.blocks
    if prompt_changed:
        query, recurring_blocks = _unchanged(evidence)
        lookup = evidence.table.lookup(query)
    suspects: list[Suspect] = []
    if lookup.blocked and not evidence.was_read_past(lookup.tokens):
        suspects += _time(evidence, lookup.blocked)
    if evidence.new.rules.needs_markers:
        suspects += _markers(evidence, query, lookup, recurring_blocks)
    elif query.rules.caching == "none":
        suspects.append(Suspect("no_breakpoint", "The request switches caching off.", variant="off"))
    return suspects


def _unchanged(evidence: Evidence) -> tuple[Query, int]:
    """The precedent's own blocks, followed by what this request adds. Also returns how many the former are."""
    old, new, query = evidence.old, evidence.new, evidence.query
    if evidence.precedent.carries_history:
        old_end, new_end = len(old.blocks), evidence.comparison.known_end
    else:
        new_end = evidence.recurrence.blocks
        old_end = min(len(old.blocks), max(0, new_end + old.head_end - new.head_end))
    shift = old_end - new_end

    def moved(blocks: int) -> int:
        if blocks >= new_end:
            return blocks + shift
        if blocks == new.head_end:
            return old.head_end
        return min(blocks, old_end)

    old_keys = evidence.precedent.relative.aftermath.keys
    added_edges = [edge - new.layout.edges[new_end] for edge in new.layout.edges[new_end + 1 :]]
    unchanged = replace(
        query,
        keys=chain([block.digest for block in new.blocks[new_end:]], start=old_keys[: old_end + 1]),
        edges=old.layout.edges[: old_end + 1] + [old.layout.edges[old_end] + edge for edge in added_edges],
        breakpoints=[(moved(blocks), lifetime_s) for blocks, lifetime_s in new.breakpoints],
        tool_run=lambda index: query.tool_run(index - shift) if index >= old_end else "",
        overlap=Overlap(old_keys[-1], old_end),
    )
    return unchanged, old_end


def _time(evidence: Evidence, blocked: Match) -> Iterator[Suspect]:
    entry, new, offset = blocked.entry, evidence.new, evidence.reads.billed
    if "expired" in blocked.obstacles and new.time is not None and entry.used_at is not None and entry.lifetime_s:
        idle_s = new.time - entry.used_at
        if any(asked_s > entry.lifetime_s for _, asked_s in evidence.old.breakpoints[-1:]):
            variant = "downgraded"
        elif new.rules.long_lifetime_s and entry.lifetime_s < (new.rules.lifetime_s or 0):
            variant = "shortened"
        elif idle_s > (new.rules.long_lifetime_s or 0):
            variant = "beyond"
        else:
            variant = ""
        detail = f"{duration(idle_s)} passed since the prefix was last used, and it lives {duration(entry.lifetime_s)}."
        yield Suspect("expired", detail, offset, variant=variant, label=new.model, loses_all=True, gap_s=idle_s)
    if "pending" in blocked.obstacles:
        detail = "It started before the reply to a request with the same prefix had begun, so nothing was stored yet."
        yield Suspect("concurrent", detail, offset, label=new.model, gap_s=evidence.gap_s)


def _markers(evidence: Evidence, query: Query, lookup: Lookup, recurring_blocks: int) -> Iterator[Suspect]:
    old, new, rules = evidence.old, evidence.new, evidence.new.rules
    if "markers" in old.prompt.unrecorded | new.prompt.unrecorded:
        return
    longest = lookup.blocked or lookup.found
    stored_tokens = query.edges[longest.blocks] if longest else 0
    obstacles = longest.obstacles if longest else ()
    recurring_tokens = min(query.edges[recurring_blocks], evidence.reads.ideal)
    was_stored = longest is not None and recurring_tokens - stored_tokens < rules.margin_tokens
    if not new.breakpoints or (not old.breakpoints and not was_stored):
        yield _no_breakpoint(evidence)
    elif "unmarked" in obstacles and stored_tokens - query.marked_tokens >= rules.margin_tokens:
        yield _behind(evidence, new)
    elif longest and "out_of_reach" in obstacles and not new.prompt.interim:
        # A round in between would have left an entry within reach.
        yield _out_of_reach(evidence, query, longest)
    elif not was_stored and old.marked_tokens < rules.min_tokens:
        yield replace(below_minimum(new, old.marked_tokens), wording="split" if _needs_split(evidence) else "")
    elif not was_stored and old.breakpoints[-1][0] < recurring_blocks:
        yield _behind(evidence, old)
    elif not was_stored:
        yield _late(evidence)


def _no_breakpoint(evidence: Evidence) -> Suspect:
    new = evidence.new
    if new.rules.ignores_markers:
        detail, variant = "This endpoint ignores cache markers.", "ignored"
    else:
        detail = "The request before this one had" if new.breakpoints else "The request has"
        detail += " no cache breakpoint."
        variant = "split" if _needs_split(evidence) else ""
    wording = "" if variant else _end_of_shared_part(evidence)
    return Suspect("no_breakpoint", detail, evidence.reads.billed, variant=variant, label=new.model, wording=wording)


def _end_of_shared_part(evidence: Evidence) -> str:
    """Where no conversation goes on, a marker on the newest block would pay for a write that is never read."""
    goes_on = any(side.has_turn for side in (evidence.old, evidence.new))
    if goes_on or evidence.precedent.carries_history:
        return ""
    new = evidence.new
    ends_with_system_prompt = new.tools_end < evidence.recurrence.blocks == new.head_end
    return "head" if ends_with_system_prompt else "late"


def _needs_split(evidence: Evidence) -> bool:
    return evidence.recurrence.ends_inside_block and not evidence.precedent.carries_history


def _late_or_split(evidence: Evidence) -> str:
    return "split" if _needs_split(evidence) else "late"


def _behind(evidence: Evidence, marked: Round) -> Suspect:
    """`marked` is the request whose last breakpoint came too early: this one, or the one that should have stored."""
    new = evidence.new
    whose = "The last breakpoint" if marked is new else "The last breakpoint of the request before"
    detail = f"{whose} leaves {evidence.reads.ideal - marked.marked_tokens:,} resent tokens behind it."
    path = marked.path(marked.breakpoints[-1][0] - 1)
    variant = "behind" if evidence.precedent.carries_history else _late_or_split(evidence)
    return Suspect("breakpoint_misplaced", detail, marked.marked_tokens, path, variant=variant, label=new.model)


def _out_of_reach(evidence: Evidence, query: Query, match: Match) -> Suspect:
    new = evidence.new
    marker = next_breakpoint(query, match.blocks) or query.blocks
    moved = positions(query, match.blocks, marker)
    detail = f"The breakpoint moved {moved} positions, and the provider looks back {new.rules.look_back}."
    path = new.path(marker - 1 + len(new.blocks) - query.blocks)
    return Suspect("breakpoint_misplaced", detail, evidence.reads.billed, path, variant="look_back", label=new.model)


def _late(evidence: Evidence) -> Suspect:
    new, recurrence = evidence.new, evidence.recurrence
    detail = "No breakpoint ends the part that the requests share: it comes after content that differs."
    marker = next_breakpoint(evidence.query, recurrence.blocks) or new.breakpoints[-1][0]
    variant = _late_or_split(evidence)
    offset = recurrence.end_tokens
    return Suspect("breakpoint_misplaced", detail, offset, new.path(marker - 1), variant=variant, label=new.model)


def below_minimum(new: Round, tokens: int) -> Suspect:
    rules = new.rules
    missing = rules.min_tokens - tokens
    needs = "is assumed to need" if rules.assumed else "needs"
    marker_is_early = new.layout.prompt_tokens >= rules.min_tokens
    what = "marked prefix" if marker_is_early else "prompt"
    return Suspect(
        "below_minimum",
        f"The {what} is {missing:,} tokens short of the {rules.min_tokens:,} "
        f"that {new.model} {needs} to cache anything.",
        variant="early" if marker_is_early else "",
        label=new.model,
        missing_tokens=missing,
    )
