"""One request for a page or an API route, with its parameters checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history.reader import Reader, Selection
from cachewatch.history.totals import HOUR, floor
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.period import parse_since
from cachewatch.summary.totals import Summary, summarise
from cachewatch.text import printable

MAX_OFFSET = 10**9


class NotFound(UserError):
    """No such conversation or request is stored."""


@dataclass(frozen=True)
class Visit:
    reader: Reader
    config: Config
    excerpts: Excerpts
    proxy_url: str
    now: float
    path: str
    id: str
    query: Mapping[str, str]

    @property
    def selection(self) -> Selection:
        """A period starts on the hour, so that it is answered from stored totals however busy that hour was."""
        since, app = self.query.get("since"), self.query.get("app")
        return Selection(floor(parse_since(since, self.now), HOUR) if since else None, printable(app) if app else None)

    def summary(self) -> Summary:
        tally = self.reader.tally(self.selection)
        standings = self.reader.standings(tally, self.config.accepted_reasons)
        return summarise(tally, self.config.what_if.runs_per_month, self.excerpts, standings)

    @property
    def offset(self) -> int:
        return self.integer("offset", 0, range(MAX_OFFSET + 1))

    def integer(self, name: str, default: int, allowed: range) -> int:
        text = self.query.get(name, str(default))
        if not (text.isdecimal() and len(text) < 20 and int(text) in allowed):
            raise UserError(f"{name}={text!r:.40} is not a whole number from {allowed[0]} to {allowed[-1]}")
        return int(text)

    def link(self, path: str | None = None, **changes: object) -> str:
        """A URL that keeps this visit's filters. A change to None removes one."""
        kept = {name: self.query.get(name) for name in ("since", "app")} | changes
        query = urlencode({name: value for name, value in kept.items() if value}, errors="replace")
        return (path or self.path) + (query and f"?{query}")
