"""Finds the values in a line that tend to differ from request to request: timestamps, ids and counters.

What is left of the line is its *shape*. Two lines of one shape differ only in their values, so the kind of a change
can be named from digests of the older line. Only a value that differs is named, so a frozen date never is.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from cachewatch.vocabulary import Kind

CONTEXT_CHARS = 60
"""Enough on each side of a value to hold the rest of a date, or the label of an id."""
MAX_LINE_CHARS = 2000
"""Of a longer line, only the start is searched."""
MAX_SEPARATOR_CHARS = 3
"""Between two pieces of one timestamp, such as ` - `."""
MIN_CODE_CHARS = 3
"""A shorter mix of letters and digits is a name, such as `v2`."""
MIN_LETTERS_ONLY_CHARS = 12
MAX_CHARS_PER_HUMP = 5
"""Letters alone are random if they are many, and go from lower to upper case more often than a camelCase name does."""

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
_LABEL = r"(?:(?:\b|_)(?:id|uuid|guid|nonce|trace|hash|sha|cch|pid|etag)|(?-i:[A-Za-z]{0,40}[a-z]I[dD]))"
_VALUE = re.compile(
    # Every value starts with a letter or a digit. Saying so first spares trying them all at each space.
    rf"(?=\w)(?:{_LABEL}[\"']?(?:\s?[:=#]\s?[\"']?(?P<labelled>[\w.-]*\w)|\s(?P<after_label>[\w-]*\d[\w-]*))"
    rf"|(?<![a-z0-9])(?P<id>{_UUID_OR_HEX})|(?P<timestamp>{_TIMESTAMP})"
    r"|(?P<counter>\d+(?:[.,]\d+){0,5}(?:[kmsdh]|ms|min|st|nd|rd|th|[kmg]b)?(?![a-z0-9]))"
    r"|(?P<code>(?-i:[A-Za-z0-9]+)))",
    re.IGNORECASE,
)
_ID_REST = re.compile(r"[A-Za-z0-9_-]*")
_ID_START = re.compile(r"[A-Za-z0-9_-]*$")
_LETTERS = re.compile(rf"(?:[^\W\d_]|[{_MARKS}])+")
_WORD_BEFORE = re.compile(rf"(?:[^\W\d_]|[{_MARKS}])+\W{{1,3}}$")
_WORD_AFTER = re.compile(rf"\W{{0,3}}(?:[^\W\d_]|[{_MARKS}])+")
_HAS_DIGIT = re.compile(r"\d")
_MAY_HOLD_VALUE = re.compile(r"\d|[a-z][A-Z][a-z]{0,3}[A-Z][a-z]{0,3}[A-Z]|[星周週曜요]|[dDehag][\"']?\s?[:=#]")
_WEEKDAY = re.compile(_WEEKDAYS, re.IGNORECASE)


class Value(NamedTuple):
    kind: Kind
    """`edited` for a word with a digit in it that is none of the three, such as a version's name."""
    start: int
    end: int


def values_in(line: str) -> list[Value]:
    if not _MAY_HOLD_VALUE.search(line) and not _names_weekday(line):
        return []
    values: list[Value] = []
    for match in _VALUE.finditer(line, 0, MAX_LINE_CHARS):
        value = _value(line, match)
        if value is None or (values and value.end <= values[-1].end):
            continue
        while value.kind == "id" and values and values[-1].end > value.start:
            values.pop()  # Some pieces of an id with separators look like a word or a number by chance.
        if values and _continues_timestamp(values[-1], value, line):
            value = Value("timestamp", values.pop().start, value.end)
        values.append(value)
    return values


def _names_weekday(line: str) -> bool:
    return any(map(_is_weekday, set(_LETTERS.findall(line, 0, MAX_LINE_CHARS))))


@lru_cache(maxsize=20_000)
def _is_weekday(word: str) -> bool:
    return _WEEKDAY.fullmatch(word) is not None or word == "feira"


def _value(line: str, match: re.Match[str]) -> Value | None:
    group = match.lastgroup or "code"
    start, end = match.span(group)
    if group in ("labelled", "after_label", "id"):
        return Value("id", start, end)
    if group == "timestamp":
        return Value("timestamp", start, end)
    if group == "counter":
        return Value("counter", start, end)
    if _looks_random(match[0]):
        before = _ID_START.search(line, max(0, start - CONTEXT_CHARS), start)
        after = _ID_REST.match(line, end)
        return Value("id", before.start() if before else start, after.end() if after else end)
    return Value("edited", start, end) if _HAS_DIGIT.search(match[0]) else None


def _continues_timestamp(first: Value, second: Value, line: str) -> bool:
    """A date and its time are one value, however many pieces this spelling has."""
    between = line[first.end : second.start]
    if not first.kind == second.kind == "timestamp":
        return False
    return len(between) <= MAX_SEPARATOR_CHARS and not _LETTERS.search(between)


def shape_of(line: str, values: list[Value]) -> str:
    """The words of a line, less its values and the words that change with them: a weekday, a unit, a plural."""
    kept, position = [], 0
    for value in values:
        start, end = value.start, value.end
        if value.kind == "timestamp" and (before := _WORD_BEFORE.search(line, max(0, start - CONTEXT_CHARS), start)):
            # A line's label is not such a word.
            start = start if before[0].rstrip(" \"'").endswith((":", "=")) else before.start()
        if value.kind in ("timestamp", "counter") and (after := _WORD_AFTER.match(line, end)):
            end = after.end()
        kept.append(line[position:start])
        position = max(position, end)
    kept.append(line[position:])
    return " ".join(_LETTERS.findall(" ".join(kept)))


def _looks_random(word: str) -> bool:
    """Letters and digits, or both cases, alternate as they do in no word or name."""
    if word.islower() and word.isalpha():
        return False
    switches = len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])", word))
    is_hex = re.fullmatch(r"[0-9a-f]+", word) is not None
    if len(word) >= MIN_CODE_CHARS and switches >= (1 if is_hex else 2):
        return True
    humps = len(re.findall(r"[a-z](?=[A-Z])", word))
    return len(word) >= MIN_LETTERS_ONLY_CHARS and humps * MAX_CHARS_PER_HUMP >= len(word)
