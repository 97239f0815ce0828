"""Undoes HTTP content codings on a copy of a body, never inflating much past a limit."""

import sys
import zlib
from collections.abc import Callable
from typing import Protocol

import brotli

from cachewatch.errors import OverLimit, Unparsed

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_CODINGS = 4
"""Each layer may inflate to the limit, so their number bounds the work."""
SLICE_BYTES = 16 * 1024
"""A decompressor copies the input that follows a member. Slices keep a body of many tiny members linear."""


class _Member(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /, max_length: int) -> bytes: ...


def decode(body: bytes, content_encoding: str, limit: int) -> bytes:
    """The body without its codings. A stream that was cut short gives what it holds."""
    names = [name.strip() for name in content_encoding.lower().split(",")]
    codings = [name for name in names if name not in ("", "identity")]
    if len(codings) > MAX_CODINGS:
        raise OverLimit(f"more than {MAX_CODINGS} content codings")
    for coding in reversed(codings):
        if coding not in _DECODERS:
            raise Unparsed("unknown content coding")
        try:
            body = _DECODERS[coding](body, limit)
        except (zlib.error, brotli.error, zstd.ZstdError):
            raise Unparsed(f"body is not valid {coding}") from None
    _check_size(len(body), limit)
    return body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise OverLimit(f"body is larger than {limit:,} bytes (limits.body_bytes)")


def _members(new_member: Callable[[], _Member], body: bytes, limit: int) -> bytes:
    parts, size, member = [], 0, new_member()
    for start in range(0, len(body), SLICE_BYTES):
        data = body[start : start + SLICE_BYTES]
        while data:
            if member.eof:
                member = new_member()
            parts.append(member.decompress(data, limit - size + 1))
            size += len(parts[-1])
            _check_size(size, limit)
            data = member.unused_data
    return b"".join(parts)


def _gzip(body: bytes, limit: int) -> bytes:
    return _members(lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), body, limit)


def _deflate(body: bytes, limit: int) -> bytes:
    """RFC 9110 asks for a zlib wrapper (RFC 1950), but some servers send the bare stream."""
    wrapped = len(body) >= 2 and body[0] & 0x0F == zlib.DEFLATED and int.from_bytes(body[:2]) % 31 == 0
    return _members(lambda: zlib.decompressobj(zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS), body, limit)


def _zstd(body: bytes, limit: int) -> bytes:
    return _members(zstd.ZstdDecompressor, body, limit)


def _brotli(body: bytes, limit: int) -> bytes:
    decompressor = brotli.Decompressor()
    parts, size = [], 0
    while part := decompressor.process(body, output_buffer_limit=min(limit + 1, 2**20)):
        parts.append(part)
        size += len(part)
        _check_size(size, limit)
        body = b""
    return b"".join(parts)


_DECODERS = {"gzip": _gzip, "x-gzip": _gzip, "deflate": _deflate, "br": _brotli, "zstd": _zstd}
