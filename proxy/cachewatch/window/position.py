"""Where the instruction and the injected context sit. The notes are heuristics, never alerts."""

from bisect import bisect_left

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import fact
from cachewatch.conversations.round import Round
from cachewatch.records import PositionReport
from cachewatch.vocabulary import Section

EDGE_TOKENS = 4000
"""The start and the end of a prompt, for this purpose. No published figure fixes it for today's models."""
LONG_PROMPT_TOKENS = 16_000
BURIED_FROM_SHARE = 0.1
BURIED_TO_SHARE = 0.8
"""The edges of a very long prompt are wider: an instruction is buried only between these shares of it."""
STACK_DOCUMENTS = 5
DOCUMENT_MIN_TOKENS = 100
MAX_SPANS = 16


def report_position(new: Round, sections: list[Section]) -> PositionReport:
    edges, total = new.layout.edges, new.layout.prompt_tokens
    asked = len(sections) - 1 - sections[::-1].index("user") if "user" in sections else None
    instruction = None if asked is None else (edges[asked], edges[asked + 1])
    largest = _largest_injected(edges, sections)
    if total <= 2 * EDGE_TOKENS:
        return PositionReport(instruction, largest)
    middle = (EDGE_TOKENS, total - EDGE_TOKENS)
    notes = []
    if total >= LONG_PROMPT_TOKENS:
        if instruction and _is_buried(instruction, middle, total):
            notes.append(
                f"Heuristic: the latest user instruction sits {instruction[0] / total:.0%} of the way in, with "
                f"{total - instruction[1]:,} tokens after it. Restating it at the end may help."
            )
        if documents := _buried_stack(new, sections, middle):
            notes.append(
                f"Heuristic: {documents} documents in a row lie in the middle of the prompt. "
                "Put the most relevant first or last, or send fewer."
            )
    return PositionReport(instruction, largest, middle, round((middle[1] - middle[0]) / total, 4), tuple(notes))


def _largest_injected(edges: list[int], sections: list[Section]) -> tuple[tuple[int, int], ...]:
    """Spans of tokens, in the order of the prompt. Blocks that touch make one span."""
    spans: list[tuple[int, int]] = []
    index = -1
    for _ in range(sections.count("injected")):
        index = sections.index("injected", index + 1)
        start, end = edges[index], edges[index + 1]
        if spans and spans[-1][1] == start:
            start, _ = spans.pop()
        spans.append((start, end))
    largest_first = sorted(spans, key=lambda span: span[1] - span[0], reverse=True)
    return tuple(sorted(largest_first[:MAX_SPANS]))


def _is_buried(instruction: tuple[int, int], middle: tuple[int, int], total: int) -> bool:
    start, end = instruction
    return start > max(middle[0], total * BURIED_FROM_SHARE) and end < min(middle[1], total * BURIED_TO_SHARE)


def _buried_stack(new: Round, sections: list[Section], middle: tuple[int, int]) -> int:
    """The longest run of sizeable blocks that no model turn separates. What was not recorded may hold one."""
    edges = new.layout.edges
    first, end = (bisect_left(edges, tokens, new.head_end, len(sections)) for tokens in middle)
    longest = run = 0
    for index in range(first, end):
        section = sections[index]
        if section in ("assistant", "unseen"):
            run = 0
        elif edges[index + 1] - edges[index] >= DOCUMENT_MIN_TOKENS:
            run += (documents_in(new.blocks[index]) or 1) if section == "injected" else 1
            if run > longest:
                longest = run
    return longest if longest >= STACK_DOCUMENTS else 0


@fact("documents", int)
def documents_in(block: Block) -> int:
    return block.text.count("</document>")
