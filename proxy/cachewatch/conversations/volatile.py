"""Names what changed inside a line. Only a value that differs is named, so a frozen date never is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cachewatch.conversations.sequences import common_ends, equal_runs, gaps
from cachewatch.vocabulary import Kind

CONTEXT_CHARS = 60
"""Enough on each side of a change to hold the rest of a date, or the label of an id."""
MAX_SPAN_CHARS = 100_000
"""A longer stretch between a line's first and last change is an edit, without a closer look."""

_MONTHS = (
    "jan(?:uary|uar|uari|vier|eiro)?|feb(?:ruary|ruar|ruari|rero|braio)?|mar(?:ch|s|zo|ço)?|apr(?:il|ile)?|may|mayo|"
    "jun(?:e|i|io|ho)?|jul(?:y|i|io|ho)?|aug(?:ust|ustus)?|sep(?:t|tember|tembre|tiembre)?|oct(?:ober|obre|ubre)?|"
    "nov(?:ember|embre|iembre|embro)?|dec(?:ember)?|märz|maart|mai|maio|mei|oktober|dezember|dezembro|février|"
    "fevereiro|avril|abril|juin|juillet|août|agosto|décembre|enero|diciembre|gennaio|maggio|giugno|luglio|"
    "settembre|setembro|ottobre|outubro|dicembre|(?:январ|феврал|апрел|июн|июл|сентябр|октябр|ноябр|декабр)[ья]|"
    "марта?|ма[йя]|августа?"
)
_WEEKDAYS = (
    "(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tue|wed|thu|fri|sat|sun|(?:mon|diens|donners|frei|sams|sonn)tag|"
    "mittwoch|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche|lunes|martes|miércoles|jueves|viernes|s[áa]ba[dt]o|"
    "domingo|domenica|(?:lune|marte|mercole|giove|vener)dì|(?:segunda|terça|quarta|quinta|sexta)-feira|"
    "(?:maan|dins|woens|donder|vrij|zater|zon)dag|понедельник|вторник|среда|четверг|пятница|суббота|воскресенье"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th|er|º|\.)?"
