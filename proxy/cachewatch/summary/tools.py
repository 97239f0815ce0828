"""What tools cost: definitions beside outputs, per tool and per MCP server."""

from statistics import median

from cachewatch.records import Record
from cachewatch.summary.counters import Sizes
from cachewatch.summary.figures import Figure, times
from cachewatch.summary.ledger import OTHER, Ledger
from cachewatch.summary.rows import ToolRow


class ToolFigures(Record, frozen=True):
    name: str
    server: str | None
    tools: int
    definition_tokens: int | None
    """The mean size of one tool's definition; for a server, the sum of those."""
    calls: int
    outputs: int
    output_median: int | None
    output_p95: int | None
    output_largest: int | None
    factor: float | None
    """The largest output, in definitions."""
    cost: Figure


class SizeComparison(Record, frozen=True):
    """The median definition beside all outputs."""

    definition_tokens: int
    output_median: int
    output_p95: int
    output_largest: int
    largest_tool: str
    median_factor: float
    largest_factor: float

    @property
    def sentence(self) -> str:
        return (
            f"The median definition is {self.definition_tokens:,} tokens. The median output is "
            f"{self.output_median:,} ({times(self.median_factor)}); the largest, from {self.largest_tool}, is "
            f"{self.output_largest:,} ({times(self.largest_factor)})."
        )


class Tools(Record, frozen=True):
    comparison: SizeComparison | None
    by_tool: list[ToolFigures]
    by_server: list[ToolFigures]


def describe_tools(ledger: Ledger) -> Tools:
    servers: dict[str, list[ToolRow]] = {}
    for (server, _), found in ledger.tools.items():
        if server:
            servers.setdefault(server, []).append(found)
    by_tool = _ranked([_figures(name, server, [found]) for (server, name), found in ledger.tools.items()])
    by_server = _ranked([_figures(server, server, rows) for server, rows in servers.items()])
    return Tools(_compare(by_tool, _outputs(list(ledger.tools.values()))), by_tool, by_server)


def _ranked(tools: list[ToolFigures]) -> list[ToolFigures]:
    return sorted(tools, key=lambda tool: (tool.name == OTHER, tool.cost.rank, tool.name))


def _outputs(rows: list[ToolRow]) -> Sizes:
    if len(rows) == 1:
        return rows[0].outputs
    outputs = Sizes()
    for found in rows:
        outputs.merge(found.outputs)
    return outputs


def _figures(name: str, server: str | None, rows: list[ToolRow]) -> ToolFigures:
    outputs = _outputs(rows)
    definitions = [found.definition_tokens / found.definitions for found in rows if found.definitions]
    largest = outputs.largest if outputs.buckets else None
    return ToolFigures(
        name=name,
        server=server,
        tools=len(rows),
        definition_tokens=round(sum(definitions)) if definitions else None,
        calls=sum(found.calls for found in rows),
        outputs=outputs.count,
        output_median=outputs.percentile(50),
        output_p95=outputs.percentile(95),
        output_largest=largest,
        factor=round(largest * len(definitions) / sum(definitions), 2) if largest and definitions else None,
        cost=Figure.together(found.cost for found in rows),
    )


def _compare(tools: list[ToolFigures], outputs: Sizes) -> SizeComparison | None:
    definitions = [tool.definition_tokens for tool in tools if tool.definition_tokens]
    middle, high = outputs.percentile(50), outputs.percentile(95)
    if not definitions or middle is None or high is None:
        return None
    definition = round(median(definitions))
    return SizeComparison(
        definition_tokens=definition,
        output_median=middle,
        output_p95=high,
        output_largest=outputs.largest,
        largest_tool=max(tools, key=lambda tool: tool.output_largest or 0).name,
        median_factor=round(middle / definition, 2),
        largest_factor=round(outputs.largest / definition, 2),
    )
