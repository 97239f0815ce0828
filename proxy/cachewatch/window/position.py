"""Where the instruction and the injected context sit. The notes are heuristics, never alerts."""

from cachewatch.apis.blocks import Block
from cachewatch.apis.facts import fact
from cachewatch.conversations.round import Round
from cachewatch.records import PositionReport
from cachewatch.vocabulary import Section

EDGE_TOKENS = 4000
"""The start and the end of a prompt, for this purpose. No published figure fixes it for today's models."""
LONG_PROMPT_TOKENS = 16_000
STACK_DOCUMENTS = 5
DOCUMENT_MIN_TOKENS = 100
MAX_SPANS = 16


def report_position(new: Round, sections: list[Section]) -> PositionReport:
    edges, total = new.layout.edges, new.layout.prompt_tokens
    asked = len(sections) - 1 - sections[::-1].index("user") if "user" in sections else None
    instruction = None if asked is None else (edges[asked], edges[asked + 1])
    injected: list[tuple[int, int]] = []
    for index in (index for index, section in enumerate(sections) if section == "injected"):
        start = injected.pop()[0] if injected and injected[-1][1] == edges[index] else edges[index]
        injected.append((start, edges[index + 1]))
    largest = tuple(sorted(sorted(injected, key=lambda span: span[0] - span[1])[:MAX_SPANS]))
    if total <= 2 * EDGE_TOKENS:
        return PositionReport(instruction, largest)
    middle = (EDGE_TOKENS, total - EDGE_TOKENS)
    notes = []
    if total >= LONG_PROMPT_TOKENS:
        if (
            instruction
            and instruction[0] > max(middle[0], total * 0.1)
            and instruction[1] < min(middle[1], total * 0.8)
        ):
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


def _buried_stack(new: Round, sections: list[Section], middle: tuple[int, int]) -> int:
    """The longest run of sizeable blocks that no model turn separates."""
    edges = new.layout.edges
    longest = run = 0
    for index in range(new.head_end, len(sections)):
        if sections[index] == "assistant":
            run = 0
        elif edges[index + 1] - edges[index] >= DOCUMENT_MIN_TOKENS and middle[0] <= edges[index] < middle[1]:
            block = new.blocks[index]
            run += max(1, documents_in(block)) if sections[index] == "injected" else 1
            longest = max(longest, run)
    return longest if longest >= STACK_DOCUMENTS else 0


@fact("documents", int)
def documents_in(block: Block) -> int:
    return block.text.count("</document>")
