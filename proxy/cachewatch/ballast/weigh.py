"""Ballast and each tool's part of one prompt, priced in the state that each token was billed in."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from cachewatch.ballast.inventory import Inventory
from cachewatch.cache.bill import Bill
from cachewatch.config import Ballast
from cachewatch.conversations.round import Round
from cachewatch.records import Amount, ToolBallast, ToolUse
from cachewatch.vocabulary import BallastKind


@dataclass(frozen=True, slots=True)
class Weights:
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


@lru_cache(maxsize=2000)
def server_of(tool: str) -> str | None:
    """Clients name an MCP tool mcp__SERVER__TOOL or SERVER__TOOL."""
    server, separator, _ = tool.removeprefix("mcp__").partition("__")
    return server if server and separator else None


def weigh(
    new: Round, bill: Bill, inventory: Inventory, called: set[str], number: int, fresh_from: int, settings: Ballast
) -> Weights:
    """`number` is the round's; blocks from `fresh_from` on are sent for the first time."""
    blocks, edges = new.blocks, new.layout.edges
    spent = bill.running_usd(edges)
    ballast: dict[tuple[BallastKind, str], _Sum] = defaultdict(_Sum)
    definitions: dict[str, _Sum] = defaultdict(_Sum)
    results: dict[str, _Sum] = defaultdict(_Sum)

    for index, block in enumerate(blocks[: new.tools_end]):
        tokens, usd = edges[index + 1] - edges[index], spent[index + 1] - spent[index]
        definitions[block.name].add(tokens, usd)
        if block.form == "definition" and block.name not in called:
            ballast["unused_tools", block.name].add(tokens, usd, number)

    for entry in inventory.entries:
        index = entry.index
        tokens, usd = edges[index + 1] - edges[index], spent[index + 1] - spent[index]
        if entry.tool:
            results[entry.tool].add(tokens, usd)
        age, block = inventory.turns - entry.turn, blocks[index]
        stale: BallastKind | None = None
        if block.media:
            stale = "stale_media" if age >= settings.stale_media_after_rounds else None
        elif tokens >= settings.stale_min_tokens and age >= settings.stale_after_rounds and block.form == "result":
            stale = "stale_results"
        superseded = entry.answer in inventory.superseded
        if tokens and (stale or superseded or entry.duplicate_share or entry.markup_share):
            # Each kind takes its share of what the kinds before it left, so no token is counted twice.
            left = tokens
            shares: tuple[tuple[BallastKind | None, float], ...] = (
                ("superseded", superseded),
                ("duplicates", entry.duplicate_share),
                ("markup", entry.markup_share),
                (stale, 1.0),
            )
            for kind, share in shares:
                if kind and (taken := round(left * share)):
                    ballast[kind, entry.tool].add(taken, usd * taken / tokens, age + 1)
                    left -= taken

    by_kind: dict[BallastKind, _Sum] = defaultdict(_Sum)
    for (kind, _), total in ballast.items():
        by_kind[kind].add(total.tokens, total.usd)
    calls = Counter(block.name for block in blocks[fresh_from:] if block.form == "call")
    outputs = _new_outputs(new, inventory, fresh_from)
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


def _new_outputs(new: Round, inventory: Inventory, fresh_from: int) -> dict[str, tuple[int, ...]]:
    answers: Counter[tuple[str, object]] = Counter()
    for index in range(fresh_from, len(new.blocks)):
        if tool := inventory.tool_at.get(index):
            answers[tool, new.blocks[index].call_id or index] += new.layout.tokens(index)
    sizes: dict[str, list[int]] = defaultdict(list)
    for (tool, _), tokens in answers.items():
        sizes[tool].append(tokens)
    return {tool: tuple(tokens) for tool, tokens in sizes.items()}
