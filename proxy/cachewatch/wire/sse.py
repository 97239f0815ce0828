"""Splits server-sent events into their data payloads. Works on bytes, so a cut inside a character is harmless."""

from codecs import BOM_UTF8
from collections.abc import Iterable

_BLANK_LINE = b"\n\n"


class SseParser:
    """Holds only the unfinished event; the caller bounds what it feeds."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._at_start = True
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk finishes."""
        if not chunk:
            return []
        ends_crlf = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = self._finished_lines(chunk[1:] if ends_crlf else chunk)
        events, data = [], self._data
        for line in lines:
            if not line:
                if data:
                    events.append(b"\n".join(data))
                    data.clear()
            elif line.startswith(b"data"):
                if line.startswith(b"data: "):
                    data.append(line[6:])
                elif line[4:5] in (b":", b""):
                    data.append(line[5:])
        return events

    def close(self) -> list[bytes]:
        """The last event, if the stream ended without the blank line that finishes it."""
        return self.feed(b"\r\r")

    def _finished_lines(self, chunk: bytes) -> list[bytes]:
        # Unlike str.splitlines, this splits at CR, LF and CRLF only.
        lines = chunk.splitlines() if b"\r" in chunk else chunk.split(b"\n")
        if b"\r" in chunk and chunk.endswith((b"\r", b"\n")):
            lines.append(b"")
        rest = lines.pop()
        if lines:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
            if self._at_start:
                lines[0] = lines[0].removeprefix(BOM_UTF8)
                self._at_start = False
        if rest:
            self._line.append(rest)
        return lines


def events_with(body: bytes, words: Iterable[bytes]) -> list[bytes]:
    """The data of those events of a whole stream that hold one of the words. The others are not even split."""
    if b"\r" in body:
        body = body.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    ends_by_start: dict[int, int] = {}
    for word in words:
        end = 0
        while (found := body.find(word, end)) >= 0:
            start, end = body.rfind(_BLANK_LINE, 0, found) + 1, body.find(_BLANK_LINE, found)
            ends_by_start[start] = end = len(body) if end < 0 else end
    wanted = [body[start:end] + _BLANK_LINE for start, end in sorted(ends_by_start.items())]
    return SseParser().feed(b"".join(wanted))