_YEAR = r"(?:(?:19|20)\d\d|(?![0-9])\d{4})(?!\d)"
_WORD = r"[^\s\d.,:;=()\"'-]{3,12}\.?"
_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d{1,9})?(?:\s?[ap]\.?m\b\.?)?(?:z\b|\s?[+-]\d\d:?\d\d)?"
_TIMESTAMP = "|".join(
    (
        rf"{_YEAR}[-/.]\s?\d{{1,2}}[-/.]\s?\d{{1,2}}(?:[t_ ](?:{_CLOCK}|\d\d[-.]\d\d(?:[-.]\d\d)?z?))?",
        rf"\d{{1,2}}[-/.]\d{{1,2}}[-/.]{_YEAR}|\d{{1,2}}/\d{{1,2}}/\d\d\b|\d\d\.\d\d\.\d\d\b",
        _CLOCK,
        rf"{_YEAR}(?:,\s\d{{1,2}}\b){{2,5}}(?:,\s\d{{1,6}}\b)?|\b[012]\d-[0-5]\d-[0-5]\d\b",
        r"\d{1,2}\s?h\s?\d\d\b|\d{1,2}(?:\.\d\d)?\s?(?:[ap]m|uhr|o'clock)\b|\b(?:klo?|godz)\.?\s\d{1,2}(?:\.\d\d){1,2}",
        r"\d{1,4}\s?[年月日时時分秒点點년월일시분초]|(?:星期|周|週)[一二三四五六日天]|[月火水木金土日]曜日?|\w요일",
        r"20\d\d[01]\d[0-3]\d(?:[t_-]?\d{4,6}z?)?\b",
        r"(?:1[5-9]|2[01])\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?\b",
        # A day, any word and a year is a date in every language that spells its months out.
        rf"{_DAY}[\s-](?:de\s|of\s)?{_WORD},?[\s-](?:del?\s|\d{{1,2}}\snăm\s)?{_YEAR}",
        rf"\b(?:{_MONTHS})\.?\s{{1,2}}(?:{_YEAR}|{_DAY}(?!\d)(?:,?\s{_YEAR})?)|{_DAY}\s(?:de\s|of\s)?(?:{_MONTHS})\b",
        rf"\b(?:{_WEEKDAYS})\b",
    )
)
_MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0e4e"
"""Accents, and the scripts from Devanagari to Thai, whose vowel signs do not count as letters."""
_UUID_OR_HEX = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[0-9]{0,64}[a-f])[0-9a-f]{12,128}\b"
_TOKEN = re.compile(
    rf"(?P<id>{_UUID_OR_HEX})|(?P<timestamp>{_TIMESTAMP})"
    r"|(?P<counter>\d+(?:[.,]\d+){0,5}(?:[kmsdh]|ms|min|st|nd|rd|th|[kmg]b)?(?![a-z0-9]))"
    rf"|(?P<code>[a-z0-9]+)|(?P<word>(?:[^\W\d_]|[{_MARKS}])+)|\s+|.",
    re.IGNORECASE | re.DOTALL,
)
_ID_LABEL = re.compile(
    r"(?:(?:\b|_)(?i:id|uuid|guid|nonce|trace|hash|sha|cch|pid|etag)|[a-z]I[dD])[\"']?\s?[:=#]?\s?[\"']?[\w.-]*$"
)
_ITEM = re.compile(r"\w+")
_ID_CHARS = re.compile(r"[A-Za-z0-9_+/=-]*")
_KEY = re.compile(r"[\"']\s?:")
_UNIT = re.compile(r"(?:second|minute|hour|day|week)s?", re.IGNORECASE)


class Spot(NamedTuple):
    kind: Kind
    old: int
    new: int
    """Offsets in the line."""


class _Token(NamedTuple):
    text: str
    group: str | None
    start: int


def changed_spots(old: str, new: str) -> list[Spot]:
    """The first spot of each kind in two versions of a line."""
    prefix, suffix = common_ends(old, new)
    if max(len(old), len(new)) - prefix - suffix > MAX_SPAN_CHARS or _are_unrelated(old[prefix:], new[prefix:]):
        return [Spot("edited", prefix, prefix)]
    start, spare = max(0, prefix - CONTEXT_CHARS), max(0, suffix - CONTEXT_CHARS)
    old_tokens, new_tokens = (
        [_Token(match[0], match.lastgroup, match.start()) for match in _TOKEN.finditer(line, start, len(line) - spare)]
        for line in (old, new)
    )
    first: dict[Kind, Spot] = {}
    for spot in _spots(old_tokens, new_tokens, new, prefix):
        first.setdefault(spot.kind, spot)
    if "edited" in first:
        if kind := _shuffle(old, new, prefix, suffix):
            return [Spot(kind, prefix, prefix)]
        first.pop("counter", None)  # A rewritten sentence may well hold other numbers.
    return list(first.values()) or [Spot("whitespace", prefix, prefix)]


def value_start(text: str, offset: int) -> int:
    """Where the value that covers an offset begins."""
    for match in _TOKEN.finditer(text, max(0, offset - CONTEXT_CHARS), offset + CONTEXT_CHARS):
        if match.end() > offset:
            return match.start()
    return offset


def _shuffle(old: str, new: str, prefix: int, suffix: int) -> Kind | None:
    """The items of a list or an object in another order. Without commas, word order is meaning."""
    was, now = old[prefix : len(old) - suffix], new[prefix : len(new) - suffix]
    if "," not in was or "," not in now or sorted(_ITEM.findall(old)) != sorted(_ITEM.findall(new)):
        return None
    return "key_order" if _KEY.search(now) else "reordered"


