"""Tags: a user's own labels of a request, such as release=v2, by which traffic is filtered, grouped and compared."""

import re
from collections.abc import Iterable, Mapping
from itertools import islice

from cachewatch.errors import UserError
from cachewatch.text import name

HEADER = "x-cachewatch-tags"
PROJECT = "project"
"""The key of the folder that an agent works in."""
MAX_TAGS = 16
MAX_KEY_CHARS = 40

_KEY = re.compile(rf"[a-z0-9_][a-z0-9_.-]{{0,{MAX_KEY_CHARS - 1}}}")
_KEY_RULE = f"a key has up to {MAX_KEY_CHARS} letters, digits, dots, dashes and underscores"


def checked_key(text: str) -> str:
    """Keys have no letter case."""
    key = text.strip().lower()
    if not _KEY.fullmatch(key):
        raise UserError(f"{text!r:.60} is not the key of a tag; {_KEY_RULE}")
    return key


def parse_tag(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not value.strip():
        raise UserError(f"{text!r:.60} is not a tag; write KEY=VALUE, such as release=v2")
    return checked_key(key), name(value.strip())


def usable(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For tags that come with traffic, where a bad one must not cost the request its audit."""
    cleaned = ((key.strip().lower(), name(value.strip())) for key, value in pairs)
    tags = {key: value for key, value in cleaned if value and _KEY.fullmatch(key)}
    return dict(islice(tags.items(), MAX_TAGS))


def of_request(headers: Mapping[str, str], defaults: Mapping[str, str]) -> dict[str, str]:
    """The header's tags win."""
    if HEADER not in headers:
        return usable(defaults.items()) if defaults else {}
    pairs = (item.partition("=")[::2] for item in headers[HEADER].split(","))
    return usable([*defaults.items(), *pairs])
