"""Reads a stored tally without the sizes of its tools' outputs. They are half of its cost, and few pages show them."""

import msgspec

from cachewatch.history.codec import unpack
from cachewatch.summary.counters import Cost
from cachewatch.summary.ledger import Basis, Ledger
from cachewatch.summary.rows import ToolRow
from cachewatch.summary.tally import Tally


class _Tool(msgspec.Struct, array_like=True, gc=False):
    """The fields of a ToolRow before its outputs. The decoder skips what follows."""

    cost: Cost
    definitions: int
    definition_tokens: int
    calls: int


class _Ledger(Ledger):
    tools: dict[tuple[str | None, str], _Tool] = msgspec.field(default_factory=dict)  # type: ignore[assignment]


class _Tally(Tally):
    ledgers: dict[Basis, _Ledger] = msgspec.field(default_factory=dict)  # type: ignore[assignment]


def tally_without_outputs(blob: bytes) -> Tally:
    tally: Tally = unpack(blob, _Tally)
    for ledger in tally.ledgers.values():
        ledger.tools = {
            key: ToolRow(it.cost, it.definitions, it.definition_tokens, it.calls) for key, it in ledger.tools.items()
        }
    return tally
