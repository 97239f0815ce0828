"""One request and its reply, as bytes and times: the only input of the audit."""

from typing import Literal

import msgspec

DEFAULT_APP = "default"

Outcome = Literal["complete", "client_abort", "upstream_abort"]


class Exchange(msgspec.Struct, frozen=True, kw_only=True):
    """Bodies are as they were on the wire, still in the coding that `content-encoding` names.

    Header names are lower case. Neither the headers nor the URL hold a credential.
    """

    url: str
    request_body: bytes = b""
    response_body: bytes = b""
    method: str = "POST"
    status: int | None = 200
    """None for a bare request that was never sent."""
    request_headers: dict[str, str] = {}
    response_headers: dict[str, str] = {}
    time: float | None = None
    """Start of the request, in seconds since the epoch."""
    first_byte_s: float | None = None
    duration_s: float | None = None
    outcome: Outcome = "complete"
    app: str = DEFAULT_APP
    credential: str = ""
    """A salted fingerprint that tells two keys apart. It is written nowhere but in a sealed sketch."""
    source: str = "live"
    """Exchanges of different sources share no state."""
    seq: int = 0
    api: str | None = None
    """The wire format, where a recording names it; otherwise the URL decides."""
    tags: dict[str, str] = {}
    """Those of an `x-cachewatch-tags` header are added to them."""
