"""What a format of transcripts provides, and what it makes of one file."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from cachewatch.apis.call import Call
from cachewatch.apis.jsonish import Object

UNREADABLE = "could not be read"
UNKNOWN = "of an unknown kind"
NO_USAGE = "with a reply but no usage"


class Head(NamedTuple):
    """The start of a file."""

    path: Path
    data: bytes
    rows: list[Object]
    """Its first whole lines, as far as each is a JSON object."""


class Entry(NamedTuple):
    line: int
    call: Call
    rebuild: Callable[[], bytes] | None = None
    """Gives the request. Each repeats the history, so it is built only when it is audited."""
    is_whole: bool = True
    """Otherwise the client may still be writing its reply."""

    @property
    def thread(self) -> str:
        """With its request, a call of the main thread has only its session's name, as on the wire."""
        return self.call.identity.thread or self.call.identity.session

    def whole_call(self, source: str) -> Call:
        return replace(self.call, request=self.rebuild() if self.rebuild else self.call.request, source=source)


class EarlierScan(NamedTuple):
    """What lets a reader pass over the old part of a large file."""

    until: float
    """The file has been read up to this time, unless another has taken its place."""
    has_counted: Callable[[str], bool]
    """By the key of a call."""


@dataclass(slots=True)
class Transcript:
    entries: list[Entry] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """Rows, by what is wrong with them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Format:
    client: str
    """One of `apis.clients.CLIENTS`. It is also the app."""
    title: str
    unrecorded: str
    """The billed calls that the client leaves out."""
    usual_files: Callable[[Path, Mapping[str, str]], Iterable[Path]]
    """Given the home folder and the environment."""
    recognises: Callable[[Head], bool]
    read: Callable[[Path, EarlierScan | None], Transcript]
    family: Callable[[Path], str] = lambda _: ""
    """Only files of one family are compared with each other."""
