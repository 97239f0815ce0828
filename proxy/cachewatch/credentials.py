"""What counts as a credential, and how it is kept out of everything that is audited, logged or recorded."""

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import filterfalse
from urllib.parse import unquote, unquote_plus

# Gateways invent their own header names, so this goes by the words in a name rather than by a list.
_SECRET_NAME = re.compile(
    r"auth(?!or(?!i[sz]))|cookie|secret|passw|passphrase|credential|signature|bearer|jwt|assertion|attestation|csrf"
    r"|xsrf|token(?!s|izer|-count)|keys?(?![a-z])|connection[-_]?string"
    r"|(?<![a-z])(?:sig|pwd|pass|pat|cert|creds?|sas|dsn)(?![a-z])"
    # Browsers can send a key only as a subprotocol; these gateway headers hold whole configurations with keys.
    r"|^sec-websocket-protocol$|^x-portkey-config$|^x-amzn-oidc-"
)
_SECRET_VALUE = re.compile(r"(?i:bearer|basic) \S|sk-[\w-]{16}|AIza[\w-]{16}|eyJ[\w-]+\.eyJ")
_ONLY_NAMED_KEY = re.compile(r"(?:cache|idempotency|session|routing|affinity)[-_]?key$")
"""Such a value is no credential, and is often also a session's id, which has to stay wherever else it stands."""
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_LOGIN = re.compile(r"^([^/?]*//)([^/?]*)@")
_URL_IN_TEXT = re.compile(r"[^\s\"'<>]+")
_MEMBER = re.compile(r'"([\w.-]{1,80})"\s*:\s*"((?:[^"\\]++|\\.)*+)"?')
_ASSIGNMENT = re.compile(r"(?<![\w.-])([\w.-]{1,80})=([^\s;,&\"]+)")
_PIECE_END = re.compile(r"[\s,;:\"]+")
REMOVED = "[removed]"
MIN_SECRET_CHARS = 8
MIN_SECRET_DIGITS = 16

# Only these say whose account a request uses. Cookies and signatures change from one request to the next.
_ACCOUNT_HEADERS = frozenset({"authorization", "x-api-key", "api-key", "x-goog-api-key"})
_SIGV4_KEY_ID = re.compile(r"AWS4-\S+ Credential=([^/]+)")
PROCESS_SALT = os.urandom(16)


