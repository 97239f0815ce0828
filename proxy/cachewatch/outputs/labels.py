"""Label values for the names that clients choose, with a limit on each name and on their combinations.

Every row about traffic begins with its *scope*: the app, the model, and a value for each chosen tag. Tags have limits
of their own and are folded before any name is. So a sum over the tags is what it would be with no tag chosen.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachewatch import text

OTHER = "other"
NONE = "none"
TAG_PREFIX = "tag_"
ROWS_PER_LABEL_VALUE = 10
"""Room for ten apps or models that each use a full set of tools or inserts."""
TAGGED_SCOPES_PER_LABEL_VALUE = 2
"""A scope has over a hundred series. A key with endless values takes half of this room in one app."""

Labels = tuple[str, ...]


class Scope(NamedTuple):
    pair: Labels
    """The app and the model."""
    tags: Labels

    @property
    def labels(self) -> Labels:
        return self.pair + self.tags


def tag_labels(keys: Iterable[str]) -> dict[str, str]:
    """The label of each key. Of `a_b`, `a-b` and `a.b`, the first is `tag_a_b` and the others end in `_2` and `_3`."""
    plain = {key: TAG_PREFIX + re.sub("[.-]", "_", key) for key in keys}
    labels: dict[str, str] = {}
    # The order is fixed, so that replicas agree however their configurations list the keys.
    for key in sorted(plain, key=lambda key: (plain[key] != TAG_PREFIX + key, key)):
        label, number = plain[key], 1
        while label in labels.values() or (number > 1 and label in plain.values()):
            number += 1
            label = f"{plain[key]}_{number}"
        labels[key] = label
    return labels


class BoundedNames:
    """The first `limit` names keep a label value of their own; later ones share `other`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._admitted: dict[str, str] = {}

    def label(self, name: str | None) -> str:
        if not name:
            return NONE
        if name not in self._admitted and len(self._admitted) < self._limit:
            self._admitted[name] = text.name(name)
        return self._admitted.get(name, OTHER)


class _BoundedRows:
    """The first `limit` combinations of a row and some values are kept; in later ones each value is `other`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._admitted: set[tuple[Labels, Labels]] = set()

    def labels(self, row: Labels, values: Labels) -> Labels:
        if (row, values) not in self._admitted:
            if len(self._admitted) >= self._limit:
                return (OTHER,) * len(values)
            self._admitted.add((row, values))
        return values


class _BoundedTags(_BoundedRows):
    """Traffic without tags takes no room, and is never folded."""

    def __init__(self, limit: int, keys: int) -> None:
        super().__init__(limit)
        self._untagged = (NONE,) * keys

    def labels(self, row: Labels, values: Labels) -> Labels:
        return values if values == self._untagged else super().labels(row, values)


class LabelBudget:
    """Bounds combinations of names as well, since series grow with apps x models x tags x tools."""

    def __init__(self, limit: int, tag_keys: Iterable[str] = ()) -> None:
        self._limit = limit
        labels_by_key = tag_labels(tag_keys)
        self.scope_labels: Labels = ("app", "model", *labels_by_key.values())
        self._pairs: dict[tuple[str, str | None], Labels] = {}
        self._apps: set[str] = set()
        self._tag_values = {key: BoundedNames(limit) for key in labels_by_key}
        self._tools, self._servers, self._inserts = BoundedNames(limit), BoundedNames(limit), BoundedNames(limit)
        self._known_tools: dict[tuple[Scope, str, str | None], Labels] = {}
        self._predecessors = BoundedNames(limit)

        rows, keys = limit * ROWS_PER_LABEL_VALUE, len(labels_by_key)
        self._tool_rows, self._insert_rows = _BoundedRows(rows), _BoundedRows(rows)
        self._predecessor_rows = _BoundedRows(rows)
        self._scope_tags = _BoundedTags(limit * TAGGED_SCOPES_PER_LABEL_VALUE, keys)
        self._tool_tags, self._insert_tags = _BoundedTags(rows, keys), _BoundedTags(rows, keys)

    def scope(self, app: str, model: str | None, tags: Mapping[str, str]) -> Scope:
        pair = self._pair(app, model)
        values = tuple(names.label(tags.get(key)) for key, names in self._tag_values.items())
        return Scope(pair, self._scope_tags.labels(pair, values))

    def tool(self, scope: Scope, tool: str, server: str | None) -> Labels:
        """The scope's labels, then `tool` and `server`."""
        if known := self._known_tools.get((scope, tool, server)):
            return known
        pair, tags = scope
        names = self._tool_rows.labels(pair, (self._tools.label(tool), self._servers.label(server)))
        labels = pair + self._tool_tags.labels(pair + names, tags) + names
        # A request asks for each of its tools twice. Rows that were folded are not kept, since they have no limit.
        if OTHER not in labels:
            self._known_tools[scope, tool, server] = labels
        return labels

    def insert(self, scope: Scope, kind: str, name: str) -> Labels:
        """The scope's labels, then `kind` and `name`."""
        pair, tags = scope
        names = (kind, *self._insert_rows.labels((*pair, kind), (self._inserts.label(name),)))
        return pair + self._insert_tags.labels(pair + names, tags) + names

    def predecessor(self, scope: Scope, model: str) -> Labels:
        """The scope's labels, then `assumed_from`."""
        return scope.labels + self._predecessor_rows.labels(scope.labels, (self._predecessors.label(model),))

    def _pair(self, app: str, model: str | None) -> Labels:
        """Past the limit a known app keeps its name, so that alerts still give it."""
        if known := self._pairs.get((app, model)):
            return known
        if len(self._pairs) >= self._limit:
            return (text.name(app) if app in self._apps else OTHER, OTHER)
        self._apps.add(app)
        return self._pairs.setdefault((app, model), (text.name(app), text.name(model) or NONE))
