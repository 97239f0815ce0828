"""Keeps sketches, the sizes of blocks and what was learnt of servers: in memory, in a folder or in PostgreSQL.

Every value is sealed with AES-GCM, and every key is a keyed digest. No method fails when the database does.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from cachewatch.config import Config
from cachewatch.conversations.index import Filed, Stub, Tracked
from cachewatch.postgres.address import DatabaseAddress
from cachewatch.sketches import tables
from cachewatch.sketches.database import LocalSketches
from cachewatch.sketches.fleet import FleetSketches
from cachewatch.sketches.home import Home
from cachewatch.sketches.key import DigestKey, KeyedDigests
from cachewatch.sketches.tables import Shelf, SketchRow

T = TypeVar("T")

MAX_UNSAVED_NOTES = 2000
NONCE_BYTES = 12


class SketchStore:
    def __init__(
        self,
        config: Config,
        key: DigestKey | None = None,
        home: Home | None = None,
        on_problem: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.key = key or DigestKey()
        self._keyed = KeyedDigests(self.key, "index", size_bytes=7)
        self._cipher = AESGCM(self.key.derived("sketches"))
        self._unsaved: defaultdict[Shelf, dict[int, Any]] = defaultdict(dict)
        self._has_home = home is not None
        self._fleet: FleetSketches | None = None
        self._sketches: FleetSketches | LocalSketches
        if isinstance(home, DatabaseAddress):
            self._sketches = self._fleet = FleetSketches(config, home, self.key, on_problem)
        else:
            self._sketches = LocalSketches(config, home, on_problem)

    @property
    def is_on_disk(self) -> bool:
        return self._sketches.is_lasting

    @property
    def is_shared(self) -> bool:
        """Any round of a conversation may have gone to another process."""
        return self._fleet is not None

    @property
    def is_away(self) -> bool:
        """What other processes know cannot be read now."""
        return self._has_home and not self.is_on_disk

    @property
    def memory_bytes(self) -> int:
        return self._sketches.memory_bytes

    @property
    def conversations(self) -> int:
        return self._sketches.conversations

    def close(self) -> None:
        self._sketches.close()

    def last_seen(self) -> int:
        """Replicas cannot share a count of requests without waiting for each other, so they count microseconds."""
        return time.time_ns() // 1000 if self.is_shared else self._sketches.use(tables.latest, 0)

    def last_seen_of(self, conversation: str) -> int:
        return self._sketches.use(lambda db: tables.last_seen(db, conversation), 0)

    def find(self, keys: Sequence[int]) -> list[list[Filed]]:
        """One list for each key."""
        keyed = list(map(self._keyed, keys))
        found = self._sketches.use(lambda db: tables.find(db, keyed), dict[int, list[Filed]]())
        return [found.get(key, []) for key in keyed]

    def sketch(self, conversation: str) -> bytes | None:
        return self._opened(self._sketches.use(lambda db: tables.sketch(db, conversation), None))

    def forget(self, conversation: str) -> None:
        self._sketches.forget(conversation)

    def get(self, shelf: Shelf, key: int, kind: type[T]) -> T | None:
        return self.get_all(shelf, [key], kind).get(key)

    def get_all(self, shelf: Shelf, keys: Iterable[int], kind: type[T]) -> dict[int, T]:
        """Those that it has, in the order of the keys."""
        wanted, unsaved = {self._keyed(key): key for key in keys}, self._unsaved[shelf]
        missing = [keyed for keyed in wanted if keyed not in unsaved]
        stored = self._sketches.use(lambda db: tables.notes(db, shelf, missing), dict[int, bytes]()) if missing else {}
        found: dict[int, T] = {}
        for keyed, key in wanted.items():
            if keyed in unsaved:
                found[key] = unsaved[keyed]
            elif (packed := self._opened(stored.get(keyed))) is not None:
                found[key] = msgspec.msgpack.decode(packed, type=kind)
        return found

    def put(self, shelf: Shelf, key: int, value: object) -> None:
        """The value is packed at the next `write`, as it is then."""
        self._unsaved[shelf][self._keyed(key)] = value
        if len(self._unsaved[shelf]) >= MAX_UNSAVED_NOTES:
            self.write([])

    def write(self, sketches: Iterable[tuple[Tracked[Any], bytes]]) -> set[str]:
        """Returns the conversations that it could not store this time."""
        rows = [self._row(tracked, sketch) for tracked, sketch in sketches]
        notes = {
            shelf: {key: self._sealed(msgspec.msgpack.encode(value)) for key, value in values.items()}
            for shelf, values in self._unsaved.items()
            if values
        }
        self._unsaved.clear()
        return self._sketches.write(rows, notes)

    def is_first_to_warn(self, key: int) -> bool | None:
        """Among the replicas. None where there are none, or where they cannot be asked."""
        return self._fleet.is_first_to_warn(self._keyed(key)) if self._fleet else None

    def withdraw_warning(self, key: int) -> None:
        if self._fleet:
            self._fleet.withdraw_warning(self._keyed(key))

    def _row(self, tracked: Tracked[Any], sketch: bytes) -> SketchRow:
        latest = tracked.latest
        left = Stub(tracked.id, tracked.parent, tracked.rounds, len(latest.history), tracked.run, latest.reply.called)
        stub = msgspec.msgpack.encode(left)
        keys = list(map(self._keyed, [*tracked.keys, *tracked.ends]))
        return SketchRow(
            tracked.id, tracked.last_seen, self._keyed(tracked.tip), self._sealed(stub), keys, self._sealed(sketch)
        )

    def _sealed(self, value: bytes) -> bytes:
        nonce = os.urandom(NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, value, None)

    def _opened(self, sealed: bytes | None) -> bytes | None:
        """A value that is damaged reads as one that is missing."""
        if sealed is None:
            return None
        try:
            return self._cipher.decrypt(sealed[:NONCE_BYTES], memoryview(sealed)[NONCE_BYTES:], None)
        except (InvalidTag, ValueError, TypeError):
            return None
