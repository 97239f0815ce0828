"""Small Audit records with round numbers, and a history that holds them."""

import itertools
from contextlib import closing
from pathlib import Path

from cachewatch.history import database, store
from cachewatch.records import (
    Amount,
    Audit,
    CacheReport,
    Culprit,
    Edit,
    Piece,
    PositionReport,
    Rates,
    SectionTokens,
    TokenUsage,
    ToolBallast,
    ToolUse,
    Trace,
    WindowReport,
)
from cachewatch.summary.tally import Tally
from cachewatch.summary.totals import summarise

MIDNIGHT = 1_767_225_600
"""2026-01-01 00:00 UTC"""
HOSTILE = "<img src=x onerror=alert(1)>[bold red]\x1b[2J\x9b\"'{{7*7}}"
RATES = Rates(input=3e-6, output=15e-6, read=0.3e-6, write=3.75e-6, write_long=6e-6)

_ids = itertools.count()


def audit(*, tokens=10_000, read=9_000, **fields):
    """A hit that cost five cents."""
    defaults = {
        "id": f"r{next(_ids)}",
        "time": MIDNIGHT,
        "api": "anthropic",
        "model": "claude-sonnet-4-5",
        "conversation": "c1",
        "round": 1,
        "usage": TokenUsage(tokens, read, tokens - read, 100),
        "sections": {"system": SectionTokens(read, tokens - read, 0, 0.04)},
        "cache": CacheReport("hit"),
        "input_usd": 0.04,
        "cost_usd": 0.05,
    }
    return Audit(**defaults | fields)


def culprit(cause="system_changed", kind="timestamp", **fields):
    defaults = {
        "path": "system[0].text",
        "line": 12,
        "lost_tokens": 9_000,
        "lost_usd": 0.03,
        "detail": "A clock ticks.",
        "fix": "Freeze the clock.",
        "finding": f"{cause}/{kind}",
    }
    return Culprit(cause, kind, **defaults | fields)


def compaction(**fields):
    return culprit("history_changed", "compacted", deliberate=True, **fields)


def miss(*culprits, cache=None, **fields):
    """`cache` holds further fields of the CacheReport."""
    culprits = culprits or (culprit(),)
    prices = [it.lost_usd for it in culprits]
    lost = sum(it.lost_tokens for it in culprits), None if None in prices else sum(prices)
    return audit(cache=CacheReport("miss", *lost, culprits, **cache or {}), **{"read": 0} | fields)


def unpriced_miss(**fields):
    sections = {"system": SectionTokens(0, 10_000, 0, None)}
    return miss(culprit(lost_usd=None), model="homemade", sections=sections, input_usd=None, cost_usd=None, **fields)


def too_short(**fields):
    note = culprit("below_minimum", None, missing_tokens=124, lost_tokens=0, lost_usd=None)
    return audit(tokens=900, read=0, cache=CacheReport("uncacheable", causes=(note,)), **fields)


def with_ballast(*rows, **fields):
    """Each row is (kind, tool, server, tokens, usd, rounds carried)."""
    ballast = {
        kind: Amount(sum(row[3] for row in rows if row[0] == kind), sum(row[4] for row in rows if row[0] == kind))
        for kind, *_ in rows
    }
    return audit(ballast=ballast, ballast_by_tool=tuple(ToolBallast(*row) for row in rows), **fields)


def loop(rounds, *, tools=("search", "fetch"), start=MIDNIGHT, **fields):
    """A conversation with every part filled in. It grows by 500 tokens a round, and every tenth round is a miss."""
    head = (*(Piece("tools", 200, tool) for tool in tools), Piece("system", 3000), Piece("user", 100, opens_turn=True))
    step = (Piece("assistant", 50, opens_turn=True), Piece("tool_results", 450, tools[0]))
    unused = tuple(tools[1:])
    for n in range(rounds):
        count, whole, missed = len(head) + 2 * n, n % 100 == 0, n % 10 == 9
        sizes = {"tools": 200 * len(tools), "system": 3000, "user": 100, "assistant": 50 * n, "tool_results": 450 * n}
        tokens = sum(sizes.values())
        read = 0 if missed or not n else tokens - 500
        sections, unread = {}, read
        for section, size in sizes.items():
            part = min(size, unread)
            unread -= part
            sections[section] = SectionTokens(part, size - part, 0, part * RATES.read + (size - part) * RATES.write)
        input_usd = sum(section.usd for section in sections.values())
        cause = culprit(offset_tokens=sizes["tools"], before="It is 10:01.", after="It is 10:02.")
        edit = Edit(0, 0, head + step * n) if whole else Edit(0, count - 2, step)
        shared = len(tools) if missed else count - 2 if n else 0
        parts = {
            "time": start + n,
            "round": n + 1,
            "sections": sections,
            "input_usd": input_usd,
            "cost_usd": input_usd + 100 * RATES.output,
            "cache": CacheReport("miss", 9000, 0.03, (cause,)) if missed else CacheReport("hit" if n else "cold"),
            "ballast": {"unused_tools": Amount(200 * len(unused), 0.0001 * len(unused))},
            "ballast_by_tool": tuple(ToolBallast("unused_tools", it, "web", 200, 0.0001, n + 1) for it in unused),
            "tools": (
                ToolUse(tools[0], None, 200, 450 * n, 0.001, int(n > 0), (450,) * (n > 0)),
                *(ToolUse(tool, "web", 200, 0, 0.0001) for tool in unused),
            ),
            "window": WindowReport(
                tokens, 200_000, tokens / 2000, 200_000 - tokens, "ok", read / tokens, tuple(sizes.items()), 500, 99
            ),
            "position": PositionReport((3400, 3500), (), (1000, tokens - 1000), 0.6, ("The task is buried.",)),
            "trace": Trace(
                (edit,), whole, 1.0, 0, shared, ((count, 300.0),), "explicit", 1024, 1, 20, 300, 3600, RATES
            ),
        }
        yield audit(tokens=tokens, read=read, **parts | fields)


def tally_of(*audits):
    tally = Tally()
    for each in audits:
        tally.add(each)
    return tally


def summary_of(*audits, runs_per_month=1000):
    return summarise(tally_of(*audits), runs_per_month)


def place_in(home):
    return home / database.FILE_NAME if isinstance(home, Path) else home


def settings_for(home, folder):
    """Of a configuration whose history is there. `folder` is for what a replica keeps to itself."""
    return {"data_dir": home} if isinstance(home, Path) else {"data_dir": folder, "history": {"url": home.url}}


def stored(home, audits):
    """Adds the audits to the history in a folder or a database, whatever their age, and returns its place."""
    path, audits = place_in(home), iter(audits)
    with closing(database.open_for_writing(path)) as db:
        while batch := list(itertools.islice(audits, 1000)):
            store.append(db, path, batch)
    return path
