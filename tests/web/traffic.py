"""One history with an app for each thing that the page must tell truly. Where it matters, the auditor made it."""

import json
from functools import partial

from msgspec.structs import replace

from cachewatch.audit.auditor import Auditor
from tests.support.agents import Agent, Item, prose, tool, with_line
from tests.support.audits import audit, culprit, loop, miss

CLOCK_ID = "c10c" * 3
SYSTEM = prose("system", 250)
LINES = SYSTEM.split("\n")
EDITS = {
    "inserted": "\n".join([*LINES[:6], "Answer in French.", *LINES[6:]]),
    "deleted": "\n".join([*LINES[:6], *LINES[7:]]),
    "spaced": with_line(SYSTEM, 7, LINES[6] + " "),
    "twice": with_line(with_line(SYSTEM, 7, "Be brief. " + LINES[6]), 40, "Be kind. " + LINES[39]),
    "adjacent": with_line(with_line(SYSTEM, 7, "Be brief. " + LINES[6]), 8, "Be kind. " + LINES[7]),
}
_USAGE = {"input_tokens": 5, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "output_tokens": 1}


def all_traffic(now):
    """By app. All but `periods` is from the day before, so that the last hours have only its requests."""
    makers = {name: partial(_edited, text) for name, text in EDITS.items()}
    makers |= {make.__name__: make for make in (long, failing, no_usage, server_tool, compacted, family, unlisted)}
    by_app = {name: make(Agent(auditor=Auditor(), time=now - 100_000)) for name, make in makers.items()}
    by_app |= {"periods": periods(now), "runs": runs(now - 100_000), "releases": releases(now - 200_000)}
    return {
        app: [replace(it, app=app, id=f"{app}-{n}", **_own_ids(app, it)) for n, it in enumerate(audits)]
        for app, audits in by_app.items()
    }


def _own_ids(app, it):
    """Ids derive from content, and these agents all start alike."""
    ids = {name: f"{app}-{value}" for name in ("conversation", "parent", "run") if (value := getattr(it, name))}
    if it.cache and it.cache.causes and app != "releases":
        causes = tuple(replace(cause, finding=f"{app}-{cause.finding}") for cause in it.cache.causes)
        ids["cache"] = replace(it.cache, causes=causes)
    return ids


def _edited(text, agent):
    agent.warmed(1).system = [text]
    agent.work().send(read=0)
    return agent.audits


def long(agent):
    """200 rounds that each add 400 tokens. A clock breaks rounds 3 to 5."""
    for number in range(1, 201):
        agent.system = [with_line(SYSTEM, 1, f"Time: 10:{min(max(number, 2), 5):02}")]
        agent.work(output=prose(number, 34)).send(read=0 if number in (1, 3, 4, 5) else "all")
    return agent.audits


def _stream(exchange, *last_events):
    usage = json.loads(exchange.response_body)["usage"] | {"output_tokens": 1}
    events = [{"type": "message_start", "message": {"model": "claude-sonnet-4-5", "usage": usage}}, *last_events]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return replace(exchange, response_body=body.encode(), response_headers={"content-type": "text/event-stream"})


def failing(agent):
    """Two good rounds, four refused calls, and four streams that are not whole."""
    audits = agent.warmed(1).work().audits
    for status in (400, 429, 502, 529):
        agent.time += 1
        audits.append(agent.auditor.audit(agent.fork().exchange(after_s=0, status=status)))
    error = {"type": "error", "error": {"type": "overloaded_error"}}
    for outcome, last in (("upstream_abort", []), ("client_abort", []), ("complete", [error]), ("complete", [])):
        audits.append(agent.auditor.audit(_stream(agent.exchange(outcome=outcome), *last)))
        agent.work()
    return audits


def no_usage(agent):
    """The third of four rounds has none."""
    agent.warmed(1).work(output="Done.").send(reply={"usage": None})
    agent.work(output="Done.").send()
    return agent.audits


def server_tool(agent):
    agent.send(read=0, write=0, usage={"input_tokens": 115_886, "server_tool_use": {"web_search_requests": 3}})
    return agent.audits


def compacted(agent):
    """The provider compacts round 5 from 7,000 tokens to 4,000. In round 6 the client sends the summary back."""
    after = _USAGE | {"input_tokens": 500, "cache_read_input_tokens": 3500}
    passes = [_USAGE | {"type": "compaction", "input_tokens": 7000}, after | {"type": "message"}]
    summary = [{"type": "compaction", "content": prose("summary", 40)}, {"type": "text", "text": "Going on."}]
    exchange = agent.warmed(3).work().exchange(usage=after | {"iterations": passes}, reply={"content": summary})
    body = json.loads(exchange.request_body)
    body["messages"] += [{"role": "assistant", "content": summary}, {"role": "user", "content": "And then?"}]
    agent.fields = {"messages": body["messages"]}
    return [*agent.audits, agent.auditor.audit(exchange), agent.auditor.audit(agent.exchange(usage=after))]


def family(agent):
    """A cheap parent with no tools, and a costly subagent that calls the tool which its sibling leaves idle."""
    session = {"x-claude-code-session-id": "s1"}
    parent = agent.fork(tools=[], system=["Delegate."], marks=(), headers=session)
    parent.send(read=0)
    audits = parent.audits
    for name, called in (("a1", "search"), ("a2", "read")):
        headers, task = session | {"x-claude-code-agent-id": name}, [Item("user", prose(name, 3))]
        child = agent.fork(headers=headers, history=task, tools=[tool(it, 60) for it in ("read", "write", "search")])
        child.time += 60
        child.send(read=0)
        for _ in range(12):
            child.work(called).send()
        audits += child.audits
    return audits


def unlisted(agent):
    agent.model = "claude-sonnet-5-9"
    return agent.warmed(1).audits


def periods(now):
    """One conversation with a five-cent miss on each side of the last hour's start, and an older one."""
    fix = culprit(fix="Set `cache_control` on <b>it</b>.")
    ages = (7000, 3900, 3300, 600)
    spanning = [miss(fix, conversation="spanning", round=n, time=now - age) for n, age in enumerate(ages, 1)]
    return [audit(conversation="old", time=now - 9000), *spanning]


def runs(start):
    """The later a run starts, the less it costs."""
    return [
        audit(
            conversation=f"r{n}",
            time=start + 60 * n,
            cost_usd=1 - n / 10,
            session=f"session-{n}-of-5",
            trace_id=f"{n:032x}",
            tags={"project": "shop" if n < 2 else "blog_%"},
        )
        for n in range(5)
    ]


def releases(start):
    """In v1 a clock breaks every round, and in v2 an id does. The clock cost more, and is fixed."""
    audits = []
    clock, nonce = culprit(finding=CLOCK_ID, lost_usd=0.04), culprit(kind="id", finding="1d" * 6, lost_usd=0.01)
    for hour, (release, fault) in enumerate([("v1", clock), ("v2", nonce)]):
        fields = {"conversation": release, "tags": {"release": release}}
        first, *rest = loop(13, start=start + 3600 * hour, cost_usd=0.05, **fields)
        audits += [first, *(replace(it, cache=miss(fault).cache) for it in rest)]
    return audits
