"""Reads any source file as words and *holes*, the places where a program puts a value into text.

No language is parsed. Quotes, escapes, indentation and wrapping lie between words, so they drop out, and these read the
same: `f"Time: {now}"`, `'Time: ' + now`, `Time: {{ now }}`. A *fragment* is a stretch that no quote or line break
interrupts. If any of a fragment reaches the prompt, all of it does.
"""

import json
import re
from typing import NamedTuple

_IDEOGRAPHS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""These scripts put no spaces between words, so each character counts as one."""
WORD = re.compile(rf"[{_IDEOGRAPHS}]|[^\W_{_IDEOGRAPHS}]+")

_HOLES = (
    # Jinja and Handlebars. A doubled brace around JSON is Python's way to write a single one.
    r"\{\{(?!\s*\\?[\"'][^\"'\n]*[\"']\s*:)[^{}\n]{1,200}\}\}",
    r"[$#]\{(?:[^{}]|\{[^{}]{0,200}\}){1,300}\}",
    # A field of an f-string or of `format`, but no object on one line.
    r"\{(?!\s*\\?[\"'][^\"'\n]*[\"']\s*:|\s*\w+:\s*[\"'`\[]|\s+\w+:\s|%)(?:[^{}\n]|\{\w*\}){0,200}\}",
    r"%(?:\(\w+\))?[-\d.]{0,6}[sdvrf]\b|\$[A-Za-z_]\w*|\$\([^()\n]{1,80}\)|<%=[^%\n]{1,200}%>",
    # A whole prompt may be the format of a clock. Django's templates have a tag for one.
    r"%[YyABHIFT](?:[-/:,T ]{0,2}%[A-Za-z]){1,12}|\{%-?\s*now\b[^\n%]{0,100}%\}",
    # Markers that a program replaces.
    r"__[A-Z][A-Z_]{1,40}__|<<?[A-Z][A-Z_]{2,40}>>?|\[\[?[A-Z][A-Z_]{2,40}\]\]?",
)
_NAME = r"(?![fFrR]{1,2}[\"'])(?:new )?[A-Za-z_$][\w$]*"
_ARGUMENTS = r"\((?:[^()\n]|\([^()\n]{0,100}\)){0,200}\)|\[[^\[\]\n]{0,100}\]"
_VALUE = rf"{_NAME}(?:\.\w+|{_ARGUMENTS}){{0,12}}"
_JOINER = rf"\s*\+\s*|(?<= .),\s*|,\n\s*(?={_VALUE},\n)"
"""What puts a value after a string: a plus, a comma after a label's space, or the next line of a list."""
_TOKEN = re.compile(
    rf"(?P<tag>\{{%(?!-?\s*now\b)[^\n]{{0,200}}?%\}}|\{{#[^\n]{{0,200}}?#\}}|\{{\{{[#/][^{{}}\n]{{0,200}}\}}\}})"
    # Letters that touch a hole, as in `v{n}` and `{now}Z`, reach the prompt as part of its value's words.
    rf"|(?P<hole>(?:[A-Za-z0-9]*+(?=\{{))?(?:{'|'.join(_HOLES)})[A-Za-z0-9]*)"
    rf"|[\"'`](?:{_JOINER})(?P<after_text>{_VALUE})"
    r"|(?P<edge>\\[nr]|\n|(?<![\w'])(?:[fFrRbu]|[rR][fF]|[fF][rR])(?=[\"'])(?!'[a-z]{1,2}\b)|[\"`]|(?<!\w)'|'(?!\w))"
    r"|\\[t\\]"
    rf"|(?P<word>{WORD.pattern})"
)
_YAML_KEY = re.compile(r"[ \t-]*[\w.-]+:(?=\s)")
_ESCAPED_CHARACTERS = re.compile(r"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*")


class Token(NamedTuple):
    word: str
    """Empty for a hole."""
    offset: int
    fragment: int


def unescaped(text: str) -> str:
    """JSON writers spell out letters beyond ASCII. Every line keeps its number."""
    return _ESCAPED_CHARACTERS.sub(lambda match: json.loads(f'"{match[0]}"').replace("\n", "\\n"), text)


def tokens_of(text: str, region: range, is_yaml: bool) -> list[Token]:
    tokens, fragment = [], 0
    key_end = _key_end(text, region.start) if is_yaml else None
    for match in _TOKEN.finditer(text, region.start, region.stop):
        if key_end is not None and match.start() >= key_end:
            # YAML needs no quotes, so a key would look like the start of its value.
            fragment, key_end = fragment + 1, None
        if match.lastgroup == "word":
            tokens.append(Token(match[0], match.start(), fragment))
        elif match.lastgroup == "hole":
            tokens.append(Token("", match.start(), fragment))
        elif match.lastgroup == "after_text":
            tokens.append(Token("", match.start("after_text"), fragment))
            fragment += 1
        elif match.lastgroup:
            fragment += 1
            if is_yaml and match[0] == "\n":
                key_end = _key_end(text, match.end())
    return tokens


def _key_end(text: str, line_start: int) -> int | None:
    key = _YAML_KEY.match(text, line_start)
    return key.end() if key else None
