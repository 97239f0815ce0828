"""Ballast, idle rounds and large instructions.

The proxy cannot know what the model needed, so these are candidates, not losses.
"""

from collections.abc import Collection, Iterator

from msgspec.structs import replace

from cachewatch.records import Record
from cachewatch.summary.ballast_advice import Removable, fix_for, fix_for_unused, title_of
from cachewatch.summary.carriers import ballast_by_kind, ballast_rows, carriers_by_tool
from cachewatch.summary.counters import Cost, total_of
from cachewatch.summary.figures import Figure, percent
from cachewatch.summary.inserts import describe_inserts
from cachewatch.summary.ledger import OTHER, Ledger
from cachewatch.summary.rows import CandidateKind, Sender, SenderRow
from cachewatch.text import plural
from cachewatch.vocabulary import BallastKind

NAMED_CARRIERS = 3
LARGE_INSERT_TOKENS = 2000
LARGE_INSERT_SHARE = 0.05
"""An instruction file or a skill list is a candidate from that size and that share of the spend."""

_OUTSIDE_THE_TOTAL = "This is the whole input of those rounds, so it is not part of the ballast total."


class Candidate(Record, frozen=True):
    kind: CandidateKind
    title: str
    detail: str
    fix: str
    """Empty where the client gives its user no way to act."""
    cost: Figure
    monthly_usd: float | None
    """The cost per run that has it, times the runs of a month."""
    runs: int = 1
    """That have it."""

    @property
    def monthly(self) -> str:
        return replace(self.cost, usd=self.monthly_usd).dollars


def rank_candidates(ledger: Ledger, runs_per_month: int) -> list[Candidate]:
    """Ballast by dollars, then the kinds whose figures are not part of the ballast total."""
    candidates = [_of_ballast(kind, cost, ledger) for kind, cost in ballast_by_kind(ledger).items()]
    candidates.sort(key=lambda it: it.cost.rank)
    idle_rounds: dict[CandidateKind, Cost] = {"polling": ledger.polling, "heartbeats": ledger.heartbeats}
    for kind, cost in idle_rounds.items():
        if cost.count:
            candidates.append(_candidate(kind, Figure.of(cost), _OUTSIDE_THE_TOTAL, _senders(kind, ledger)))
    candidates += _of_large_inserts(ledger)
    return [_projected(candidate, runs_per_month) for candidate in candidates]


def _projected(candidate: Candidate, runs_per_month: int) -> Candidate:
    if candidate.cost.usd is None:
        return candidate
    return replace(candidate, monthly_usd=round(candidate.cost.usd / candidate.runs * runs_per_month, 4))


def _senders(kind: CandidateKind, ledger: Ledger, names: Collection[str] = ()) -> dict[Sender, SenderRow]:
    """The costliest first. Of those that list tools or inserts, only the ones that have one of the `names`."""
    found = [
        (sender, row)
        for sender, row in ledger.senders.items()
        if sender.kind == kind and (not sender.names or any(name in names for name in sender.names))
    ]
    return dict(sorted(found, key=lambda item: item[1].weight, reverse=True))


def _candidate(kind: CandidateKind, cost: Figure, detail: str, senders: dict[Sender, SenderRow]) -> Candidate:
    together = SenderRow()
    for row in senders.values():
        together.merge(row)
    fix = fix_for(kind, next(iter(senders), Sender(kind)))
    return Candidate(kind, title_of(kind), detail, fix, cost, None, max(1, together.runs.count))


def _of_ballast(kind: BallastKind, cost: Figure, ledger: Ledger) -> Candidate:
    if kind == "unused_tools":
        return _of_unused_tools(cost, ledger)
    carriers = [it for it in carriers_by_tool(ledger) if it.kind == kind and it.tool != OTHER]
    has_tools = any(carrier.tool for carrier in carriers)
    detail = _listing("In", [(it.name, it.cost) for it in carriers]) if has_tools else ""
    return _candidate(kind, cost, detail, _senders(kind, ledger))


def _of_unused_tools(cost: Figure, ledger: Ledger) -> Candidate:
    removable = sorted(_removable(ledger), key=lambda it: (it.cost.rank, it.name))
    senders = _senders("unused_tools", ledger, {tool for each in removable for tool in each.tools})
    detail = _listing("Never called:", [(it.name, it.cost) for it in removable])
    client = next((sender.client for sender in senders), "")
    of_others = {tool for sender in senders if sender.client != client for tool in sender.names}
    its_tools = {tool for sender in senders if sender.client == client for tool in sender.names}
    its_own = [each for each in removable if not (of_others - its_tools).issuperset(each.tools)]
    cost = replace(cost, requests=total_of(row.cost for row in senders.values()).count or cost.requests)
    return replace(_candidate("unused_tools", cost, detail, senders), fix=fix_for_unused(client, its_own))


def _removable(ledger: Ledger) -> Iterator[Removable]:
    called = ledger.called_tools
    servers_in_use = {server for server, tool in ledger.tools if tool in called}
    unused_servers: dict[str, dict[str, Cost]] = {}
    for (kind, server, tool), found in ballast_rows(ledger).items():
        if kind != "unused_tools" or tool == OTHER:
            continue
        if server and server not in servers_in_use:
            # A server is what people can switch off, so it stands for its tools.
            unused_servers.setdefault(server, {})[tool] = found.cost
        else:
            yield Removable(server, {tool: found.cost}, is_whole_server=False)
    for server, tools in unused_servers.items():
        yield Removable(server, tools, is_whole_server=True)


def _of_large_inserts(ledger: Ledger) -> list[Candidate]:
    large = [
        it
        for it in describe_inserts(ledger)
        if it.kind != "mcp_server"
        and it.name != OTHER
        and it.tokens_per_request >= LARGE_INSERT_TOKENS
        and (it.share_of_spend or 0) >= LARGE_INSERT_SHARE
    ]
    if not large:
        return []
    sizes = [
        f"{it.label}, {it.tokens_per_request:,} tokens and {percent(it.share_of_spend)} of the spend" for it in large
    ]
    detail = f"Sent each time: {'; '.join(sizes[:NAMED_CARRIERS])}. This is not part of the ballast total."
    cost = Figure.together(ledger.inserts[it.kind, it.name] for it in large)
    return [_candidate("large_inserts", cost, detail, _senders("large_inserts", ledger, {it.name for it in large}))]


def _listing(opening: str, named: list[tuple[str, Figure]]) -> str:
    listed = [f"{name} ({figure.dollars})" for name, figure in named[:NAMED_CARRIERS]]
    rest = f" and {plural(len(named) - len(listed), 'other')}" if len(named) > len(listed) else ""
    return f"{opening} {', '.join(listed)}{rest}." if listed else ""
