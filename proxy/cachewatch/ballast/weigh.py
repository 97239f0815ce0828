"""Ballast and each tool's part of one prompt, priced in the state that each token was billed in."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from cachewatch.ballast.inventory import Inventory, Stock
from cachewatch.ballast.spoken_tools import AS_MESSAGES
from cachewatch.cache.bill import Bill
from cachewatch.config import Ballast
from cachewatch.conversations.round import Round
from cachewatch.records import Amount, Record, ToolBallast, ToolUse
from cachewatch.vocabulary import BallastKind


class Weights(Record, frozen=True):
    by_kind: dict[BallastKind, Amount]
    by_tool: tuple[ToolBallast, ...]
    tools: tuple[ToolUse, ...]


class _Sum(msgspec.Struct, gc=False):
    tokens: int = 0
    usd: float = 0.0
    rounds: int = 0

    def add(self, tokens: int, usd: float, rounds: int = 0) -> None:
        self.tokens += tokens
        self.usd += usd
        if rounds > self.rounds:
            self.rounds = rounds


class Course(Record, frozen=True):
    """What the conversation so far says about a prompt."""

    inventory: Inventory
    called: set[str]
    number: int
    """Of the round."""
    fresh_from: int
    """Blocks from here on are sent for the first time."""
    counted_calls: tuple[str, ...]
    """The calls of the reply before, which are among the fresh blocks."""
    sent_again: set[int]


@lru_cache(maxsize=2000)
def server_of(tool: str) -> str | None:
    """Clients name an MCP tool mcp__SERVER__TOOL, SERVER__TOOL or mcp_SERVER_TOOL."""
    server, separator, _ = tool.removeprefix("mcp__").partition("__")
    if not separator and tool.startswith("mcp_"):
        server, separator, _ = tool.removeprefix("mcp_").partition("_")
    return server if server and separator else None


def weigh(new: Round, bill: Bill, course: Course, settings: Ballast) -> Weights:
    blocks, edges, inventory = new.blocks, new.layout.edges, course.inventory
    spent = bill.running_usd(edges)
    ballast: dict[tuple[BallastKind, str], _Sum] = defaultdict(_Sum)
    definitions: dict[str, _Sum] = defaultdict(_Sum)
    results: dict[str, _Sum] = defaultdict(_Sum)

    for index, block in enumerate(blocks[: new.tools_end]):
        tokens, usd = edges[index + 1] - edges[index], spent[index + 1] - spent[index]
        definitions[block.name].add(tokens, usd)
        if block.form == "definition" and block.name not in course.called:
            ballast["unused_tools", block.name].add(tokens, usd, course.number)

    for index in course.sent_again:
        tokens, usd = edges[index + 1] - edges[index], spent[index + 1] - spent[index]
        ballast["resent_history", ""].add(tokens, usd, course.number)

    for entry in inventory.entries:
        index = entry.index
        tokens, usd = edges[index + 1] - edges[index], spent[index + 1] - spent[index]
        if entry.tool:
            results[entry.tool].add(tokens, usd)
        age, block = inventory.turns - entry.turn, blocks[index]
        stale: BallastKind | None = None
        if block.media:
            stale = "stale_media" if age >= settings.stale_media_after_rounds else None
        elif tokens >= settings.stale_min_tokens and age >= settings.stale_after_rounds:
            stale = "stale_results" if entry.tool or block.form == "result" else None
        superseded = entry.answer in inventory.superseded
        if (stale or superseded or entry.has_excess) and not block.by_provider and index not in course.sent_again:
            for kind, taken in _by_kind(tokens, entry, superseded, stale):
                ballast[kind, entry.tool].add(taken, usd * taken / tokens, age + 1)

    by_kind: dict[BallastKind, _Sum] = defaultdict(_Sum)
    for (kind, _), total in ballast.items():
        by_kind[kind].add(total.tokens, total.usd)
    calls = _new_calls(new, course)
    outputs = _new_outputs(new, inventory, course.fresh_from)
    if AS_MESSAGES in outputs:
        calls[AS_MESSAGES] = len(outputs[AS_MESSAGES])
    return Weights(
        {kind: Amount(total.tokens, bill.known(total.usd)) for kind, total in by_kind.items()},
        tuple(
            ToolBallast(kind, tool, server_of(tool), total.tokens, bill.known(total.usd), total.rounds)
            for (kind, tool), total in ballast.items()
        ),
        tuple(
            ToolUse(
                tool,
                server_of(tool),
                definitions[tool].tokens,
                results[tool].tokens,
                bill.known(definitions[tool].usd + results[tool].usd),
                calls.get(tool, 0),
                outputs.get(tool, ()),
            )
            for tool in dict.fromkeys([*definitions, *results, *calls])
        ),
    )


def _by_kind(
    tokens: int, entry: Stock, is_superseded: bool, stale: BallastKind | None
) -> Iterator[tuple[BallastKind, int]]:
    """Each kind takes its share of what the kinds before it left, so no token is counted twice."""
    shares: tuple[tuple[BallastKind | None, float], ...] = (
        ("superseded", is_superseded),
        ("duplicates", entry.duplicate_share),
        ("repeated_payload", entry.repeated_share),
        ("markup", entry.markup_share),
        ("serialization", entry.inflated_share),
        (stale, 1.0),
    )
    for kind, share in shares:
        if kind and (taken := round(tokens * share)):
            yield kind, taken
            tokens -= taken


def _new_calls(new: Round, course: Course) -> Counter[str]:
    """A call counts when a reply makes it. One whose reply was not seen counts when it is first sent back."""
    fresh = (index for index in range(course.fresh_from, len(new.blocks)) if index not in course.sent_again)
    sent_back = Counter(new.blocks[index].name for index in fresh if new.blocks[index].form == "call")
    return sent_back - Counter(course.counted_calls) + Counter(new.reply.called)


def _new_outputs(new: Round, inventory: Inventory, fresh_from: int) -> dict[str, tuple[int, ...]]:
    answers: Counter[tuple[str, object]] = Counter()
    for index in range(fresh_from, len(new.blocks)):
        if tool := inventory.tool_at.get(index):
            answers[tool, new.blocks[index].call_id or index] += new.layout.tokens(index)
    sizes: dict[str, list[int]] = defaultdict(list)
    for (tool, _), tokens in answers.items():
        sizes[tool].append(tokens)
    return {tool: tuple(tokens) for tool, tokens in sizes.items()}
