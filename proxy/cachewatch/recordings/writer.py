"""Appends exchanges to a recording. It holds prompts, so only its owner may read it; it never holds a credential."""

import base64
import gzip
import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from cachewatch import tags
from cachewatch.apis.jsonish import dig
from cachewatch.apis.registry import find_api, find_fetch
from cachewatch.apis.reply import Events
from cachewatch.credentials import secrets_in, strip_url
from cachewatch.errors import NotAuditable, UserError
from cachewatch.exchange import Exchange
from cachewatch.recordings.redaction import Redaction
from cachewatch.recordings.rows import NOT_RECORDED
from cachewatch.wire.coding import decode

_REFUSED_KEY = (401, 403)
"""These replies often quote a part of the key."""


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

    def write(self, exchange: Exchange, secrets: Iterable[str] = ()) -> None:
        """Only calls to a model and fetches of their replies are kept: any other route could be a login.

        `secrets` are the credentials that were already taken out of its headers and URL.
        """
        path = urlsplit(exchange.url).path
        fetch = find_fetch(exchange.method, path)
        api = fetch.api if fetch else find_api(path, exchange.api)
        if api is None:
            return
        headers = [*exchange.request_headers.items(), *exchange.response_headers.items()]
        redaction = Redaction({*secrets, *secrets_in(headers, exchange.url)})
        request = self._message(
            "request", exchange.request_headers, exchange.request_body, redaction, redaction.request
        )
        if fetch:
            self._learn_echoed_secrets(exchange, redaction)
        reply_body = b"" if exchange.status in _REFUSED_KEY else exchange.response_body
        clean_reply = redaction.error if (exchange.status or 0) >= 400 else redaction.reply
        row = {
            "source": exchange.source,
            "seq": exchange.seq,
            "api": api.name,
            "app": redaction.text(exchange.app),
            "time": None if exchange.time is None else datetime.fromtimestamp(exchange.time, UTC).isoformat(),
            "first_byte_s": exchange.first_byte_s,
            "duration_s": exchange.duration_s,
            "method": exchange.method,
            "url": redaction.text(strip_url(exchange.url)),
            "status": exchange.status,
            "outcome": exchange.outcome,
            **request,
            **self._message("response", exchange.response_headers, reply_body, redaction, clean_reply),
        }
        if labels := tags.of_request(exchange.request_headers, exchange.tags):
            row["tags"] = {key: redaction.text(value) for key, value in labels.items()}
        self._write_row(row)

    def write_gap(self, exchange: Exchange, reason: str) -> None:
        """Stands for a request that was not kept. Without it, the credentials in its reply cannot be known."""
        self._write_row({"source": exchange.source, "seq": exchange.seq, NOT_RECORDED: reason})

    def close(self) -> None:
        self._file.close()

    def _write_row(self, row: Mapping[str, object]) -> None:
        line = b"\n" * self._was_cut() + json.dumps(row).encode() + b"\n"
        # One gzip member per row, so that the file is whole whenever the process stops.
        self._append(gzip.compress(line, compresslevel=1) if self._compress else line)

    def _learn_echoed_secrets(self, fetch: Exchange, redaction: Redaction) -> None:
        """A fetched reply repeats the tools of a request that is not at hand, and a remote tool can have a key."""
        for event in Events(self._decoded(fetch.response_body, fetch.response_headers)).mentioning(b'"tools"'):
            tools = event.get("tools") or dig(event, "response", "tools") or dig(event, "interaction", "tools")
            with suppress(RecursionError):
                redaction.request(json.dumps({"tools": tools}))

    def _decoded(self, body: bytes, headers: dict[str, str]) -> bytes:
        try:
            return decode(body, headers.get("content-encoding", ""), self._limit_bytes)
        except NotAuditable:
            return b""  # What cannot be read cannot be rid of credentials.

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

    def _message(
        self, side: str, headers: dict[str, str], body: bytes, redaction: Redaction, clean: Callable[[str], str]
    ) -> dict[str, object]:
        body = self._decoded(body, headers)
        try:
            content = {f"{side}_body": clean(body.decode())}
        except UnicodeDecodeError:
            content = {f"{side}_body_base64": base64.b64encode(_cleaned_bytes(body, redaction, clean)).decode()}
        headers = {key: value for key, value in headers.items() if key not in ("content-encoding", "content-length")}
        return {f"{side}_headers": redaction.headers(headers), **content}


def _cleaned_bytes(body: bytes, redaction: Redaction, clean: Callable[[str], str]) -> bytes:
    """AWS frames, which start with a zero, or else text with a broken character."""
    if body.startswith(b"\0"):
        return redaction.binary(body)
    return clean(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
