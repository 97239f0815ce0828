"""Holds each block once however many requests resend it, and keeps the text of the most recent ones."""

import sys
from collections import OrderedDict
from collections.abc import Iterable
from weakref import ref

from cachewatch.apis.blocks import Block, Part, Recent, block_of

RECENT_OVERHEAD_BYTES = 1200
"""What the memo of even a short text takes."""
MEMO_SHARE = 0.5
"""Of the size of a text. The memo is mostly the digests of its lines."""
MIN_SWEEP = 10_000


class BlockPool:
    def __init__(self) -> None:
        self.text_bytes = 0
        # A WeakValueDictionary would cost five times as much when a stored conversation is read back.
        self._blocks: dict[int, ref[Block]] = {}
        self._sweep_at = MIN_SWEEP
        self._recent: OrderedDict[Block, int] = OrderedDict()
        self._by_content: dict[int, Block] = {}

    def intern(self, part: Part, opens_prompt: bool) -> Block:
        block = self.adopt(block_of(part, opens_prompt))
        if block.recent is None:
            # Under a new call id the text is still the same, and so is all that was derived from it.
            twin = self._by_content.get(block.content) if part.form in ("call", "result") else None
            if twin and twin.recent:
                block.recent = Recent(twin.recent.text, part.call_id, twin.recent.memo)
                block.facts = twin.facts
            else:
                block.recent = Recent(part.text, part.call_id, {})
            self._by_content[block.content] = block
            size = int(sys.getsizeof(part.text) * (1 + MEMO_SHARE)) + len(part.call_id) + RECENT_OVERHEAD_BYTES
            self._recent[block] = size
            self.text_bytes += size
        self._recent.move_to_end(block)
        return block

    def adopt(self, block: Block) -> Block:
        """The pool's own copy of a block, which is this one if it has none yet."""
        reference = self._blocks.get(block.digest)
        own = reference() if reference else None
        if own is None:
            self._blocks[block.digest] = ref(block)
            return block
        if not own.facts:
            own.facts = block.facts
        return own

    def keep_texts(self, blocks: Iterable[Block]) -> bool:
        """Makes them the most recent. False if the text of one is gone."""
        for block in blocks:
            if block.recent is None:
                return False
            self._recent.move_to_end(block)
        return True

    def trim(self, text_bytes: int) -> None:
        """Drops the oldest texts down to that size, and what is left of blocks that nothing refers to."""
        while self.text_bytes > text_bytes:
            block, size = self._recent.popitem(last=False)
            block.recent = None
            self.text_bytes -= size
            if self._by_content.get(block.content) is block:
                del self._by_content[block.content]
        if len(self._blocks) > self._sweep_at:
            self._blocks = {digest: reference for digest, reference in self._blocks.items() if reference()}
            self._sweep_at = max(MIN_SWEEP, 2 * len(self._blocks))
