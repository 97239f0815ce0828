"""Ballast and polling loops. The proxy cannot know what the model needed, so these are candidates, not losses."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from cachewatch.records import Record
from cachewatch.summary.counters import Cost
from cachewatch.summary.figures import Figure
from cachewatch.summary.ledger import OTHER, Ledger
from cachewatch.summary.rows import BallastRow
from cachewatch.text import plural
from cachewatch.vocabulary import BallastKind

CandidateKind = BallastKind | Literal["polling"]

NAMED_CARRIERS = 3

# Editing what was already sent breaks the cache, so each fix acts on new content or at a moment when the cache is cold.
_ADVICE: dict[CandidateKind, tuple[str, str]] = {
    "unused_tools": (
        "Tools defined but not called",
        "Start conversations without those that are never called, and mark the rarely needed for deferred loading. "
        "Adding or removing a tool in mid-conversation breaks the whole cache.",
    ),
    "duplicates": (
        "The same content twice in one prompt",
        "Answer a repeated read with a short “unchanged” note, and inject rules once. "
        "Leave the copies already sent as they are: editing them breaks the cache.",
    ),
    "superseded": (
        "Results that a later, identical call replaced",
        "Return only what changed since the last call. Clear old results in one batch, at a compaction or "
        "when the cache is cold, never one each round.",
    ),
    "stale_results": (
        "Large outputs carried for many rounds",
        "Cap or summarise an output before it first enters the history, or hand the job to a subagent. "
        "Clear old ones in rare, large batches, and keep them cleared.",
    ),
    "markup": (
        "Raw HTML or base64 sent as text",
        "Extract the text in the tool, before the result is first sent, and send images as image blocks.",
    ),
    "stale_media": (
        "Old images and documents sent again",
        "Scale media down before it is first sent. Drop old media in rare, large batches, never after each answer.",
    ),
    "polling": (
        "Polling: rounds that add almost nothing and resend everything",
        "Wait inside the tool until the job ends, or poll less often but within the cache's lifetime.",
    ),
}


class Carrier(Record, frozen=True):
    """Ballast of one kind in one tool, or in all the tools of one MCP server."""

    kind: BallastKind
    server: str | None
    tool: str | None
    """None in a server's row, and empty for ballast outside tools."""
    cost: Figure
    rounds_carried: int

    @property
    def name(self) -> str:
        return _name(self.server, self.tool)


class Candidate(Record, frozen=True):
    kind: CandidateKind
    title: str
    detail: str
    fix: str
    cost: Figure
    monthly_usd: float | None
    """The cost per conversation, times the runs of a month."""

    @property
    def monthly(self) -> str:
        return replace(self.cost, usd=self.monthly_usd).dollars


def carriers_by_tool(ledger: Ledger) -> list[Carrier]:
    return _ranked(
        Carrier(kind, server, tool, Figure.of(found.cost), found.rounds_carried)
        for (kind, server, tool), found in ledger.ballast_by_tool.items()
    )


def carriers_by_server(ledger: Ledger) -> list[Carrier]:
    servers: dict[tuple[BallastKind, str], list[BallastRow]] = {}
    for (kind, server, _), found in ledger.ballast_by_tool.items():
        if server:
            servers.setdefault((kind, server), []).append(found)
    return _ranked(
        Carrier(kind, server, None, Figure.together(it.cost for it in rows), max(it.rounds_carried for it in rows))
        for (kind, server), rows in servers.items()
    )


def _ranked(carriers: Iterable[Carrier]) -> list[Carrier]:
    return sorted(carriers, key=lambda carrier: (carrier.tool == OTHER, carrier.cost.rank, carrier.name))


def rank_candidates(ledger: Ledger, conversations: int, runs_per_month: int) -> list[Candidate]:
    """Ballast by dollars, then polling, whose figure is not part of the ballast total."""

    def candidate(kind: CandidateKind, cost: Cost, detail: str) -> Candidate:
        title, fix = _ADVICE[kind]
        figure = Figure.of(cost)
        monthly = None if figure.usd is None else round(figure.usd / max(conversations, 1) * runs_per_month, 4)
        return Candidate(kind, title, detail, fix, figure, monthly)

    candidates = [candidate(kind, cost, _detail(kind, ledger)) for kind, cost in ledger.ballast.items() if cost.tokens]
    candidates.sort(key=lambda it: it.cost.rank)
    if ledger.polling.count:
        detail = "This is the whole input of those rounds, so it is not part of the ballast total."
        candidates.append(candidate("polling", ledger.polling, detail))
    return candidates


def _detail(kind: BallastKind, ledger: Ledger) -> str:
    # A tool is unused until its first call. One that was called in the end must not be named as one to remove.
    called = {
        key for key, tool in ledger.tools.items() if kind == "unused_tools" and (tool.calls or tool.outputs.count)
    }
    servers_in_use = {server for server, _ in called}
    needed: list[Cost] = []
    groups: dict[str, list[Cost]] = {}
    for (found_kind, server, tool), found in ledger.ballast_by_tool.items():
        if found_kind != kind or tool == OTHER:
            continue
        if (server, tool) in called:
            needed.append(found.cost)
        else:
            # A server is what people can switch off, so it stands for its tools.
            name = _name(server, None if server and server not in servers_in_use else tool)
            groups.setdefault(name, []).append(found.cost)
    named = sorted(
        ((Figure.together(costs), name) for name, costs in groups.items()), key=lambda it: (it[0].rank, it[1])
    )
    listed = [f"{name} ({figure.dollars})" for figure, name in named[:NAMED_CARRIERS]]
    rest = f" and {plural(len(named) - len(listed), 'other')}" if len(named) > len(listed) else ""
    sentences = [f"{'Never called:' if kind == 'unused_tools' else 'In'} {', '.join(listed)}{rest}."] if listed else []
    if needed:
        sentences.append(f"{Figure.together(needed).dollars} is for tools that were called later or in other runs.")
    return " ".join(sentences)


def _name(server: str | None, tool: str | None) -> str:
    return f"MCP server {server}" if tool is None else tool or "(messages)"