def strip_headers(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Headers without credentials, by lower-case name, with repeats joined."""
    kept: dict[str, str] = {}
    for name, value in pairs:
        name = name.lower()
        if _is_secret(name) or looks_secret(value):
            continue
        if "?" in value or "@" in value or "#" in value:
            value = _URL_IN_TEXT.sub(_stripped_if_secret, value)
        if '"' in value:
            value = strip_members(value)
        kept[name] = f"{kept[name]}, {value}" if name in kept else value
    return kept


def strip_url(url: str) -> str:
    """The URL without login, fragment and secret query parameters. The rest keeps its spelling."""
    base, _, query = url.partition("#")[0].partition("?")
    kept = "&".join(field for field in query.split("&") if not _is_secret_field(field))
    return _LOGIN.sub(r"\1", base) + (f"?{kept}" if kept else "")


def _stripped_if_secret(word: re.Match[str]) -> str:
    return strip_url(word[0]) if secrets_in_url(word[0]) else word[0]


def strip_members(text: str) -> str:
    """For what may be JSON, whole or not: blanks the strings that stand under a credential's name."""
    return _MEMBER.sub(lambda member: f'"{member[1]}":"{REMOVED}"' if _is_secret_member(member) else member[0], text)


def secrets_in(pairs: Iterable[tuple[str, str]], url: str) -> frozenset[str]:
    """The credentials themselves, so that they can be removed from wherever else they stand."""
    found = secrets_in_url(url)
    for name, value in pairs:
        if name.lower() in _ACCOUNT_HEADERS or name.lower().endswith(("api-key", "authorization")):
            found |= pieces_of(value)
        elif names_credential(name) or looks_secret(value):
            found.update(filterfalse(is_everyday, pieces_of(value)))
        for word in _URL_IN_TEXT.findall(value):
            found |= secrets_in_url(word)
        found |= secrets_in_members(value)
        found.update(filterfalse(is_everyday, _assigned_secrets(value)))
        if value.lstrip().startswith(("{", "[")):
            found |= _nested_secrets(value)
    return frozenset(found)


def _assigned_secrets(text: str) -> list[str]:
    return [value for name, value in _ASSIGNMENT.findall(text) if names_credential(name)]


def _nested_secrets(text: str) -> set[str]:
    """In JSON, whatever looks random anywhere under a credential's name, or under `headers`."""
    found, pending = set[str](), list[tuple[object, bool]]()
    with suppress(ValueError, RecursionError):
        pending.append((json.loads(text), False))
    while pending:
        value, is_secret = pending.pop()
        if isinstance(value, dict):
            pending += [(it, is_secret or names_credential(key) or key == "headers") for key, it in value.items()]
        elif isinstance(value, list):
            pending += [(element, is_secret) for element in value]
        elif isinstance(value, str) and is_secret:
            found.update(filter(looks_random, pieces_of(value)))
    return found


def secrets_in_url(url: str) -> set[str]:
    base, *rest = re.split("[?#]", url)
    found = {field.partition("=")[2] for field in "&".join(rest).split("&") if _is_secret_field(field)}
    found.update(filter(looks_secret, base.split("/")))
    if login := _LOGIN.match(base):
        user, _, password = login[2].partition(":")
        found.add(password or user)
    return (found | set(map(unquote, found))) - {""}


def secrets_in_members(text: str) -> set[str]:
    return {piece for member in _MEMBER.finditer(text) if _is_secret_member(member) for piece in pieces_of(member[2])}


def pieces_of(credential: str) -> set[str]:
    """It may be echoed without its scheme or its name, as a cookie is, or decoded, as a login is."""
    scheme, _, rest = credential.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            user, _, password = base64.b64decode(rest).decode().partition(":")
            return {rest, password or user} - {""}
    if scheme.lower() in ("bearer", "token", "key", "apikey", "api-key"):
        return {rest.strip()} - {""}
    pieces = {piece.rstrip("=").rpartition("=")[2] for piece in _PIECE_END.split(credential)}
    # A cookie's attributes, such as its domain and its date, are no secrets. A subprotocol ends in its key.
    pieces |= {piece.rpartition(".")[2] for piece in pieces}
    return {credential, *filter(looks_random, pieces)} - {""}


def looks_secret(value: str) -> bool:
    return _SECRET_VALUE.match(value) is not None


def looks_random(value: str) -> bool:
    """Long, unbroken, and with more than the small letters of a word or a host's name."""
    return re.fullmatch(r"(?=.*[0-9A-Z_])[\w.~+/=%:@!#$-]{12,}", value) is not None


def is_everyday(secret: str) -> bool:
    """A key such as `test` for a local server is also a word or a number, which cannot be removed from a prompt."""
    return len(secret) < (MIN_SECRET_DIGITS if secret.isdigit() else MIN_SECRET_CHARS)


def names_credential(name: str) -> bool:
    words = _WORD_START.sub("_", name).lower()
    return _is_secret(words) and not _ONLY_NAMED_KEY.search(words)


def _is_secret_member(member: re.Match[str]) -> bool:
    return names_credential(member[1]) or looks_secret(member[2])


def fingerprint(pairs: Iterable[tuple[str, str]], url: str, salt: bytes = PROCESS_SALT) -> str:
    """Equal for equal keys, and meaningless without the salt. Empty without a key."""
    keys = {_key_in(value) for name, value in pairs if name.lower() in _ACCOUNT_HEADERS}
    keys.update(field[4:] for field in url.partition("?")[2].split("&") if field.startswith("key="))
    if not keys:
        return ""
    material = "\n".join(sorted(keys)).encode(errors="surrogatepass")
    return hashlib.blake2b(material, key=salt, digest_size=8).hexdigest()


def _key_in(value: str) -> str:
    signed = _SIGV4_KEY_ID.match(value)
    return signed[1] if signed else value.removeprefix("Bearer ")


def _is_secret_field(field: str) -> bool:
    name, _, value = unquote_plus(field).partition("=")
    return name == "code" or _is_secret(name.lower()) or looks_secret(value)


@lru_cache(maxsize=256)
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))
