"""The kinds of value that a setting can have, each with its check. It knows nothing of which settings there are.

A check raises ValueError with what it expected. `config` adds the key, and the value where that is no secret.
"""

import ipaddress
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field

from cachewatch.errors import UserError
from cachewatch.tags import checked_key

MAX_PORT = 65535


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > MAX_PORT:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:8788")
    return host.strip("[]"), int(port)


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_address(address: str) -> str:
    split_address(address)
    return address


def _check_base_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected an http:// or https:// URL")
    if parts.query or parts.fragment or parts.username is not None:
        raise ValueError("a base URL takes no query, fragment or login; the client sends its own credentials")
    return url.rstrip("/")


def _check_route(name: str) -> str:
    if name == "app":
        raise ValueError("'app' is reserved for the /app/NAME prefix")
    return name


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"expected a regular expression: {error}") from None
    return pattern


def _check_tag_key(key: str) -> str:
    try:
        return checked_key(key)
    except UserError as error:
        raise ValueError(str(error)) from None


def _check_tag_value(value: object) -> object:
    if not (isinstance(value, str) and value.strip()):
        raise ValueError("expected text; put it in quotes, or YAML reads 1.10 as the number 1.1")
    return value


TagKey = Annotated[str, AfterValidator(_check_tag_key)]
TagValue = Annotated[str, BeforeValidator(_check_tag_value)]
Pattern = Annotated[str, AfterValidator(_check_pattern)]
HeaderName = Annotated[str, AfterValidator(str.lower)]
Address = Annotated[str, AfterValidator(_check_address)]
BaseUrl = Annotated[str, AfterValidator(_check_base_url)]
Route = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$"), AfterValidator(_check_route)]
UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
Size = Annotated[ByteSize, Field(gt=0)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1)]
