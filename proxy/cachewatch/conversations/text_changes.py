"""Where and how two versions of a block's text differ."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, chain, islice
from typing import Any

from cachewatch.apis.blocks import digest_of
from cachewatch.apis.jsonish import compact
from cachewatch.conversations.sequences import common_ends, common_prefix, equal_runs, gaps
from cachewatch.conversations.volatile import Spot, changed_spots
from cachewatch.vocabulary import VOLATILE_KINDS, Kind, Section

MAX_CHANGES = 12
"""With more changes than this, a block was rewritten, and listing them helps nobody."""
MAX_LINES_EXAMINED = 60
"""Changed lines of one block that are searched for volatile values."""
EXCERPT_BEFORE_CHARS, EXCERPT_AFTER_CHARS = 24, 56
PLACEHOLDER_MAX_CHARS = 300
SLIDE_OVERLAP_CHARS = 200
LONG_LINE_CHARS = 1000
"""A text with such a line is compared sentence by sentence."""

_SENTENCE_END = re.compile(r"\n| (?<=[^\W\d]{2}[.!?] )(?!\d)")
_FIRST_WORD = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True, slots=True)
class TextChange:
    kind: Kind
    offset: int
    """In the new text."""
    line: int | None
    column: int | None
    before: str
    after: str
    label: int = 0
    """Tells volatile lines apart wherever they move, without holding their text."""
    path: str = ""


@dataclass(frozen=True, slots=True)
class TextComparison:
    changes: list[TextChange]
    similarity: float
    """The share of the longer text that is the same, volatile values aside."""


def compare_texts(old: str, new: str, section: Section = "tools") -> TextComparison:
    prefix, suffix = common_ends(old, new)
    longer = max(len(old), len(new), 1)

    def whole(kind: Kind, similarity: float = 1.0) -> TextComparison:
        return TextComparison([_change(kind, old, new, prefix, prefix)], similarity)

    if "".join(old[prefix : len(old) - suffix].split()) == "".join(new[prefix : len(new) - suffix].split()):
        return whole("whitespace")
    old_json, new_json = _json(old), _json(new)
    if old_json is not None and old_json == new_json:
        return whole("whitespace" if compact(old_json) == compact(new_json) else "key_order")
    if section == "tool_results" and len(new) < 0.8 * len(old):
        if prefix + suffix >= min(len(new) / 2, 40):
            return whole("truncated", (prefix + suffix) / longer)
        if len(new) <= min(PLACEHOLDER_MAX_CHARS, len(old) / 2):
            return whole("cleared", 0.0)
    if _has_slid(old[prefix : len(old) - suffix], new[prefix : len(new) - suffix]):
        return whole("window_rolled")
    changes, changed_chars = _line_changes(old, new)
    similarity = max(prefix + suffix, longer - changed_chars) / longer
    if len(changes) > MAX_CHANGES:
        # A table of other figures is different content, unless it is the lesser part of a system prompt.
        first = {change.kind: change for change in reversed(changes)}
        mostly_same = section == "system" and (prefix + suffix) * 2 >= longer
        if first.keys() <= (VOLATILE_KINDS if mostly_same else {"timestamp"}):
            return TextComparison(sorted(first.values(), key=lambda change: change.offset), 1.0)
        return whole("edited", min(similarity, (prefix + suffix) / longer))
    if changes[0].kind == "edited" and len(changes) == 1 and prefix + suffix == len(new):
        return whole("removed", similarity)
    return TextComparison(changes, similarity)


def _has_slid(old: str, new: str) -> bool:
    """A transcript in one string that lost its start and grew at its end."""
    cut = old.find(new[:SLIDE_OVERLAP_CHARS], 1) if len(new) > SLIDE_OVERLAP_CHARS else -1
    if cut < SLIDE_OVERLAP_CHARS // 2 or not new.startswith(old[cut:]):
        return False
    added = new[len(old) - cut :]
    only_moved = added[len(added) // 2 :][:40] in old[:cut]
    return len(old) - cut > cut and len(added) > cut // 10 and not only_moved


def compare_definitions(old: str, new: str) -> TextComparison:
    """Tool definitions are JSON, so a change gets the path of the member that holds it."""
    comparison = compare_texts(old, new)
    changes = list(islice(_member_changes(_json(old), _json(new), ""), MAX_CHANGES))
    offset = common_prefix(old, new)
    return replace(comparison, changes=[replace(change, offset=offset) for change in changes] or comparison.changes)


def _member_changes(old: Any, new: Any, path: str) -> Iterator[TextChange]:
    was, now = compact(old), compact(new)
    if was == now:
        return

    def here(kind: Kind) -> TextChange:
        offset = common_prefix(was, now)
        return replace(_change(kind, was, now, offset, offset), line=None, column=None, path=path)

    if isinstance(old, str) and isinstance(new, str):
        yield from (replace(change, path=path) for change in compare_texts(old, new).changes)
    elif isinstance(old, dict) and isinstance(new, dict):
        if old.keys() != new.keys():
            yield here("added" if old.keys() < new.keys() else "removed" if old.keys() > new.keys() else "edited")
        elif list(old) != list(new):
            yield here("key_order")
        for key in new:
            if key in old:
                yield from _member_changes(old[key], new[key], f"{path}.{key[:60]}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield here("added" if len(new) > len(old) else "removed")
        elif sorted(map(compact, old)) == sorted(map(compact, new)):
            yield here("reordered")
        else:
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from _member_changes(pair[0], pair[1], f"{path}[{index}]")
    else:
        yield here(changed_spots(was, now)[0].kind)


def _json(text: str) -> Any:
    if text.lstrip()[:1] not in ("{", "["):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _line_changes(old: str, new: str) -> tuple[list[TextChange], int]:
    """The changes, and how many characters they touch."""
    old_lines, new_lines = old.split("\n"), new.split("\n")
    if max(map(len, old_lines + new_lines)) > LONG_LINE_CHARS:
        old_lines, new_lines = _SENTENCE_END.split(old), _SENTENCE_END.split(new)
    old_starts, new_starts = (
        [*accumulate((len(line) + 1 for line in lines), initial=0)] for lines in (old_lines, new_lines)
    )
    differing = list(gaps(equal_runs(old_lines, new_lines), len(old_lines), len(new_lines)))
    moved = Counter(old_lines[index] for removed, _ in differing for index in removed) & Counter(
        new_lines[index] for _, added in differing for index in added
    )
    changes: list[TextChange] = []
    changed_chars = examined = 0

    def note(kind: Kind, old_line: int, new_line: int, old_column: int = 0, new_column: int = 0) -> None:
        change = _change(kind, old, new, old_starts[old_line] + old_column, new_starts[new_line] + new_column)
        if kind in VOLATILE_KINDS:
            change = replace(change, label=label_before(new_lines[new_line][:new_column]))
        changes.append(change)

    if any(line.strip() for line in moved):
        removed, added = next(
            (removed, added)
            for removed, added in differing
            if any(old_lines[index] in moved for index in removed) or any(new_lines[index] in moved for index in added)
        )
        note("reordered", removed.start, added.start)
    else:
        moved.clear()
    gone = [[index for index in removed if old_lines[index] not in moved] for removed, _ in differing]
    come = [[index for index in added if new_lines[index] not in moved] for _, added in differing]
    starts = [(removed.start, added.start) for removed, added in differing]
    if moved and sum(map(len, gone)) == sum(map(len, come)):
        # A changed line may have moved with the rest.
        gone, come, starts = [[*chain(*gone)]], [[*chain(*come)]], starts[:1]
    for was, now, (old_start, new_start) in zip(gone, come, starts, strict=True):
        rewritten = False
        for old_line, new_line in zip(was, now, strict=False):
            if len(changes) > MAX_CHANGES:
                return changes, len(old) + len(new)
            examined += 1
            was_line, now_line = old_lines[old_line], new_lines[new_line]
            spots = changed_spots(was_line, now_line) if examined <= MAX_LINES_EXAMINED else [Spot("edited", 0, 0)]
            edit = next((spot for spot in spots if spot.kind == "edited"), None)
            if edit:
                changed_chars += max(len(was_line) - edit.old, len(now_line) - edit.new)
            for spot in spots:
                if not (rewritten and spot.kind == "edited"):
                    note(spot.kind, old_line, new_line, spot.old, spot.new)
            rewritten = edit is not None
        surplus = [old_lines[index] for index in was[len(now) :]] + [new_lines[index] for index in now[len(was) :]]
        changed_chars += sum(map(len, surplus))
        if surplus and not rewritten and len(changes) <= MAX_CHANGES:
            kind: Kind = "whitespace" if not "".join(surplus).strip() else "removed" if len(was) > len(now) else "added"
            paired = min(len(was), len(now))
            note(kind, min(old_start + paired, len(old_lines)), min(new_start + paired, len(new_lines)))
    return sorted(changes, key=lambda change: change.offset), changed_chars


def _change(kind: Kind, old: str, new: str, old_offset: int, offset: int) -> TextChange:
    offset = min(offset, len(new))
    line_start = new.rfind("\n", 0, offset) + 1
    line = new.count("\n", 0, offset) + 1
    return TextChange(kind, offset, line, offset - line_start + 1, excerpt(old, old_offset), excerpt(new, offset))


def label_before(line_start: str) -> int:
    """Sixteen bits of a line's first word keep lines apart, and are too few to give the word away."""
    word = _FIRST_WORD.search(line_start)
    return digest_of(word[0]) & 0xFFFF if word else 0


def excerpt(text: str, offset: int = 0) -> str:
    line_start = text.rfind("\n", 0, offset) + 1
    start = max(line_start, offset - EXCERPT_BEFORE_CHARS)
    stop = offset + EXCERPT_AFTER_CHARS
    # A line break right at the change is the change, so it is shown.
    line_end = text.find("\n", offset + 1, stop)
    cut = line_end < 0 and stop < len(text)
    return "…" * (start > line_start) + text[start : stop if line_end < 0 else line_end] + "…" * cut
