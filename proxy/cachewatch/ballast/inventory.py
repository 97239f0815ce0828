"""What is known about each block of a growing prompt. A round that only appends costs only its new blocks."""

import msgspec

from cachewatch.apis.blocks import Block, digest_of
from cachewatch.apis.lines import BLANK_LINE, lines_of
from cachewatch.ballast.inserts import inserts_in, may_hold_inserts
from cachewatch.ballast.markup import markup_share_of
from cachewatch.ballast.payloads import inflated_share_of, repeated_share_of
from cachewatch.ballast.seen_lines import SeenLines
from cachewatch.ballast.spoken_tools import AS_MESSAGES, is_output
from cachewatch.config import Ballast
from cachewatch.tokens.estimate import text_counts

LINE_MIN_CHARS = 25
"""Shorter lines, such as a closing brace, repeat by chance. They neither start nor end a repeated stretch."""
BYTES_PER_BLOCK = 350


class Stock(msgspec.Struct, array_like=True, gc=False):
    index: int
    turn: int
    """Model turns before the block."""
    tool: str = ""
    duplicate_share: float = 0.0
    markup_share: float = 0.0
    answer: int | None = None
    """An *answer* is one content that a call returned. It goes by the index of its first copy."""
    repeated_share: float = 0.0
    inflated_share: float = 0.0

    @property
    def has_excess(self) -> bool:
        return bool(self.duplicate_share or self.markup_share or self.repeated_share or self.inflated_share)


class _Call(msgspec.Struct, array_like=True, frozen=True, gc=False):
    name: str
    content: int
    has_arguments: bool = True


