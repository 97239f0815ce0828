"""The excerpts and passages of recent changes. They are prompt text, so they live in bounded memory only."""

from collections import OrderedDict
from typing import TYPE_CHECKING, Generic, TypeVar

from cachewatch.records import Audit, Culprit
from cachewatch.summary.ledger import finding_key

if TYPE_CHECKING:
    from cachewatch.source.finder import SourceFinder

MAX_CHARS = 4 * 2**20
"""For each of the two indexes."""
_OVERHEAD_CHARS = 500

K = TypeVar("K")


class _Recent(Generic[K]):
    def __init__(self) -> None:
        self._entries: OrderedDict[K, tuple[Culprit, ...]] = OrderedDict()
        self._chars = 0

    def put(self, key: K, culprits: tuple[Culprit, ...]) -> None:
        self._chars += _size(culprits) - _size(self.get(key))
        self._entries[key] = culprits
        self._entries.move_to_end(key)
        while self._chars > MAX_CHARS:
            self._chars -= _size(self._entries.popitem(last=False)[1])

    def get(self, key: K) -> tuple[Culprit, ...]:
        return self._entries.get(key, ())


def _size(culprits: tuple[Culprit, ...]) -> int:
    return sum(_OVERHEAD_CHARS + _text_chars(culprit) for culprit in culprits)


def _text_chars(culprit: Culprit) -> int:
    texts = (culprit.before, culprit.after, culprit.detail, culprit.passage and culprit.passage.text)
    sides = (side for line in culprit.changed_lines for side in (line.before, line.after))
    return sum(len(text) for text in (*texts, *sides) if text)


class Excerpts:
    """One thread may observe while others look up: a look-up is a single dictionary read."""

    def __init__(self, finder: "SourceFinder | None" = None) -> None:
        self.finder = finder
        """Looks the passages up in a project, when a summary is made."""
        self._by_request: _Recent[str] = _Recent()
        self._by_finding: _Recent[tuple[str, str, bool]] = _Recent()

    def observe(self, audit: Audit) -> None:
        culprits = audit.cache.causes if audit.cache else ()
        if with_text := [it for it in culprits if it.before is not None or it.after is not None]:
            self._by_request.put(audit.id, culprits)
            for culprit in reversed(with_text):
                self._by_finding.put((audit.app, finding_key(culprit), culprit.deliberate), (culprit,))

    def of_request(self, request: str) -> tuple[Culprit, ...]:
        """All of a request's culprits, or none if it had no text or has been forgotten."""
        return self._by_request.get(request)

    def of_finding(self, app: str, key: str, is_deliberate: bool = False) -> Culprit | None:
        """A loss and a deliberate break at the same place have one key, but are two findings."""
        return next(iter(self._by_finding.get((app, key, is_deliberate))), None)
