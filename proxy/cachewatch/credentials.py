"""What counts as a credential, and how it is kept out of everything that is audited, logged or recorded."""

import hashlib
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import unquote_plus

# Gateways invent their own header names, so this goes by the words in a name rather than by a list.
_SECRET_NAME = re.compile(
    r"auth|cookie|secret|passw|passphrase|credential|signature|bearer|jwt|assertion|attestation|csrf|xsrf"
    r"|token(?!s|-count)|key(?![a-z])|(?<![a-z])(?:sig|pwd|pat|cert)(?![a-z])"
    # Browsers can send a key only as a subprotocol; these gateway headers hold whole configurations with keys.
    r"|^sec-websocket-protocol$|^x-portkey-config$|^x-amzn-oidc-"
)
_SECRET_VALUE = re.compile(r"(?i:bearer|basic) \S|sk-[\w-]{16}|AIza[\w-]{16}|eyJ[\w-]+\.eyJ")
_URL_HEADERS = frozenset({":path", "location", "referer", "http-referer", "x-original-uri", "x-forwarded-uri"})
_LOGIN = re.compile(r"^([^/?]*//)[^/?]*@")

# Only these say whose account a request uses. Cookies and signatures change from one request to the next.
_ACCOUNT_HEADERS = frozenset({"authorization", "x-api-key", "api-key", "x-goog-api-key"})
_SIGV4_KEY_ID = re.compile(r"AWS4-\S+ Credential=([^/]+)")
PROCESS_SALT = os.urandom(16)


def strip_headers(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Headers without credentials, by lower-case name, with repeats joined."""
    kept: dict[str, str] = {}
    for name, value in pairs:
        name = name.lower()
        if _is_secret(name) or _SECRET_VALUE.match(value):
            continue
        if name in _URL_HEADERS:
            value = strip_url(value)
        kept[name] = f"{kept[name]}, {value}" if name in kept else value
    return kept


def strip_url(url: str) -> str:
    """The URL without login, fragment and secret query parameters. The rest keeps its spelling."""
    base, _, query = url.partition("#")[0].partition("?")
    kept = "&".join(field for field in query.split("&") if not _is_secret_field(field))
    return _LOGIN.sub(r"\1", base) + (f"?{kept}" if kept else "")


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
    return name == "code" or _is_secret(name.lower()) or bool(_SECRET_VALUE.match(value))


@lru_cache(maxsize=256)
def _is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))
