"""Ballast by tool and by MCP server, without the tools that turned out to be needed.

One request can only tell that a tool has not been called so far. Here, one that any request called is no ballast.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from cachewatch.records import Record
from cachewatch.summary.figures import Figure
from cachewatch.summary.ledger import OTHER, Ledger
from cachewatch.summary.rows import BallastRow
from cachewatch.vocabulary import BallastKind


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
        return f"MCP server {self.server}" if self.tool is None else self.tool or "(messages)"


def ballast_rows(ledger: Ledger) -> dict[tuple[BallastKind, str | None, str], BallastRow]:
    called = ledger.called_tools
    return {
        (kind, server, tool): found
        for (kind, server, tool), found in ledger.ballast_by_tool.items()
        if kind != "unused_tools" or tool not in called
    }


def ballast_by_kind(ledger: Ledger) -> dict[BallastKind, Figure]:
    figures = {kind: Figure.of(cost) for kind, cost in ledger.ballast.items()}
    figures["unused_tools"] = Figure.together(
        found.cost for (kind, _, _), found in ballast_rows(ledger).items() if kind == "unused_tools"
    )
    return {kind: figure for kind, figure in figures.items() if figure.tokens}


def ballast_total(ledger: Ledger) -> Figure:
    rows = ballast_rows(ledger)
    if len(rows) == len(ledger.ballast_by_tool):
        return Figure.of(ledger.ballast_total)
    total = Figure.together(found.cost for found in rows.values())
    return replace(total, requests=ledger.ballast_total.count) if rows else total


def carriers_by_tool(ledger: Ledger) -> list[Carrier]:
    return _ranked(
        Carrier(kind, server, tool, Figure.of(found.cost), found.rounds_carried)
        for (kind, server, tool), found in ballast_rows(ledger).items()
    )


def carriers_by_server(ledger: Ledger) -> list[Carrier]:
    servers: dict[tuple[BallastKind, str], list[BallastRow]] = {}
    for (kind, server, _), found in ballast_rows(ledger).items():
        if server:
            servers.setdefault((kind, server), []).append(found)
    return _ranked(
        Carrier(kind, server, None, Figure.together(it.cost for it in rows), max(it.rounds_carried for it in rows))
        for (kind, server), rows in servers.items()
    )


def _ranked(carriers: Iterable[Carrier]) -> list[Carrier]:
    return sorted(carriers, key=lambda carrier: (carrier.tool == OTHER, carrier.cost.rank, carrier.name))
