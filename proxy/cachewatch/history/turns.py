"""For what must stay one row, such as a conversation: one writer at a time adds to it, and the others do not wait.

A writer that does not get its turn *postpones* its addition: it stores it in the same transaction as its audits. The
next writer to get the turn adds it, ahead of its own. So nothing is lost if the first one dies.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec

from cachewatch import sql
from cachewatch.databases import Database
from cachewatch.history.codec import pack, unpack

T = TypeVar("T", bound=msgspec.Struct)

MAX_CAUGHT_UP = 2000
"""Postponed additions in one transaction, the oldest first."""

Waiting = Mapping[str, Mapping[str, list[int]]]
"""The numbers of postponed additions, by kind and subject."""


def read_waiting(db: Database) -> Waiting:
    waiting: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, kind, subject in db.execute(
        "SELECT n, kind, subject FROM postponed ORDER BY n LIMIT ?", (MAX_CAUGHT_UP,)
    ):
        waiting[kind][subject].append(number)
    return waiting


def take_turn(
    db: Database,
    kind: str,
    record: type[T],
    additions: Mapping[str, T],
    waiting: Waiting,
    shrink: Callable[[T], T] = lambda addition: addition,
) -> dict[str, list[T]]:
    """Returns all that the caller must now add, by subject. `shrink` drops what a postponed addition does not need."""
    numbers = waiting.get(kind, {})
    granted = sql.claim(db, kind, additions.keys() | numbers.keys())
    due: defaultdict[str, list[T]] = defaultdict(list)
    wanted = [(number,) for subject in granted for number in numbers.get(subject, ())]
    for _, subject, blob in sorted(sql.take(db, "postponed", ["n"], wanted, "n, subject, record")):
        due[subject].append(unpack(blob, record))
    postponed = []
    for subject, addition in additions.items():
        if subject in granted:
            due[subject].append(addition)
        else:
            postponed.append((kind, subject, pack(shrink(addition))))
    sql.insert(db, "postponed (kind, subject, record)", postponed)
    return due