class Inventory(msgspec.Struct):
    blocks: int = 0
    turns: int = 0
    entries: list[Stock] = []
    """Of results, media and repeated text: whatever is or may become ballast."""
    superseded: set[int] = set()
    """Answers. All copies of one are superseded together."""
    tool_at: dict[int, str] = {}
    called: set[str] = set()
    waiting_calls: dict[int, list[_Call]] = {}
    answering: _Call | None = None
    answers: dict[int, dict[int, int]] = {}
    """By the content of the call, and then by their own."""
    earlier_answers: dict[int, int] = {}
    """What the call that is being answered returned the last time."""
    contents: set[int] = set()
    lines: SeenLines = msgspec.field(default_factory=SeenLines)
    with_inserts: list[int] = []
    outputs_as_messages: list[int] = []

    @property
    def size_bytes(self) -> int:
        return self.lines.size_bytes + self.blocks * BYTES_PER_BLOCK

    def holds_for(self, was: list[Block], blocks: list[Block], head_end: int) -> bool:
        """Whether the entries of `was` hold for these blocks too. A clock in the head does not spoil them."""
        if self.blocks != len(was) or len(was) < head_end or len(blocks) < len(was):
            return False
        if head_end and was[head_end - 1].section not in ("tools", "system"):
            return False
        return was[head_end:] == blocks[head_end : len(was)]

    def extend(self, blocks: list[Block], sent_again: set[int], settings: Ballast) -> None:
        """Takes in those of a prompt's blocks that it lacks. The ones that are `sent_again` are ballast already."""
        for index in range(self.blocks, len(blocks)):
            self.blocks += 1
            if index not in sent_again:
                self._note(index, blocks, settings)

    def _note(self, index: int, blocks: list[Block], settings: Ballast) -> None:
        block, previous = blocks[index], blocks[index - 1] if index else None
        if block.role == "assistant" and (previous is None or previous.role != "assistant"):
            self.turns += 1
        entry = Stock(index, self.turns)
        if block.form == "call":
            self.called.add(block.name)
            call = _Call(block.name, block.content, has_arguments=block.chars > len("{}"))
            self.waiting_calls.setdefault(_call_key(block), []).append(call)
        elif block.form == "result" or block.call_id:
            self._note_answer(blocks, entry, previous)
        elif previous and self._is_output_as_message(index, block, previous, settings):
            entry.tool = self.tool_at[index] = AS_MESSAGES
            self.outputs_as_messages.append(index)
        elif may_hold_inserts(block) and inserts_in(block):
            self.with_inserts.append(index)
        if block.by_provider:
            self.entries.append(entry)
        elif block.form in ("result", "text", "document", "media") and block.role != "assistant":
            self._note_content(block, entry, settings)

    def _is_output_as_message(self, index: int, block: Block, previous: Block, settings: Ballast) -> bool:
        if block.form != "text" or block.section != "user" or previous.form != "text":
            return False
        is_large = text_counts(block).tokens >= settings.stale_min_tokens
        if previous.role == "assistant":
            return is_output(block, previous, is_large)
        # Some agents send a line that says whose output it is, and then the output.
        return is_large and self.outputs_as_messages[-1:] == [index - 1]

    def _note_answer(self, blocks: list[Block], entry: Stock, previous: Block | None) -> None:
        block = blocks[entry.index]
        same_answer = previous and previous.form != "call" and block.call_id and previous.call_id == block.call_id
        if not same_answer:
            self.answering = self._take_call(_call_key(block))
            self.earlier_answers = self.answers.pop(self.answering.content, {}) if self.answering else {}
            if self.answering and not self.answering.has_arguments and not self._resembles_earlier(block, blocks):
                self.earlier_answers = {}
            self.superseded.update(self.earlier_answers.values())
        entry.tool = self.tool_at[entry.index] = self.answering.name if self.answering else block.name
        if self.answering:
            # One copy is needed. An equal answer is the duplicate; a different one replaces the old.
            answers = self.answers.setdefault(self.answering.content, {})
            entry.answer = answers.setdefault(block.content, self.earlier_answers.get(block.content, entry.index))
            self.superseded.discard(entry.answer)

    def _resembles_earlier(self, answer: Block, blocks: list[Block]) -> bool:
        """A call with no arguments may ask for the state of something, or for the next page."""
        lines = set(lines_of(answer).digests) - {BLANK_LINE}
        return any(not lines.isdisjoint(lines_of(blocks[index]).digests) for index in self.earlier_answers.values())

    def _take_call(self, key: int) -> _Call | None:
        waiting = self.waiting_calls.pop(key, [])
        if len(waiting) > 1:
            self.waiting_calls[key] = waiting
        return waiting.pop(0) if waiting else None

    def _note_content(self, block: Block, entry: Stock, settings: Ballast) -> None:
        tokens = text_counts(block).tokens
        replaces = entry.answer is not None and self.earlier_answers and block.content not in self.earlier_answers
        if block.media or tokens >= settings.duplicate_min_tokens:
            least_chars = settings.duplicate_min_tokens * block.chars / max(1, tokens)
            share = 1.0 if block.content in self.contents else self._share_seen_before(block, least_chars)
            entry.duplicate_share = 0.0 if replaces else share
            self.contents.add(block.content)
        if block.section != "system" and markup_share_of(block) * tokens >= settings.markup_min_tokens:
            entry.markup_share = markup_share_of(block)
        # What is left of a page has lost its escapes and its repeated styles with its markup.
        if (block.form == "result" or entry.tool) and not entry.markup_share:
            if repeated_share_of(block) * tokens >= settings.duplicate_min_tokens:
                entry.repeated_share = repeated_share_of(block)
            if inflated_share_of(block) * tokens >= settings.markup_min_tokens:
                entry.inflated_share = inflated_share_of(block)
        if block.form in ("result", "media") or entry.tool or entry.has_excess:
            self.entries.append(entry)

    def _share_seen_before(self, block: Block, least_chars: float) -> float:
        """Of the block, in stretches of at least `least_chars`."""
        lines = lines_of(block)
        pairs = zip(lines.digests, lines.lengths(), lines.ends, strict=True)
        telling = [(digest, end) for digest, length, end in pairs if length >= LINE_MIN_CHARS]
        seen = self.lines.add({digest for digest, _ in telling})
        if not seen:
            return 0.0
        repeated = stretch = start = 0
        for digest, end in (*telling, (None, 0)):
            if digest in seen:
                stretch += end - start
            else:
                if stretch >= least_chars:
                    repeated += stretch
                stretch = 0
            start = end
        return min(1.0, repeated / max(1, block.chars))


def _call_key(block: Block) -> int:
    """Some APIs pair a result with its call by the tool's name alone."""
    return block.call_id or digest_of(block.name)
