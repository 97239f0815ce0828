"""Lists conversations, and sums each with its subagents. Figures are of the selected requests only.

A list asks about all its rows at once, since each query to a server takes a round trip.
"""

from collections.abc import Collection

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history import search as searching
from cachewatch.history.outlay import Outlay, brief_audit, brief_tally
from cachewatch.history.search import Order as Order
from cachewatch.history.search import Search as Search
from cachewatch.history.selection import Selection
from cachewatch.history.totals import merged
from cachewatch.records import Record
from cachewatch.summary.tally import Tally

Tree = dict[str, list[str]]
"""The subagents of each conversation."""


class Selected(Record, frozen=True):
    """What a list says of a conversation beyond its own record."""

    selected: Outlay
    selected_errors: int
    subagents: int
    """At any depth."""
    with_subagents: Outlay


class Listing:
    def __init__(self, db: Database, selection: Selection) -> None:
        self._db, self._selection = db, selection

    def roots(self, search: Search, limit: int, offset: int = 0) -> list[str]:
        """A family is found by any of its members. A subagent whose parent is not selected counts as a root."""
        return searching.roots(self._db, self._selection, search, limit, offset)

    def conversations(self, search: Search, limit: int, offset: int = 0) -> list[str]:
        """Subagents too, each on its own."""
        return searching.conversations(self._db, self._selection, search, limit, offset)

    def subagents(self, parent: str, search: Search) -> list[str]:
        """Those that match come first."""
        return searching.subagents(self._db, self._selection, search, [parent])[parent]

    def tree(self, roots: Collection[str], search: Search) -> Tree:
        """Of the roots and all that lies below them."""
        tree: Tree = {}
        level = set(roots)
        while level:
            found = searching.subagents(self._db, self._selection, search, level)
            tree |= found
            level = {child for children in found.values() for child in children} - tree.keys()
        return tree

    def figures(self, conversation: str) -> Selected:
        return self.figures_of_each([conversation], self.tree([conversation], Search()))[conversation]

    def figures_of_each(self, conversations: Collection[str], tree: Tree) -> dict[str, Selected]:
        tallies, errors = self._tallies(tree), self._counts("incidents", conversations, "AND error NOTNULL")
        figures = {}
        for conversation in conversations:
            members = _family(conversation, tree)
            own, family = tallies[conversation], merged(tallies[member] for member in members)
            figures[conversation] = Selected(
                Outlay.of(own), errors.get(conversation, 0), len(members) - 1, Outlay.of(family)
            )
        return figures

    def _tallies(self, conversations: Collection[str]) -> dict[str, Tally]:
        """A conversation's stored tally serves if the selection has all its requests."""
        selection, tallies = self._selection, {}
        with_tags = self._counts("audits", conversations) if selection.tags else None
        query = "SELECT id, tally, start, time FROM conversations WHERE id IN ({})"
        for conversation, blob, first, last in sql.among(self._db, query, conversations):
            whole = brief_tally(blob)
            has_all_tags = with_tags is None or with_tags.get(conversation) == whole.audited
            is_in_period = selection.start <= first and last < selection.end
            tallies[conversation] = whole if is_in_period and has_all_tags else self._part_of(conversation)
        return tallies

    def _part_of(self, conversation: str) -> Tally:
        part, rows = Tally(), self._selection.rows_of("audits", "= :id")
        for (record,) in self._db.execute(f"SELECT record FROM {rows}", self._selection.values(id=conversation)):
            part.add(brief_audit(record))
        return part

    def _counts(self, table: str, conversations: Collection[str], condition: str = "") -> dict[str, int]:
        rows = self._selection.rows_of(table, "IN ({})")
        query = f"SELECT conversation, count(*) FROM {rows} {condition} GROUP BY conversation"
        return dict(sql.among(self._db, query, conversations, self._selection.values()))


def _family(root: str, tree: Tree) -> list[str]:
    """Each member once, even in a loop of parents."""
    members = [root]
    for member in members:
        members += [child for child in tree[member] if child != root]
    return members
