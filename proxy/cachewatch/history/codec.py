"""Records as stored: MessagePack in a Zstandard frame."""

import sys
from typing import TypeVar

import msgspec

from cachewatch.databases import Undecodable

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T", bound=msgspec.Struct)

# SQLite checks its own structure but not the bytes of a blob; the frame's checksum does.
_OPTIONS: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}


def pack(record: msgspec.Struct) -> bytes:
    return zstd.compress(msgspec.msgpack.encode(record), options=_OPTIONS)


def unpack(blob: bytes, kind: type[T]) -> T:
    # `zstd.decompress` looks for further frames, and so takes twice as long.
    frame = zstd.ZstdDecompressor()
    try:
        record = msgspec.msgpack.decode(frame.decompress(blob), type=kind)
    except (zstd.ZstdError, msgspec.DecodeError, TypeError) as error:
        raise Undecodable from error
    if not frame.eof or frame.unused_data:
        raise Undecodable
    return record
