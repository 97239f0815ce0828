"""Appends exchanges to a recording. It holds prompts, so only its owner may read it; it never holds a credential."""

import base64
import gzip
import json
import os
import re
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from cachewatch.apis.registry import find_api
from cachewatch.errors import NotAuditable, UserError
from cachewatch.exchange import Exchange
from cachewatch.wire.coding import decode

_SECRET_MEMBER = re.compile(
    r'("(?:authorization(?:_token)?|(?:x-)?api[_-]?key|access_token|client_secret)"\s*:\s*)"(?:[^"\\]++|\\.)*+"',
    re.IGNORECASE,
)
"""Remote MCP servers and some gateways take their tokens in the body."""
_REFUSED_KEY = (401, 403)
"""These replies often quote the key."""


class RecordingWriter:
    def __init__(self, path: Path, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._compress = path.suffix.lower() == ".gz"
        try:
            self._file = open(path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise UserError(f"cannot record to {path}: {error.strerror}") from None
        if not self._file.seekable():
            self._file.close()
            raise UserError(f"cannot record to {path}: it is a pipe or a terminal; name a file")

    def write(self, exchange: Exchange) -> None:
        """Only calls to a model are kept: any other route could be a login."""
        api = find_api(urlsplit(exchange.url).path, exchange.api)
        if api is None:
            return
        row = {
            "source": exchange.source,
            "seq": exchange.seq,
            "api": api.name,
            "app": exchange.app,
            "time": None if exchange.time is None else datetime.fromtimestamp(exchange.time, UTC).isoformat(),
            "first_byte_s": exchange.first_byte_s,
            "duration_s": exchange.duration_s,
            "method": exchange.method,
            "url": exchange.url,
            "status": exchange.status,
            "outcome": exchange.outcome,
            **self._message("request", exchange.request_headers, exchange.request_body),
            **self._message(
                "response",
                exchange.response_headers,
                b"" if exchange.status in _REFUSED_KEY else exchange.response_body,
            ),
        }
        line = b"\n" * self._was_cut() + json.dumps(row).encode() + b"\n"
        # One gzip member per row, so that the file is whole whenever the process stops.
        self._append(gzip.compress(line, compresslevel=1) if self._compress else line)

    def close(self) -> None:
        self._file.close()

    def _append(self, data: bytes) -> None:
        """All or nothing: half a gzip member would hide every row after it."""
        written = 0
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            if written:
                self._file.truncate(self._file.tell() - written)
            raise

    def _was_cut(self) -> bool:
        """A row that a crash left unfinished must not swallow the next."""
        if self._compress or not self._file.seek(0, os.SEEK_END):
            return False
        self._file.seek(-1, os.SEEK_END)
        return self._file.read(1) != b"\n"

    def _message(self, side: str, headers: dict[str, str], body: bytes) -> dict[str, object]:
        try:
            body = decode(body, headers.get("content-encoding", ""), self._limit_bytes)
            headers = {
                key: value for key, value in headers.items() if key not in ("content-encoding", "content-length")
            }
            text = _SECRET_MEMBER.sub(r'\1"[removed]"', body.decode())
        except (NotAuditable, UnicodeDecodeError):
            return {f"{side}_headers": headers, f"{side}_body_base64": base64.b64encode(body).decode()}
        return {f"{side}_headers": headers, f"{side}_body": text}
