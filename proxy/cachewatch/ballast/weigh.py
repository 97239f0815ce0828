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

MAX_AWAITED_CALLS = 32
"""Some are never sent back, such as those of a reply that the user cut short."""


class Weights(Record, frozen=True):
    by_kind: dict[BallastKind, Amount]
    by_tool: tuple[ToolBallast, ...]
    tools: tuple[ToolUse, ...]
    awaited_calls: tuple[str, ...]
    """Those that earlier replies made, and that have not been sent back yet."""


class _Sum(msgspec.Struct, gc=False):
    tokens: int = 0
    usd: float = 0.0
    rounds: int = 0

    def add(self, tokens: int, usd: float, rounds: int = 0) -> None:
        self.tokens += tokens
        self.usd += usd
        if rounds > self.rounds:
            self.rounds = rounds


_NOTHING = _Sum()


class Course(Record, frozen=True):
    """What the conversation so far says about a prompt."""

    inventory: Inventory
    called: set[str]
    number: int
    """Of the round."""
    fresh_from: int
    """Blocks from here on are sent for the first time."""
    counted_calls: tuple[str, ...]
    """The calls of earlier replies, which may be among the fresh blocks."""
    sent_again: set[int]


@lru_cache(maxsize=2000)
def server_of(tool: str) -> str | None:
    """Clients name an MCP tool mcp__SERVER__TOOL, SERVER__TOOL or mcp_SERVER_TOOL."""
    server, separator, _ = tool.removeprefix("mcp__").partition("__")
    if not separator and tool.startswith("mcp_"):
        server, separator, _ = tool.removeprefix("mcp_").partition("_")
    return server if server and separator else None


def weigh(new: Round, bill: Bill, course: Course, settings: Ballast) -> Weights:
    scales = _Scales(new, bill, course)
    scales.add_definitions()
    scales.add_resent_history()
    scales.add_stock(settings)
    unseen_calls, awaited_calls = _matched_calls(new, course)
    counted_between = Counter(tool for call in new.prompt.interim for tool in call.called)
    # A call counts when a reply makes it. One whose reply was not seen counts when it is first sent back.
    tools = scales.tools(Counter(unseen_calls) - counted_between + Counter(new.reply.called))
    return Weights(scales.by_kind(), scales.by_tool(), tools, tuple(awaited_calls[-MAX_AWAITED_CALLS:]))


