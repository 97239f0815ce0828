"""*Facts* are what later stages derive from a block's text: its size in tokens, the digests of its lines, and so on.

Each is derived once. A block is *sealed* by packing its facts into it, and from then on it needs no text.
"""

from array import array
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import msgspec

from cachewatch.apis.blocks import Block

T = TypeVar("T")

_split = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode


class Words(array):  # type: ignore[type-arg]
    """Unsigned numbers of 32 bits, which are stored as their bytes."""

    @classmethod
    def of(cls, numbers: Iterable[int] | bytes = ()) -> "Words":
        return cls("I", numbers)


def to_stored(value: Any) -> Any:
    """For msgspec, of a type that it does not know."""
    return value.tobytes() if isinstance(value, Words) else value.to_stored()


def from_stored(kind: Any, value: Any) -> Any:
    return Words.of(value) if kind is Words else kind.from_stored(value)


_pack = msgspec.msgpack.Encoder(enc_hook=to_stored).encode


class Fact(Generic[T]):
    """Called with a block. `name` is part of the stored format."""

    def __init__(self, name: str, kind: type[T], derive: Callable[[Block], T]) -> None:
        self.name = name
        self._derive = derive
        self._decode = msgspec.msgpack.Decoder(kind, dec_hook=from_stored).decode

    def __call__(self, block: Block) -> T:
        value: T | None = block.recent.memo.get(self) if block.recent else None
        if value is None:
            packed = _split(block.facts).get(self.name) if block.facts else None
            value = self._derive(block) if packed is None else self._decode(packed)
            self.note(block, value)
        return value

    def is_known(self, block: Block) -> bool:
        return bool(block.facts) or (block.recent is not None and self in block.recent.memo)

    def note(self, block: Block, value: T) -> None:
        if block.recent:
            block.recent.memo[self] = value


def fact(name: str, kind: type[T]) -> Callable[[Callable[[Block], T]], Fact[T]]:
    return lambda derive: Fact(name, kind, derive)


def while_recent(derive: Callable[[Block], T]) -> Callable[[Block], T]:
    """For what is worth remembering beside the text, but is not stored."""

    def remembered(block: Block) -> T:
        memo = block.recent.memo if block.recent else {}
        if derive not in memo:
            memo[derive] = derive(block)
        value: T = memo[derive]
        return value

    return remembered


def seal(block: Block, facts: Iterable[Fact[Any]]) -> None:
    block.facts = _pack({each.name: each(block) for each in facts})
