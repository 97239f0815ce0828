"""Where and how a block's text differs from an earlier version.

Of the earlier version it needs only the outline and the digests of the lines. Its text, while it is at hand, adds the
excerpt and the column of an edit. First the block is looked at as a whole: other spacing, other key order, cut short.
Then its lines are matched by digest, and those that are left over by their shape.
"""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from cachewatch.apis.blocks import Block
from cachewatch.apis.lines import BLANK_LINE, lines_of
from cachewatch.conversations.changed_lines import with_changed_lines
from cachewatch.conversations.outline import MAX_VALUES, outline_of
from cachewatch.conversations.places import TextChange, place_in
from cachewatch.conversations.sequences import common_ends, common_prefix, equal_runs, gaps
from cachewatch.conversations.volatile import values_in
from cachewatch.records import Record
from cachewatch.vocabulary import VOLATILE_KINDS, Kind

MAX_CHANGES = 12
"""With more changes than this, a block was rewritten, and listing them helps nobody."""
SHORTENED_SHARE = 0.8
"""A result that keeps less than this of its length was cut or cleared. With more, it was edited."""
PLACEHOLDER_MAX_CHARS = 300
TELLING_LINE_CHARS = 12
"""A shorter line, such as a blank one or a closing brace, is found in any two texts."""

_JSON_KEY = re.compile(r"[\"']\s?:")


class TextComparison(Record, frozen=True):
    changes: list[TextChange]
    similarity: float
    """The share of the longer text that is the same, volatile values aside."""


def compare_texts(was: Block, now: Block) -> TextComparison:
    found = _compare(was, now)
    return found if was.recent is None else replace(found, changes=with_changed_lines(was, now, found.changes))


def _compare(was: Block, now: Block) -> TextComparison:
    diff = _LineDiff(was, now)
    if kind := _kind_of_whole(diff):
        similarity = diff.ends_share if kind in ("truncated", "cleared") else 1.0
        return TextComparison([diff.first_change(kind)], similarity)
    spots, changed_chars = diff.spots()
    similarity = max(diff.ends_share, 1 - changed_chars / diff.longer_chars)
    if len(spots) <= MAX_CHANGES:
        return TextComparison([_change(was, now, *spot) for spot in spots], similarity)
    # A table of other figures is different content, unless it is the lesser part of a system prompt.
    first_of_kind = {spot[0]: spot for spot in reversed(spots)}
    is_mostly_same = now.section == "system" and diff.ends_share >= 1 / 2
    if first_of_kind.keys() <= (VOLATILE_KINDS if is_mostly_same else {"timestamp"}):
        return TextComparison([_change(was, now, *spot) for spot in reversed(first_of_kind.values())], 1.0)
    return TextComparison([diff.first_change("edited")], diff.ends_share)


def _kind_of_whole(diff: "_LineDiff") -> Kind | None:
    was, now = outline_of(diff.was), outline_of(diff.now)
    if was.without_spaces == now.without_spaces:
        return "whitespace"
    if was.sorted_keys and was.sorted_keys == now.sorted_keys:
        return "key_order"
    old_chars, chars = diff.was.chars, diff.now.chars
    if diff.now.section == "tool_results" and chars < SHORTENED_SHARE * old_chars:
        if was.start == now.start or was.end == now.end or diff.ends_chars * 2 >= chars > 0:
            return "truncated"
        if chars <= min(PLACEHOLDER_MAX_CHARS, old_chars / 2):
            return "cleared"
    if was.has_same_words(now):
        return diff.kind_of_shuffle()
    return "window_rolled" if diff.has_slid() else None


_Spot = tuple[Kind, int, int]
"""A change's kind, and its offsets in the earlier text and in the new one."""


