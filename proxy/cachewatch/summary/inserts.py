"""What each instruction file, skill list and MCP server of a coding agent costs."""

from cachewatch.records import Record
from cachewatch.summary.figures import Figure
from cachewatch.summary.ledger import OTHER, Ledger
from cachewatch.vocabulary import InsertKind

_KINDS: dict[InsertKind, str] = {
    "instruction_file": "instruction file",
    "skill_list": "skill list",
    "mcp_server": "MCP server",
}


class InsertFigures(Record, frozen=True):
    kind: InsertKind
    name: str
    tokens_per_request: int
    """The mean over the requests that had it."""
    cost: Figure
    share_of_spend: float | None

    @property
    def what(self) -> str:
        return _KINDS[self.kind]

    @property
    def label(self) -> str:
        return "the list of skills" if self.kind == "skill_list" else self.name


def describe_inserts(ledger: Ledger) -> list[InsertFigures]:
    inserts = []
    for (kind, name), cost in ledger.inserts.items():
        share = round(cost.usd / ledger.spend.usd, 4) if cost.usd and ledger.spend.usd else None
        inserts.append(InsertFigures(kind, name, round(cost.tokens / cost.count), Figure.of(cost), share))
    return sorted(inserts, key=lambda it: (it.name == OTHER, it.cost.rank, it.name))
