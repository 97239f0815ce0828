"""Rids a recorded exchange of credentials, first by their names and places, and then by their values.

A request has a *prompt* and *settings*. In the settings, anything that may be a credential goes. In the prompt, a
member called `key` is what the model read, so only a few plain names, URLs and remote servers are looked at.
"""

import base64
import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from cachewatch import credentials
from cachewatch.credentials import REMOVED

_PROMPT = frozenset(
    {"messages", "input", "contents", "system", "instructions", "systemInstruction", "system_instruction"}
)
_SCHEMA = frozenset({"properties", "patternProperties", "$defs", "definitions"})
"""Under these, `api_key` names a tool's parameter."""
_PLAIN_NAME = r"authorization(?:_token)?|(?:x-)?api[_-]?key|access_token|client_secret"
_PLAIN_MEMBER = re.compile(rf'("(?:{_PLAIN_NAME})"\s*:\s*)"(?:[^"\\]++|\\.)*+"', re.IGNORECASE)
_ECHOED_HEADERS = re.compile(r'("headers"\s*:\s*)\{(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+\}')
_HEADERS = re.compile(r"headers$|^env$", re.IGNORECASE)
_URL = re.compile(r"([a-z][a-z0-9+.-]*://[^/?#\s]*)([^?#\s]*)(\S*)", re.IGNORECASE)
_QUERY_VALUE = re.compile(r"(?<==)[^&#]+|(?<=[?&#])[^=&#]+(?=[&#]|$)")


class Redaction:
    """For one exchange. Take the request first: it adds to what is removed from the rest."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = set(secrets)

    def request(self, text: str) -> str:
        try:
            body = json.loads(text.removeprefix("\ufeff"))
            clean = self._settings(body)
        except (ValueError, RecursionError):
            self._secrets |= credentials.secrets_in_members(text)
            return self.text(credentials.strip_members(text))
        return self._plain(text if clean == body else json.dumps(clean))

    def reply(self, text: str) -> str:
        """It may echo the request's tools."""
        if '"mcp"' in text:
            text = _ECHOED_HEADERS.sub(r"\1{}", text)
        return self._plain(text)

    def _plain(self, text: str) -> str:
        return self.text(_PLAIN_MEMBER.sub(rf'\1"{REMOVED}"', text))

    def error(self, text: str) -> str:
        text = self.reply(text)
        for secret in filter(credentials.is_everyday, self._secrets):
            text = re.sub(rf"(?<![\w-]){re.escape(secret)}(?![\w-])", REMOVED, text)
        return text

    def headers(self, headers: dict[str, str]) -> dict[str, str]:
        kept = credentials.strip_headers(headers.items())
        return {name: REMOVED if value in self._secrets else self.text(value) for name, value in kept.items()}

    def text(self, text: str) -> str:
        for spelling in self._spellings():
            text = text.replace(spelling, REMOVED)
        return text

    def binary(self, body: bytes) -> bytes:
        """Its frames state their lengths, so those stay."""
        for spelling in self._spellings():
            encoded = spelling.encode(errors="replace")
            body = body.replace(encoded, b"*" * len(encoded))
        return body

    def _spellings(self) -> list[str]:
        """The longest first, as one may hold another."""
        spellings = set()
        for secret in self._secrets:
            if not credentials.is_everyday(secret):
                escaped, raw = json.dumps(secret)[1:-1], secret.encode(errors="replace")
                spellings |= {secret, escaped, escaped.replace("/", "\\/"), json.dumps(escaped)[1:-1]}
                spellings |= {quote(raw, safe=""), quote(raw), base64.b64encode(raw).decode().rstrip("=")}
        return sorted(spellings, key=len, reverse=True)

    def _settings(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._settings(element) for element in value]
        if isinstance(value, dict):
            return {name: self._setting(name, member) for name, member in value.items()}
        if not isinstance(value, str):
            return value
        if credentials.looks_secret(value) and len(value.split()) <= 2:
            return self._removed(value)
        if url := _URL.fullmatch(value.strip()):
            return self._address(url)
        return _inside_json(value, self._settings)

    def _setting(self, name: str, value: Any) -> Any:
        if name in _PROMPT or name in _SCHEMA:
            return self._prompt(value)
        if credentials.names_credential(name):
            return self._removed(value)
        if _HEADERS.search(name):
            return self._removed(value, may_be_public=True)
        return self._settings(value)

    def _prompt(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._prompt(element) for element in value]
        if isinstance(value, dict):
            if value.get("type") == "mcp":
                return self._settings(value)
            return {name: self._said(name, member) for name, member in value.items()}
        # An attachment's link may be signed.
        if isinstance(value, str) and _URL.fullmatch(value) and (secrets := credentials.secrets_in_url(value)):
            # The value of a parameter such as `sort_key` is a word, and removing it everywhere would spoil the prompt.
            self._secrets.update(filter(credentials.looks_random, secrets))
            return credentials.strip_url(value)
        return value

    def _said(self, name: str, value: Any) -> Any:
        if isinstance(value, str) and re.fullmatch(_PLAIN_NAME, name, re.IGNORECASE):
            return self._removed(value, may_be_public=True)
        if isinstance(value, str) and name == "arguments":
            return _inside_json(value, self._prompt)
        return self._prompt(value)

    def _removed(self, value: Any, may_be_public: bool = False) -> Any:
        """Every string in it goes. One that may be public, such as a media type, stays in other places."""
        if isinstance(value, list):
            return [self._removed(element, may_be_public) for element in value]
        if isinstance(value, dict):
            return {
                name: member if name == "type" else self._removed(member, not credentials.names_credential(name))
                for name, member in value.items()
            }
        if not isinstance(value, str) or not value:
            return value
        pieces = credentials.pieces_of(value)
        self._secrets.update(filter(credentials.looks_random, pieces) if may_be_public else pieces)
        return REMOVED

    def _address(self, url: re.Match[str]) -> str:
        """Remote servers take a key in any parameter, and some as a part of the path."""
        origin, path, query = url.groups()
        self._secrets |= credentials.secrets_in_url(url[0])
        segments = [self._removed(part) if credentials.looks_random(part) else part for part in path.split("/")]
        query = _QUERY_VALUE.sub(lambda value: self._removed(value[0], may_be_public=True), query)
        return credentials.strip_url(origin) + "/".join(segments) + query


def _inside_json(text: str, clean: Callable[[Any], Any]) -> str:
    """For a string that may itself be JSON. It keeps its spelling unless something is removed."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        value = json.loads(text)
    except ValueError:
        return credentials.strip_members(text)
    cleaned = clean(value)
    return text if cleaned == value else json.dumps(cleaned)
