"""Records as stored: MessagePack in a Zstandard frame."""

import sys
from typing import TypeVar

import msgspec

from cachewatch.records import Audit
from cachewatch.sqlite_files import Undecodable
from cachewatch.summary.lives import Life
from cachewatch.summary.rows import FindingRow
from cachewatch.summary.tally import Tally

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T", bound=msgspec.Struct)

# SQLite checks its own structure but not the bytes of a blob; the frame's checksum does.
_OPTIONS: dict[int, int] = {zstd.CompressionParameter.compression_level: 1, zstd.CompressionParameter.checksum_flag: 1}


def pack(record: Audit | Tally | FindingRow | Life) -> bytes:
    return zstd.compress(msgspec.msgpack.encode(record), options=_OPTIONS)


def unpack(blob: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(zstd.decompress(blob), type=kind)
    except (zstd.ZstdError, msgspec.DecodeError, TypeError) as error:
        raise Undecodable from error
