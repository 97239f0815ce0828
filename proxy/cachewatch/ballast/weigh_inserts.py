"""The tokens and dollars of each insert of one prompt. An MCP server is its instructions and its tools' definitions."""

from collections import defaultdict
from collections.abc import Iterator

from cachewatch.ballast.inserts import heading_digest, inserts_in, may_hold_inserts
from cachewatch.ballast.inventory import Inventory
from cachewatch.ballast.weigh import server_of
from cachewatch.cache.bill import Bill
from cachewatch.conversations.round import Round
from cachewatch.records import Insert
from cachewatch.vocabulary import InsertKind

_Share = tuple[InsertKind, str, int, float]
"""(kind, name, block, share of the block)"""


def weigh_inserts(new: Round, bill: Bill, inventory: Inventory) -> tuple[Insert, ...]:
    tools = [block.name for block in new.blocks[: new.tools_end]]
    servers = list(map(server_of, tools))
    shares = list(_in_text(new, inventory, set(filter(None, servers))))
    with_instructions = [name for kind, name, _, _ in shares if kind == "mcp_server"]
    for index, server in enumerate(servers):
        if with_instructions and not server:
            # OpenCode's SERVER_TOOL looks like any other name, unless the server's instructions give it away.
            server = next((name for name in with_instructions if tools[index].startswith(f"{name}_")), None)
        if server:
            shares.append(("mcp_server", server, index, 1.0))
    if not shares:
        return ()

    spent = bill.running_usd(new.layout.edges)
    tokens: dict[tuple[InsertKind, str], float] = defaultdict(float)
    usd: dict[tuple[InsertKind, str], float] = defaultdict(float)
    for kind, name, index, share in shares:
        tokens[kind, name] += share * new.layout.tokens(index)
        usd[kind, name] += share * (spent[index + 1] - spent[index])
    return tuple(Insert(kind, name, round(tokens[kind, name]), bill.known(usd[kind, name])) for kind, name in tokens)


def _in_text(new: Round, inventory: Inventory, servers: set[str]) -> Iterator[_Share]:
    # The inventory outlives changes to the head, so the head is looked at afresh.
    in_head = [index for index in range(new.head_end) if may_hold_inserts(new.blocks[index])]
    in_history = [index for index in inventory.with_inserts if index >= new.head_end]
    for index in in_head + in_history:
        server = ""
        for span in inserts_in(new.blocks[index]):
            if span.heading:
                server = next((name for name in servers if heading_digest(name) == span.heading), server)
                yield span.kind, server, index, span.share
            else:
                server = span.name
                yield span.kind, span.name, index, span.share
