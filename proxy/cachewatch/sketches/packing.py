"""A conversation as bytes, and back: its *sketch*.

The format is MessagePack of the records themselves. A field that is added to one of them needs a default, and no field
of an array-like one may move, or the sketches that users have stored no longer open.
"""

import dataclasses
from typing import Any, Generic

import msgspec
from msgspec.structs import replace

from cachewatch.apis.blocks import Block, Recent
from cachewatch.apis.clients import client_in
from cachewatch.apis.facts import Fact, from_stored, seal, to_stored
from cachewatch.apis.lines import lines_of
from cachewatch.apis.pool import BlockPool
from cachewatch.apis.prompt import Slot
from cachewatch.ballast.inserts import inserts_in
from cachewatch.ballast.markup import markup_share_of
from cachewatch.ballast.payloads import inflated_share_of, repeated_share_of
from cachewatch.ballast.spoken_tools import looks_of
from cachewatch.conversations.index import Notes, Tracked
from cachewatch.conversations.outline import outline_of
from cachewatch.conversations.round import Round
from cachewatch.tokens.estimate import text_counts
from cachewatch.window.position import documents_in

FACTS: tuple[Fact[Any], ...] = (
    text_counts,
    lines_of,
    outline_of,
    markup_share_of,
    documents_in,
    repeated_share_of,
    inflated_share_of,
    looks_of,
    inserts_in,
    client_in,
)
"""All that any stage may ask of a block whose text is gone."""


class _Sketch(msgspec.Struct, Generic[Notes]):
    """A round's lists of slots overlap, so each slot is stored once and they refer to it by number."""

    conversation: Tracked[Notes]
    writer: int
    slots: list[Slot]
    rendered: list[int]
    replied: list[int]
    bookmarked: list[int]


def seal_all(blocks: list[Block]) -> None:
    for block in blocks:
        seal(block, FACTS)


class Packer(Generic[Notes]):
    def __init__(self, notes: type[Notes], pool: BlockPool, process: int) -> None:
        self._pool, self._process = pool, process
        self._encode = msgspec.msgpack.Encoder(enc_hook=_to_stored).encode
        self._decode = msgspec.msgpack.Decoder(_Sketch[notes], dec_hook=_from_stored).decode  # type: ignore[valid-type]

    def pack(self, tracked: Tracked[Notes]) -> bytes:
        latest = tracked.latest
        lists = (latest.slots, latest.reply_slots, latest.bookmark.slots if latest.bookmark else [])
        slots = list(dict.fromkeys(lists[0] + lists[1] + lists[2]))
        numbers = dict(zip(slots, range(len(slots)), strict=True))
        numbered = [list(map(numbers.__getitem__, each)) for each in lists]
        shell = dataclasses.replace(tracked, latest=_shell(latest))
        return self._encode(_Sketch(shell, self._process, slots, *numbered))

    def unpack(self, packed: bytes) -> Tracked[Notes]:
        sketch: _Sketch[Notes] = self._decode(packed)
        slots, tracked = sketch.slots, sketch.conversation
        for number, slot in enumerate(slots):
            own = self._pool.adopt(slot.block)
            if own is not slot.block:
                slots[number] = Slot(own, slot.path, slot.breakpoint_s)
        rendered, replied, bookmarked = (
            list(map(slots.__getitem__, numbers)) for numbers in (sketch.rendered, sketch.replied, sketch.bookmarked)
        )
        shell = tracked.latest
        tracked.latest = replace(
            shell,
            slots=rendered,
            blocks=[slot.block for slot in rendered],
            reply_slots=replied,
            bookmark=shell.bookmark and replace(shell.bookmark, slots=bookmarked),
        )
        tracked.is_resumed = sketch.writer != self._process
        return tracked


def _shell(latest: Round) -> Round:
    """Without its slots, and without the strings of the exchange that no later request asks about."""
    return replace(
        latest,
        slots=[],
        blocks=[],
        reply_slots=[],
        bookmark=latest.bookmark and replace(latest.bookmark, slots=[]),
        prompt=replace(latest.prompt, slots=[], schema=None, cache_key="", server_thread="", interim=()),
        reply=dataclasses.replace(latest.reply, id="", price_context={}),
    )


def _to_stored(value: Any) -> Any:
    if isinstance(value, Recent):
        return None
    return (value.start, value.stop) if isinstance(value, range) else to_stored(value)


def _from_stored(kind: Any, value: Any) -> Any:
    return range(*value) if kind is range else from_stored(kind, value)