class _LineDiff:
    def __init__(self, was: Block, now: Block) -> None:
        self.was, self.now = was, now
        self.old, self.new = lines_of(was), lines_of(now)
        old, new = self.old.digests, self.new.digests
        self.gaps = list(gaps(equal_runs(old, new), len(old), len(new)))
        self.longer_chars = max(was.chars, now.chars, 1)
        prefix, suffix = common_ends(old, new)
        self.ends_chars = self.new.chars(prefix) + now.chars - self.new.chars(len(new) - suffix)
        """What the two have in common at the start and at the end."""
        self.ends_share = min(1.0, self.ends_chars / self.longer_chars)

    def first_change(self, kind: Kind) -> TextChange:
        same = min(common_prefix(self.old.digests, self.new.digests), common_prefix(self.old.ends, self.new.ends))
        return _change(self.was, self.now, kind, self.old.chars(same), self.new.chars(same))

    def kind_of_shuffle(self) -> Kind | None:
        """The same words in another order. Within a line that has no commas, that order is meaning."""
        if sorted(self.old.digests) == sorted(self.new.digests):
            return "reordered"
        changed = "".join(self._text(number) for _, come in self.gaps for number in come)
        if "," not in changed:
            return None
        return "key_order" if _JSON_KEY.search(changed) and not outline_of(self.now).sorted_keys else "reordered"

    def has_slid(self) -> bool:
        """A transcript in one string that lost lines near its start, and grew at its end."""
        if len(self.gaps) != 2 or self._moved():
            return False
        (lost, stub), (tail, grown) = self.gaps
        kept = tail.start - lost.stop
        return len(stub) <= 1 < len(lost) < kept and len(tail) <= 1 < len(grown)

    def spots(self) -> tuple[list[_Spot], int]:
        """The changes in order, and how many characters the edits among them touch."""
        gone = {number for lines, _ in self.gaps for number in lines}
        come = {number for _, lines in self.gaps for number in lines}
        spots = [*self._take_moves(gone, come), *self._take_values(gone, come)]
        changed_chars = 0
        for old_lines, new_lines in self.gaps:
            removed = [number for number in old_lines if number in gone]
            added = [number for number in new_lines if number in come]
            if removed or added:
                changed_chars += max(sum(map(self.old.length, removed)), sum(map(self.new.length, added)))
                old_offset = self.old.chars(removed[0] if removed else old_lines.start)
                offset = self.new.chars(added[0] if added else new_lines.start)
                spots.append((self._kind_of_edit(removed, added), old_offset, offset))
        # Blank lines come and go around any edit.
        real = [spot for spot in spots if spot[0] != "whitespace"]
        first = self.first_change("whitespace")
        return sorted(real, key=lambda spot: spot[2]) or [("whitespace", first.old_offset, first.offset)], changed_chars

    def _moved(self) -> Counter[int]:
        gone = Counter(self.old.digests[number] for lines, _ in self.gaps for number in lines)
        come = Counter(
            self.new.digests[number]
            for _, lines in self.gaps
            for number in lines
            if self.new.length(number) >= TELLING_LINE_CHARS
        )
        return gone & come

    def _take_moves(self, gone: set[int], come: set[int]) -> Iterator[_Spot]:
        """Lines that only changed places leave the two sets. They count if they are most of what changed."""
        moved = self._moved()
        if moved.total() * 2 < min(len(gone), len(come)) or not moved:
            return
        old_lines, new_lines = next(
            (old_lines, new_lines)
            for old_lines, new_lines in self.gaps
            if any(self.old.digests[number] in moved for number in old_lines)
            or any(self.new.digests[number] in moved for number in new_lines)
        )
        on_both_sides = {self.old.digests[number] for number in gone} & {self.new.digests[number] for number in come}
        gone -= {number for number in gone if self.old.digests[number] in on_both_sides}
        come -= {number for number in come if self.new.digests[number] in on_both_sides}
        yield "reordered", self.old.chars(old_lines.start), self.new.chars(new_lines.start)

    def _take_values(self, gone: set[int], come: set[int]) -> Iterator[_Spot]:
        """Lines of one shape whose values differ leave the two sets, wherever in the block they are."""
        old_shapes, shapes = outline_of(self.was).shapes, outline_of(self.now).shapes
        by_words: dict[int, list[int]] = {}
        for number in sorted(gone & old_shapes.keys(), reverse=True):
            by_words.setdefault(old_shapes[number].words, []).append(number)
        for number in sorted(come & shapes.keys()):
            if not by_words.get(shapes[number].words):
                continue
            old_number = by_words[shapes[number].words].pop()
            changed = self._changed_values(number, old_shapes[old_number].values, shapes[number].values)
            if changed and "edited" not in changed:
                gone.remove(old_number)
                come.remove(number)
                for kind, column in changed.items():
                    yield kind, self.old.chars(old_number) + column, self.new.chars(number) + column

    def _changed_values(self, number: int, old_digests: tuple[int, ...], digests: tuple[int, ...]) -> dict[Kind, int]:
        """Where the first changed value of each kind starts in its line."""
        values = values_in(self._text(number))[:MAX_VALUES]
        starts: dict[Kind, int] = {}
        for position, (value, digest) in enumerate(zip(values, digests, strict=False)):
            is_aligned = len(digests) == len(old_digests)
            if digest != old_digests[position] if is_aligned else digest not in old_digests:
                starts.setdefault(value.kind, value.start)
        return starts

    def _kind_of_edit(self, removed: list[int], added: list[int]) -> Kind:
        removes = any(self.old.digests[number] != BLANK_LINE for number in removed)
        adds = any(self.new.digests[number] != BLANK_LINE for number in added)
        if removes and adds:
            return "edited"
        if removes:
            return "removed"
        return "added" if adds else "whitespace"

    def _text(self, number: int) -> str:
        return self.new.line(self.now.text, number)


def _change(was: Block, now: Block, kind: Kind, old_offset: int, offset: int) -> TextChange:
    """The earlier text changes nothing but the column and the excerpts."""
    change = replace(place_in(now, kind, offset), old_offset=old_offset, before=None)
    if kind == "removed":
        change = replace(change, after="")  # What stands there now is the next line, which is untouched.
    if kind == "added":
        return replace(change, before="")
    if was.recent is None:
        return change
    if kind not in VOLATILE_KINDS and kind != "removed":
        same = common_prefix(was.text[old_offset:], now.text[offset:])
        exact = place_in(now, kind, offset + same)
        if (exact.path, exact.line) == (change.path, change.line):
            change = replace(change, column=exact.column)
        change, old_offset = replace(change, after=exact.after, passage=exact.passage), old_offset + same
    return replace(change, before=place_in(was, kind, old_offset).after)


def likeness(was: Block, now: Block) -> TextComparison:
    """What can be said without a diff: the share of lines that both have, in any order and whatever their values."""
    known, lines, shapes = _line_keys(was), lines_of(now), outline_of(now).shapes
    shared_chars = 0
    for number, length in enumerate(lines.lengths()):
        if (shapes[number].words if number in shapes else lines.digests[number]) in known:
            shared_chars += length
    kind: Kind = "removed" if shared_chars == now.chars < was.chars else "edited"
    return TextComparison([TextChange(kind)], shared_chars / max(was.chars, now.chars, 1))


def _line_keys(block: Block) -> set[int]:
    return {*lines_of(block).digests, *(shape.words for shape in outline_of(block).shapes.values())}
