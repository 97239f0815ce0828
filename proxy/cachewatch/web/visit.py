"""One request for a page or an API route, with its parameters checked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args
from urllib.parse import quote, urlencode

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history.listing import Listing, Order, Search
from cachewatch.history.reader import Reader, Selection
from cachewatch.records import ChangedLine
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.findings import Finding
from cachewatch.summary.ledger import finding_key
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import Summary, summarise
from cachewatch.tags import checked_key, parse_tag
from cachewatch.text import printable

MAX_OFFSET = 10**9
MAX_SEARCH_CHARS = 200
FILTERS = ("since", "until", "app", "tag")
"""Every link keeps these."""
VIEWS = ("q", "sort", "group_by")
"""A link to the same page keeps these too."""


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
    parameters: Sequence[tuple[str, str]]

    @cached_property
    def query(self) -> dict[str, str]:
        """The first value of each parameter. A form sends its empty fields too, which count as absent."""
        return {name: value for name, value in reversed(self.parameters) if value}

    @cached_property
    def selection(self) -> Selection:
        tags = [parse_tag(value) for name, value in self.parameters if name == "tag" and value]
        return Selection.parse(self.now, self.query.get("since"), self.query.get("until"), self.query.get("app"), tags)

    @property
    def is_filtered(self) -> bool:
        return self.selection != Selection()

    def unfiltered(self) -> "Visit":
        return replace(self, parameters=())

    @cached_property
    def tally(self) -> Tally:
        """It lacks the sizes of the tools' outputs."""
        return self.reader.tally(self.selection, with_outputs=False)

    @cached_property
    def tally_with_outputs(self) -> Tally:
        return self.reader.tally(self.selection)

    @cached_property
    def listing(self) -> Listing:
        return self.reader.listing(self.selection)

    def summary(self, with_outputs: bool = False) -> Summary:
        tally = self.tally_with_outputs if with_outputs else self.tally
        standings = self.reader.standings(tally, self.config.accepted_reasons)
        return summarise(tally, self.config.what_if.runs_per_month, self.excerpts, standings)

    def changed_lines(self, finding: Finding) -> tuple[ChangedLine, ...]:
        """Of its latest request. They are more prompt text than a report should carry, so a Finding lacks them."""
        culprits = self.excerpts.of_request(finding.latest.request) if finding.latest else ()
        own = (it for it in culprits if finding_key(it) == finding.id and it.cause == finding.cause)
        return next((culprit.changed_lines for culprit in own), ())

    @cached_property
    def search(self) -> Search:
        text, asked = printable(self.query.get("q", "").strip()), self.query.get("sort", "latest")
        if len(text) > MAX_SEARCH_CHARS:
            raise UserError(f"q={text!r:.40} is longer than {MAX_SEARCH_CHARS} characters")
        for order in get_args(Order):
            if order == asked:
                return Search(text, order)
        raise UserError(f"sort={asked!r:.40} is not one of {', '.join(get_args(Order))}")

    @property
    def grouped_by(self) -> str | None:
        return checked_key(self.query["group_by"]) if "group_by" in self.query else None

    @property
    def offset(self) -> int:
        return self.integer("offset", 0, range(MAX_OFFSET + 1))

    def integer(self, name: str, default: int, allowed: range) -> int:
        text = self.query.get(name, str(default))
        if not (text.isdecimal() and len(text) < 20 and int(text) in allowed):
            raise UserError(f"{name}={text!r:.40} is not a whole number from {allowed[0]} to {allowed[-1]}")
        return int(text)

    def kept(self, *left_out: str) -> list[tuple[str, str]]:
        """What a form on this page must send along with its own fields."""
        names = {*FILTERS, *VIEWS}.difference(left_out)
        return [(name, value) for name, value in self.parameters if value and name in names]

    def link(self, path: str | None = None, **changes: object) -> str:
        """A URL that keeps this visit's filters. A change to None removes one, and a list repeats it."""
        kept = self.kept(*changes, *(VIEWS if path else ()))
        changed = [(name, value) for name, value in changes.items() if value]
        query = urlencode([*kept, *changed], doseq=True, errors="replace")
        return (path or self.path) + (query and f"?{query}")

    def link_with_tag(self, key: str, value: str | None) -> str:
        """Any other value of the key is dropped, since a request has only one."""
        tags = dict(self.selection.tags) | {key: value}
        return self.link(tag=[f"{key}={value}" for key, value in tags.items() if value])

    def to_request(self, request: str) -> str:
        return self.link(f"/requests/{quote(request, safe='')}")

    def to_conversation(self, conversation: str, part: str = "") -> str:
        return self.link(f"/conversations/{quote(conversation, safe='')}{part}")
