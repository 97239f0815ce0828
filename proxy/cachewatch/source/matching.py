"""Sets the passage around a culprit against the holes of a file, and chooses among those that fit.

    prompt   Be brief.  Time: 14:02  Never guess.
    source   "Be brief.\\n"  f"Time: {now}\\n"  "Never guess."

A hole fits if the words beside it are beside the change too. Those words are its *anchors*, and its *gap* is how many
words lie between the nearer anchor and the changed value. Its *support* is how many letters of the passage are found
around it, also past other holes and code. The hole with the least gap wins, and among equals the one with clearly the
most support. A log or a snapshot has a value where the hole would be, so it never fits.

Text that was added or reworded may have no hole. It is then looked for as it stands.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from cachewatch.conversations.volatile import values_in
from cachewatch.records import Passage, Source
from cachewatch.source.templates import WORD, Token
from cachewatch.vocabulary import VOLATILE_KINDS, Kind

PHRASE_WORDS = 3
"""Two words in a row are found in any text."""
CONVINCING_LETTERS = 24
"""About five words. It is the support that a hole needs by itself, and the lead that it needs over a rival."""
NEAR_WORDS = 40
"""Of the passage, on each side of the change."""
NEAR_TOKENS = 2 * NEAR_WORDS
"""Of a file, on each side of a hole. Code stands between the words there."""
NEAR_CHARS = 2000
"""Room for that many tokens in deeply indented code."""

_SENTENCE_START = re.compile(r"(?:^|\n|[.!?。]\s*)[^\w\n]*$")
_NO_PROMPT = re.compile(
    r"\s*(?:assert|raise|throw)\s|\s*(?:self\.|this\.)?(?:print|_?log(?:ger|ging)?\.\w+|console\.\w+)\("
)
_WRAPPING = re.compile(r"""\bf(?=["'])|\\[nrt]|["'`],|[\s"'`+\\{}%]""")
"""What a language adds to a text, or has to spell in its own way."""
_CODE_COMMENT = re.compile(r"""\s*(?:#|//).*(?:=|\(|return)\s*[fF]?["'`]""")
"""Code that was commented out. A heading in a long string starts in the same way, but opens no string."""
_CALLEE = re.compile(r"""(\w+)\(\s*[fF]?["'`][^"'`]*$""")
_BUILDS_TEXT = re.compile(r"append|push|add|insert|format|sprintf|dedent|template|message|prompt", re.IGNORECASE)
_CODE_SUFFIXES = (".py", ".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".go", ".rb", ".rs", ".java")
_STATEMENT_CHARS = 200

Phrase = tuple[str, ...]


class Fit(NamedTuple):
    source: Source
    gap: int
    support: int
    has_label: bool = False
    """Its anchor is all that the changed sentence says ahead of the value."""
    is_verbatim: bool = False


class _Contradiction(Exception):
    """A hole's fragment says something that the passage does not."""


class Sought:
    """One passage, and what the files so far have shown of it."""

    def __init__(self, passage: Passage, kind: Kind | None) -> None:
        self._text, self._kind = passage.text, kind
        matches = list(WORD.finditer(passage.text))
        self._words = [match[0] for match in matches]
        self._starts = [match.start() for match in matches]
        value_start, value_end = _changed_value(passage)
        self._change = sum(match.end() <= value_start for match in matches)
        self._value_words = max(1, sum(start < value_end for start in self._starts) - self._change)
        self._near = range(max(0, self._change - NEAR_WORDS), min(len(matches), self._change + NEAR_WORDS))
        spans = [(matches[at].start(), matches[at + PHRASE_WORDS - 1].end()) for at in self._near[: 1 - PHRASE_WORDS]]
        self._clues = {passage.text[start:end] for start, end in spans}
        if self._change:
            self._clues.add(passage.text[self._starts[self._change - 1] : value_start].rstrip(" \"'"))
        self._fits: list[Fit] = []
        self._neighbours_found = False

    def regions_of(self, text: str) -> list[range]:
        """The parts of a file that are worth reading word by word: those around a piece of the passage."""
        starts = (match.start() for clue in self._clues if clue in text for match in re.finditer(re.escape(clue), text))
        regions: list[range] = []
        for at in sorted(starts):
            start = max(0, at - NEAR_CHARS)
            if regions and start <= regions[-1].stop:
                start = regions.pop().start
            regions.append(range(start, at + NEAR_CHARS))
        return regions

    def look_in(self, name: str, text: str, tokens: list[Token]) -> Iterator[None]:
        """Yields before each costly step, so that the caller can stop it."""
        words = [token.word for token in tokens]
        self._neighbours_found |= self._letters(self._covered(self._near, words)) >= CONVINCING_LETTERS
        changed = self._words[self._change : self._change + PHRASE_WORDS]
        may_be_verbatim = self._kind in ("added", "edited") and len(changed) == PHRASE_WORDS
        for at, token in enumerate(tokens):
            if not token.word:
                yield
                self._try_hole(name, text, tokens, words, at)
            elif may_be_verbatim and words[at : at + PHRASE_WORDS] == changed:
                yield
                self._try_verbatim(name, text, token, words, at)

    def answer(self, saw_all: bool) -> Source | None:
        """A label alone counts only if no file was left that could have had it too."""
        fits = [it for it in self._fits if it.support >= CONVINCING_LETTERS or (saw_all and self._label_suffices(it))]
        if not fits:
            return None
        nearest = min(map(_distance, fits))
        best, *others = sorted((it for it in fits if _distance(it) == nearest), key=lambda it: -it.support)
        rivals = [it for it in others if it.source != best.source]
        if rivals and best.support - rivals[0].support < CONVINCING_LETTERS:
            return None
        return best.source

    def _label_suffices(self, fit: Fit) -> bool:
        """The rest of the passage is somewhere in the project, or there is no rest."""
        value = range(self._change, self._change + self._value_words)
        stable_letters = self._letters(set(range(len(self._words))).difference(value))
        return fit.has_label and (self._neighbours_found or fit.support >= stable_letters)

    def _try_hole(self, name: str, text: str, tokens: list[Token], words: list[str], at: int) -> None:
        change, hole = self._change, tokens[at]
        start, end = max(0, at - NEAR_TOKENS), at + 1 + NEAR_TOKENS
        before, after = tokens[start:at][::-1], tokens[at + 1 : end]
        try:
            left, right = self._anchors(before, hole, after)
        except _Contradiction:
            return
        gap = self._gap(left, right)
        if gap is None or (left and self._ends_before_change(left, after)):
            return
        has_label = False
        if left and left.stop >= change:
            # A label has few words, so its punctuation counts: `Time=` is not `Time:`.
            written = _marks(text[before[0].offset : hole.offset])
            sent = _marks(self._text[self._starts[left.stop - 1] : self._end_of_marks(left)])
            if before[0].fragment == hole.fragment and not sent.startswith(written):
                return
            has_label = written == sent and self._starts_sentence(left)
        if not has_label and not (left and right) and len(left) + len(right) < PHRASE_WORDS:
            return
        covered = self._covered(range(self._near.start, change), words[start:at])
        covered |= self._covered(range(change, self._near.stop), words[at + 1 : end])
        support = self._letters(covered.union(left, right))
        statement = text[max(0, hole.offset - _STATEMENT_CHARS) : hole.offset]
        if _is_no_prompt(name, statement.rpartition("\n")[2]):
            return
        if support >= CONVINCING_LETTERS or (has_label and not _is_handed_away(statement)):
            self._fits.append(Fit(_source(name, text, hole), gap, support, has_label))

    def _anchors(self, before: list[Token], hole: Token, after: list[Token]) -> tuple[range, range]:
        """As positions in the passage. The file may spell out a part of the value, as in `sess_{id}`."""
        last = min(self._change + self._value_words - 1, len(self._words))
        skipped, same = _anchor(before, hole.fragment, self._words[:last][::-1], last - self._change)
        left = range(last - skipped - same, last - skipped)
        first = max(self._change, left.stop) if left else self._change
        # Some of a volatile value is inside the hole. After any other change, the hole may be empty.
        if self._kind in VOLATILE_KINDS:
            first += 1
        skipped, same = _anchor(after, hole.fragment, self._words[first:], self._change + self._value_words - first)
        return left, range(first + skipped, first + skipped + same)

    def _try_verbatim(self, name: str, text: str, token: Token, words: list[str], at: int) -> None:
        change = self._change
        ahead = _same_start(words[max(0, at - NEAR_WORDS) : at][::-1], self._words[:change][::-1])
        behind = _same_start(words[at : at + NEAR_WORDS], self._words[change:])
        support = self._letters(set(range(change - ahead, change + behind)))
        if support >= CONVINCING_LETTERS:
            self._fits.append(Fit(_source(name, text, token), 0, support, is_verbatim=True))

    def _gap(self, left: range, right: range) -> int | None:
        """None if nothing shows that the change is in the hole. One anchor does so only from close by."""
        gaps = []
        if left and (right or self._is_one_line(left.stop, self._change)):
            gaps.append(max(0, self._change - left.stop))
        if right and (left or self._is_one_line(self._change, right.start - 1)):
            gaps.append(max(0, right.start - self._change - self._value_words))
        return min(gaps, default=None)

    def _is_one_line(self, first_word: int, last_word: int) -> bool:
        starts = self._starts[first_word : last_word + 1]
        return not starts or "\n" not in self._text[starts[0] : starts[-1]]

    def _ends_before_change(self, left: range, after: list[Token]) -> bool:
        """What follows the hole in the file has already come when the passage reaches the change."""
        following = [token.word for token in takewhile(lambda token: token.word, after[:PHRASE_WORDS])]
        starts = range(left.stop, self._change)
        return bool(following) and any(self._words[at : at + len(following)] == following for at in starts)

    def _end_of_marks(self, left: range) -> int:
        return self._starts[left.stop] if left.stop < len(self._starts) else len(self._text)

    def _starts_sentence(self, left: range) -> bool:
        starts = self._starts[left.start : self._change]
        is_on_its_line = self._is_one_line(max(0, self._change - 1), self._change)
        return is_on_its_line and any(_SENTENCE_START.search(self._text, 0, start) for start in starts)

    def _covered(self, positions: range, words: list[str]) -> set[int]:
        """Those of the passage's positions that lie in a phrase which `words` have too."""
        phrases = set(_phrases(words))
        covered: set[int] = set()
        for at, phrase in zip(positions, _phrases(self._words[positions.start : positions.stop]), strict=False):
            if phrase in phrases:
                covered.update(range(at, at + PHRASE_WORDS))
        return covered

    def _letters(self, positions: set[int]) -> int:
        return sum(len(self._words[at]) for at in positions)


def _changed_value(passage: Passage) -> tuple[int, int]:
    """The span of the timestamp, id or number at the change. For other text it is empty."""
    line_start = passage.text.rfind("\n", 0, passage.at) + 1
    line = passage.text[line_start:].partition("\n")[0]
    for value in values_in(line):
        if value.start <= passage.at - line_start < value.end:
            return line_start + value.start, line_start + value.end
    return passage.at, passage.at


def _anchor(beside: list[Token], fragment: int, passage: list[str], value_words: int) -> tuple[int, int]:
    """How many words of the passage lie ahead of the anchor, and how many it has. Both lists run outwards."""
    literal = list(takewhile(lambda token: token.word, beside))
    words = [token.word for token in literal]
    needed = min(sum(token.fragment == fragment for token in literal), NEAR_WORDS)
    best_skipped = best = 0
    for skipped, word in enumerate(passage if words else ()):
        if word == words[0]:
            same = _same_start(words, passage[skipped:])
            is_short = same < min(PHRASE_WORDS, len(words), len(passage) - skipped)
            is_chance = is_short and not needed and skipped != value_words
            if same > best and not is_chance:
                best_skipped, best = skipped, same
    if best < needed:
        raise _Contradiction
    return best_skipped, best


def _marks(text: str) -> str:
    return _WRAPPING.sub("", text)


def _same_start(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _phrases(words: list[str]) -> Iterator[Phrase]:
    return zip(*(words[shift:] for shift in range(PHRASE_WORDS)), strict=False)


def _distance(fit: Fit) -> tuple[bool, int, bool]:
    """A hole with the label is where the value is written. One without may only be where that line is put in."""
    return fit.is_verbatim, fit.gap, not fit.has_label


def _is_no_prompt(name: str, line: str) -> bool:
    return name.endswith(_CODE_SUFFIXES) and bool(_NO_PROMPT.match(line) or _CODE_COMMENT.match(line))


def _is_handed_away(statement: str) -> bool:
    """A short string that goes straight to a function is most often for a screen or a log."""
    callee = _CALLEE.search(statement)
    return callee is not None and not _BUILDS_TEXT.search(callee[1])


def _source(name: str, text: str, token: Token) -> Source:
    return Source(name, text.count("\n", 0, token.offset) + 1)
