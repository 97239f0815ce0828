"""Splits an AWS binary event stream (application/vnd.amazon.eventstream) into frames."""

import struct
from typing import NamedTuple
from zlib import crc32

from cachewatch.errors import Unparsed

_PRELUDE = struct.Struct(">III")  # frame length, headers length, CRC of these two
_CRC_BYTES = 4
_BYTE_ARRAY, _STRING = 6, 7
_FIXED_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class Frame(NamedTuple):
    headers: dict[str, str]
    """String headers only, such as `:event-type` and `:message-type`."""
    payload: bytes


class EventStreamParser:
    """Holds only the unfinished frame; the caller bounds what it feeds."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[Frame]:
        buffer = self._buffer
        buffer += chunk
        frames = []
        while len(buffer) >= _PRELUDE.size:
            length, headers_length, prelude_crc = _PRELUDE.unpack_from(buffer)
            payload_start = _PRELUDE.size + headers_length
            if crc32(buffer[:8]) != prelude_crc or payload_start + _CRC_BYTES > length:
                raise Unparsed("corrupt event stream prelude")
            if len(buffer) < length:
                break
            frame = bytes(buffer[: length - _CRC_BYTES])
            if crc32(frame) != int.from_bytes(buffer[length - _CRC_BYTES : length]):
                raise Unparsed("corrupt event stream frame")
            frames.append(Frame(_headers(frame[_PRELUDE.size : payload_start]), frame[payload_start:]))
            del buffer[:length]
        return frames


def _headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    try:
        while at < len(data):
            name_end = at + 1 + data[at]
            name, kind = data[at + 1 : name_end], data[name_end]
            start = name_end + 1
            if kind in (_BYTE_ARRAY, _STRING):
                start, at = start + 2, start + 2 + int.from_bytes(data[start : start + 2])
            else:
                at = start + _FIXED_VALUE_BYTES[kind]
            if kind == _STRING:
                headers[name.decode()] = data[start:at].decode()
    except (LookupError, UnicodeDecodeError):
        raise Unparsed("corrupt event stream header") from None
    if at > len(data):
        raise Unparsed("event stream header runs past its frame")
    return headers
