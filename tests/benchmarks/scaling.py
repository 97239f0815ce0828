"""How the audit itself grows with the size of a prompt and the number of conversations."""

import gc
import time
from statistics import median

from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.exchange import Exchange
from tests.benchmarks.workload import Loop, reply_events


def _audit_ms(auditor, loop, verdict="hit"):
    body = loop.next_body()
    usage = loop.usage if verdict == "hit" else (0, sum(loop.usage))
    reply = b"".join(reply_events(*usage))
    exchange = Exchange(url="https://api.anthropic.com/v1/messages", request_body=body, response_body=reply)
    started = time.process_time()
    audit = auditor.audit(exchange)
    elapsed = time.process_time() - started
    assert audit.cache.verdict == verdict, audit
    return elapsed * 1000


def _auditor(**settings):
    auditor = Auditor(Config(**settings))
    gc.freeze()  # As the worker does.
    return auditor


def _change_clock(loop):
    loop.system = f"Time: {time.time()}\n" + loop.system.partition("\n")[2]


def _drop_oldest(loop):
    del loop.messages[1:3]


def _change_ids(loop):
    loop.messages = [message.replace("toolu_", "toolu_1") for message in loop.messages]


async def prompt_size(session, provider):
    print("| Rounds | Size | First | Next round | Clock | Rolled | New call ids | State |\n" + "|--:" * 8 + "|")
    for rounds in (200, 2000):
        auditor, loop = _auditor(), Loop("long", rounds * 3000, round_chars=2450)
        figures = [_audit_ms(auditor, loop), median(_audit_ms(auditor, loop) for _ in range(9))]
        state = auditor.memory_bytes
        for change in (_change_clock, _drop_oldest, _change_ids):
            figures.append(median(change(loop) or _audit_ms(auditor, loop, "miss") for _ in range(3)))
        times = " | ".join(f"{figure:.1f} ms" for figure in figures)
        print(f"| {rounds:,} | {len(loop.next_body()) / 1e6:.1f} MB | {times} | {state / 1e6:.1f} MB |")


async def conversation_count(session, provider):
    for count in (10, 10_000):
        auditor = _auditor(limits={"memory_bytes": "2GiB"})
        loops = [Loop(number, tools=3, round_chars=1000) for number in range(count)]
        for loop in loops:
            _audit_ms(auditor, loop)
        followed = median(_audit_ms(auditor, loop) for _ in range(10) for loop in loops[:: count // 10])
        assert auditor.conversations == count
        started = median(_audit_ms(auditor, Loop(f"new {n}", tools=3, round_chars=1000)) for n in range(10))
        print(f"{count:,} conversations in memory: {followed:.2f} ms for a next round, {started:.2f} ms for a new one")
