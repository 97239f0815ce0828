"""Keeps sketches, the sizes of blocks and what was learnt of servers, in the data folder or else in memory.

Every value is sealed with AES-GCM, and every key is a keyed digest. This is the one place where a failure of the
disk is contained: it is told once, and from then on memory serves instead.
"""

import os
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from cachewatch.config import Config
from cachewatch.conversations.index import Filed, Stub, Tracked
from cachewatch.errors import UserError
from cachewatch.sketches.database import FILE_NAME, SCHEMA, Row, Shelf, SketchDatabase
from cachewatch.sketches.key import ONLY_IN_MEMORY, DigestKey, KeyedDigests
from cachewatch.sqlite_files import explained

T = TypeVar("T")

DISK_SHARE = 1 / 2
"""Of `history.max_bytes`, beside the history's own."""
MEMORY_SHARE = 1 / 2
"""Of `limits.memory_bytes`, where there is no disk."""
MAX_UNSAVED_NOTES = 2000
NONCE_BYTES = 12


class SketchStore:
    def __init__(
        self,
        config: Config,
        key: DigestKey | None = None,
        folder: Path | None = None,
        on_problem: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.key = key or DigestKey()
        self._config, self._on_problem = config, on_problem
        self._keyed = KeyedDigests(self.key, "index", size_bytes=7)
        self._cipher = AESGCM(self.key.derived("sketches"))
        self._unsaved: defaultdict[Shelf, dict[int, Any]] = defaultdict(dict)
        self._path = folder / FILE_NAME if folder else None
        self._database: SketchDatabase | None = None
        self._use(lambda _: None)

    @property
    def is_on_disk(self) -> bool:
        return self._path is not None

    @property
    def memory_bytes(self) -> int:
        return self._database.size_bytes if self._database and not self.is_on_disk else 0

    @property
    def conversations(self) -> int:
        return self._database.conversations if self._database else 0

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def last_seen(self) -> int:
        return self._use(SketchDatabase.last_seen)

    def find(self, key: int) -> list[Filed]:
        return self._use(lambda database: database.find(self._keyed(key)))

    def sketch(self, conversation: str) -> bytes | None:
        return self._opened(self._use(lambda database: database.sketch(conversation)))

    def forget(self, conversation: str) -> None:
        self._use(lambda database: database.forget(conversation))

    def get(self, shelf: Shelf, key: int, kind: type[T]) -> T | None:
        keyed = self._keyed(key)
        unsaved: T | None = self._unsaved[shelf].get(keyed)
        if unsaved is not None:
            return unsaved
        packed = self._opened(self._use(lambda database: database.note(shelf, keyed)))
        return None if packed is None else msgspec.msgpack.decode(packed, type=kind)

    def put(self, shelf: Shelf, key: int, value: object) -> None:
        """The value is packed at the next `write`, as it is then."""
        self._unsaved[shelf][self._keyed(key)] = value
        if len(self._unsaved[shelf]) >= MAX_UNSAVED_NOTES:
            self.write([])

    def write(self, sketches: Iterable[tuple[Tracked[Any], bytes]]) -> None:
        rows = [self._row(tracked, sketch) for tracked, sketch in sketches]
        notes = {
            shelf: {key: self._sealed(msgspec.msgpack.encode(value)) for key, value in values.items()}
            for shelf, values in self._unsaved.items()
            if values
        }
        self._unsaved.clear()
        self._use(lambda database: database.write(rows, notes))

    def _row(self, tracked: Tracked[Any], sketch: bytes) -> Row:
        left = Stub(tracked.id, tracked.parent, tracked.rounds, len(tracked.latest.history), tracked.run)
        stub = msgspec.msgpack.encode(left)
        keys = set(map(self._keyed, tracked.keys))
        return Row(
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

    def _use(self, action: Callable[[SketchDatabase], T]) -> T:
        if self._path is None:
            return action(self._database or self._open())
        try:
            with explained(self._path, SCHEMA):
                return action(self._database or self._open())
        except UserError as error:
            self._on_problem(f"{error}. {ONLY_IN_MEMORY}")
            self.close()
            self._path = None
            return self._use(action)

    def _open(self) -> SketchDatabase:
        history, limits = self._config.history, self._config.limits
        max_bytes = history.max_bytes * DISK_SHARE if self._path else limits.memory_bytes * MEMORY_SHARE
        self._database = SketchDatabase(self._path, int(max_bytes), history.max_age_days * 86_400)
        weakref.finalize(self, self._database.close)
        return self._database
