"""The store as the audit uses it: for conversations, and so that no block is tokenized twice."""

import secrets
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Generic, NamedTuple

import msgspec

from cachewatch.apis.blocks import Block
from cachewatch.apis.pool import BlockPool
from cachewatch.ballast.markup import markup_share_of
from cachewatch.ballast.payloads import inflated_share_of
from cachewatch.conversations.index import Filed, Notes, Stub, Tracked
from cachewatch.sketches.packing import Packer
from cachewatch.sketches.store import SketchStore
from cachewatch.tokens.estimate import TextCounts, text_counts


class _Size(NamedTuple):
    """The facts that need the tokenizer."""

    counts: TextCounts
    markup_share: float
    inflated_share: float = 0.0


class SketchArchive(Generic[Notes]):
    def __init__(self, store: SketchStore, notes: type[Notes], pool: BlockPool) -> None:
        self._store = store
        self._packer = Packer(notes, pool, process=secrets.randbits(63))

    @property
    def is_shared(self) -> bool:
        return self._store.is_shared

    @property
    def is_away(self) -> bool:
        return self._store.is_away

    def last_seen(self) -> int:
        return self._store.last_seen()

    def last_seen_of(self, conversation: str) -> int:
        return self._store.last_seen_of(conversation)

    def find(self, keys: Sequence[int]) -> Sequence[Sequence[Filed]]:
        return self._store.find(keys)

    def load(self, conversation: str) -> Tracked[Notes] | None:
        """A sketch that does not open is forgotten, so that the request which wanted it is counted as not judged."""
        with suppress(msgspec.DecodeError):
            return self._packer.unpack(self._store.sketch(conversation) or b"")
        self._store.forget(conversation)
        return None

    def save(self, conversations: Iterable[Tracked[Notes]]) -> set[str]:
        return self._store.write((tracked, self._packed(tracked)) for tracked in conversations)

    def _packed(self, tracked: Tracked[Notes]) -> bytes:
        """Empty if a name in the request cannot be encoded. It then does not open, and costs no other sketch."""
        try:
            return self._packer.pack(tracked)
        except (ValueError, OverflowError):
            return b""

    def stubs(self, keys: Iterable[int]) -> dict[int, Stub]:
        return self._store.get_all("stubs", keys, Stub)

    def count_tokens(self, blocks: Iterable[Block]) -> None:
        """Gives each block its token counts: those that were stored, if any conversation has ever sent it."""
        uncounted = [block for block in blocks if not text_counts.is_known(block)]
        sizes = self._store.get_all("sizes", [block.content for block in uncounted], _Size)
        for block in uncounted:
            if stored := sizes.get(block.content):
                text_counts.note(block, stored.counts)
                markup_share_of.note(block, stored.markup_share)
                inflated_share_of.note(block, stored.inflated_share)
            else:
                size = _Size(text_counts(block), markup_share_of(block), inflated_share_of(block))
                sizes[block.content] = size
                self._store.put("sizes", block.content, size)