class _Scales:
    """The sums of one prompt. Its loops run over the whole history in every round, so they make few calls."""

    def __init__(self, new: Round, bill: Bill, course: Course) -> None:
        self._new, self._bill, self._course = new, bill, course
        self._edges = new.layout.edges
        self._spent = bill.running_usd(self._edges)
        self._ballast: dict[tuple[BallastKind, str], _Sum] = defaultdict(_Sum)
        self._definitions: dict[str, _Sum] = defaultdict(_Sum)
        self._results: dict[str, _Sum] = defaultdict(_Sum)

    def add_definitions(self) -> None:
        edges, spent, course = self._edges, self._spent, self._course
        for index, block in enumerate(self._new.blocks[: self._new.tools_end]):
            tokens, usd = edges[index + 1] - edges[index], spent[index + 1] - spent[index]
            self._definitions[block.name].add(tokens, usd)
            if block.form == "definition" and block.name not in course.called:
                self._ballast["unused_tools", block.name].add(tokens, usd, course.number)

    def add_resent_history(self) -> None:
        edges, spent = self._edges, self._spent
        for index in self._course.sent_again:
            tokens, usd = edges[index + 1] - edges[index], spent[index + 1] - spent[index]
            self._ballast["resent_history", ""].add(tokens, usd, self._course.number)

    def add_stock(self, settings: Ballast) -> None:
        edges, spent, blocks, inventory = self._edges, self._spent, self._new.blocks, self._course.inventory
        # A setting is slow to read.
        stale_tokens, stale_age = settings.stale_min_tokens, settings.stale_after_rounds
        for entry in inventory.entries:
            index = entry.index
            tokens, usd = edges[index + 1] - edges[index], spent[index + 1] - spent[index]
            if entry.tool:
                results = self._results[entry.tool]
                results.tokens += tokens
                results.usd += usd
            age, block = inventory.turns - entry.turn, blocks[index]
            if not tokens or block.by_provider or index in self._course.sent_again:
                continue
            stale: BallastKind | None = None
            if block.media:
                stale = "stale_media" if age >= settings.stale_media_after_rounds else None
            elif tokens >= stale_tokens and age >= stale_age:
                stale = "stale_results" if entry.tool or block.form == "result" else None
            if entry.answer in inventory.superseded:
                self._ballast["superseded", entry.tool].add(tokens, usd, age + 1)
            elif entry.has_excess:
                for kind, taken in _by_kind(tokens, entry, stale):
                    self._ballast[kind, entry.tool].add(taken, usd * taken / tokens, age + 1)
            elif stale:
                self._ballast[stale, entry.tool].add(tokens, usd, age + 1)

    def by_kind(self) -> dict[BallastKind, Amount]:
        totals: dict[BallastKind, _Sum] = defaultdict(_Sum)
        for (kind, _), total in self._ballast.items():
            totals[kind].add(total.tokens, total.usd)
        return {kind: Amount(total.tokens, self._bill.known(total.usd)) for kind, total in totals.items()}

    def by_tool(self) -> tuple[ToolBallast, ...]:
        rows = [
            ToolBallast(kind, tool, server_of(tool), total.tokens, self._bill.known(total.usd), total.rounds)
            for (kind, tool), total in self._ballast.items()
        ]
        return tuple(rows)

    def tools(self, calls: Counter[str]) -> tuple[ToolUse, ...]:
        outputs = _new_outputs(self._new, self._course.inventory, self._course.fresh_from)
        if AS_MESSAGES in outputs:
            calls[AS_MESSAGES] = len(outputs[AS_MESSAGES])
        rows = []
        for tool in dict.fromkeys([*self._definitions, *self._results, *calls]):
            definition, results = self._definitions.get(tool, _NOTHING), self._results.get(tool, _NOTHING)
            usd = self._bill.known(definition.usd + results.usd)
            rows.append(
                ToolUse(
                    tool,
                    server_of(tool),
                    definition.tokens,
                    results.tokens,
                    usd,
                    calls.get(tool, 0),
                    outputs.get(tool, ()),
                )
            )
        return tuple(rows)


def _by_kind(tokens: int, entry: Stock, stale: BallastKind | None) -> Iterator[tuple[BallastKind, int]]:
    """Each kind takes its share of what the kinds before it left, so no token is counted twice."""
    shares: tuple[tuple[BallastKind | None, float], ...] = (
        ("duplicates", entry.duplicate_share),
        ("repeated_payload", entry.repeated_share),
        ("markup", entry.markup_share),
        ("serialization", entry.inflated_share),
        (stale, 1.0),
    )
    for kind, share in shares:
        if kind and share and (taken := round(tokens * share)):
            yield kind, taken
            tokens -= taken


def _matched_calls(new: Round, course: Course) -> tuple[list[str], list[str]]:
    """The calls that are sent back although no reply was seen to make them, and those that are still to be sent."""
    unseen, awaited = [], list(course.counted_calls)
    for index in range(course.fresh_from, len(new.blocks)):
        block = new.blocks[index]
        if block.form != "call" or index in course.sent_again:
            continue
        if block.name in awaited:
            awaited.remove(block.name)
        else:
            unseen.append(block.name)
    return unseen, awaited


def _new_outputs(new: Round, inventory: Inventory, fresh_from: int) -> dict[str, tuple[int, ...]]:
    answers: dict[tuple[str, int], int] = defaultdict(int)
    for index in range(fresh_from, len(new.blocks)):
        if tool := inventory.tool_at.get(index):
            answers[tool, new.blocks[index].call_id or index] += new.layout.tokens(index)
    sizes: dict[str, list[int]] = defaultdict(list)
    for (tool, _), tokens in answers.items():
        sizes[tool].append(tokens)
    return {tool: tuple(tokens) for tool, tokens in sizes.items()}