def _are_unrelated(old: str, new: str) -> bool:
    """Spares the costly look at sentences that share few words. No date has this many words of its own."""
    was, now = (set(filter(str.isalpha, line.split())) for line in (old, new))
    return len(was ^ now) > max(8, len(was & now))


def _spots(old: list[_Token], new: list[_Token], line: str, prefix: int) -> Iterator[Spot]:
    pairs: list[tuple[list[_Token], list[_Token]]] = []
    for removed, added in gaps(equal_runs([t.text for t in old], [t.text for t in new]), len(old), len(new)):
        before, after = old[removed.start : removed.stop], new[added.start : added.stop]
        if len(before) == len(after):
            pairs += [([was], [now]) for was, now in zip(before, after, strict=True) if was.text != now.text]
        else:
            pairs.append((before, after))
    kinds = [_kind(before, after, line) for before, after in pairs]
    lone_words = [index for index, kind in enumerate(kinds) if kind == "edited" and len(pairs[index][1]) == 1]
    for index, ((before, after), kind) in enumerate(zip(pairs, kinds, strict=True)):
        if kind == "edited" and len(lone_words) <= 2 and index in lone_words and _follows_value(index, pairs, kinds):
            continue
        start = after[0].start if after else prefix
        if kind != "whitespace" and not (kind != "id" and _is_inside_id(index, pairs, kinds, line)):
            yield Spot(kind, before[0].start if before else prefix, start)


def _is_inside_id(index: int, pairs: list[tuple[list[_Token], list[_Token]]], kinds: list[Kind], line: str) -> bool:
    """Some pieces of an id with separators look like a word or a number by chance."""
    return kinds[index] != "timestamp" and any(
        kinds[other] == "id"
        and (both := sorted(token.start for token in pairs[index][1] + pairs[other][1]))
        and _ID_CHARS.fullmatch(line, both[0], both[-1])
        for other in range(max(0, index - 3), min(len(pairs), index + 4))
    )


def _follows_value(index: int, pairs: list[tuple[list[_Token], list[_Token]]], kinds: list[Kind]) -> bool:
    """A weekday in any language changes with its date, and a unit or a plural with its number."""
    was, now = pairs[index][0], pairs[index][1][0]
    is_unit = bool(was) and (_UNIT.fullmatch(now.text) or was[0].text.rstrip("s") == now.text.rstrip("s"))
    return any(
        (kinds[other] == "timestamp" or (kinds[other] == "counter" and is_unit))
        and any(_distance(token, now) <= 8 for token in pairs[other][1])
        for other in (index - 1, index + 1)
        if 0 <= other < len(pairs)
    )


def _distance(one: _Token, other: _Token) -> int:
    return max(one.start - other.start - len(other.text), other.start - one.start - len(one.text))


def _kind(before: list[_Token], after: list[_Token], line: str) -> Kind:
    values = [token for token in before + after if token.group]
    if not values:
        return "edited" if any(token.text.strip() for token in before + after) else "whitespace"
    if not before or not after:
        return "edited"
    start = after[0].start
    if _ID_LABEL.search(line, max(0, start - CONTEXT_CHARS), start) and len(values) <= 12:
        return "id"
    groups = {token.group for token in values}
    if "timestamp" in groups and groups <= {"timestamp", "counter"}:
        return "timestamp"
    if groups == {"counter"}:
        return "counter"
    one_word = not any(token.text.isspace() for token in before + after)
    return "id" if one_word and any(token.group == "id" or _looks_random(token.text) for token in values) else "edited"


def _looks_random(word: str) -> bool:
    """Letters and digits, or both cases, alternate as they do in no word or name."""
    switches = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])", word))
    is_hex = re.fullmatch(r"[0-9a-f]+", word) is not None
    humps = len(re.findall(r"[a-z](?=[A-Z])", word))
    return (len(word) >= 3 and switches >= 2 - is_hex) or humps * 5 >= len(word) >= 12
