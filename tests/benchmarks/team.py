"""A whole team on one proxy at its default settings."""

import asyncio
import os
import sys
import time
from pathlib import Path

from tests.benchmarks.load import warm
from tests.benchmarks.targets import start
from tests.benchmarks.workload import Loop
from tests.support.requirements import CHECKOUT

AGENTS, PER_SECOND, ROUNDS = 200, 40, 7
STRESS = CHECKOUT.parent / "shared" / "stress"
SERVE = "serve --listen 127.0.0.1:{port} --admin-listen 127.0.0.1:{admin} --upstream {upstream} --data-dir {dir}/data"
SCRIPTS = (
    ("crowd.py", "1000", "110"),
    ("crowd.py", "20", "780"),
    ("restart.py",),
    ("same_calls_slow.py",),
    ("load.py", f"cachewatch=exec cachewatch {SERVE}"),
)


async def steady(session, provider):
    for size in (160_000, 600_000):
        with start("cachewatch", provider.address) as proxy:
            await warm(session, proxy)
            loops = [Loop(number, size) for number in range(AGENTS)]
            met_s = await _meet(session, proxy, loops)
            print(f"{AGENTS} agents of {size // 1000} KB, all new at once: audited in {met_s:.0f} s")
            ages = await _take_turns(session, proxy, loops)
            in_time = (await proxy.counts(session, "audits_total", "result"))["ok"] - 1 - AGENTS
            print(f"Then {PER_SECOND} a second: {in_time:,} of {AGENTS * ROUNDS:,} audited as the last reply ends;")
            print(f"oldest waiting after each round {', '.join(ages)} s; {proxy.resident_mb():.0f} MB", flush=True)


async def _meet(session, proxy, loops):
    """A loop's opening stands for all its earlier rounds, none of which the proxy has tokenized."""
    started = time.monotonic()
    for loop in loops:
        await proxy.send(session, loop.next_body(), loop.usage)
    assert await proxy.drained(session, 1 + AGENTS) == {"ok": 1 + AGENTS}
    return time.monotonic() - started


async def _take_turns(session, proxy, loops):
    ages, started = [], time.monotonic()
    for number, loop in enumerate(loops * ROUNDS, 1):
        await proxy.send(session, loop.next_body(), loop.usage)
        await asyncio.sleep(started + number / PER_SECOND - time.monotonic())
        if number % AGENTS == 0:
            ages.append(f"{await proxy.gauge(session, 'queue_age_seconds'):.1f}")
    return ages


async def stress(session, provider):
    if not STRESS.exists():
        print("Skipped: shared/stress is not beside the checkout.")
        return
    environ = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for script, *arguments in SCRIPTS:
        print(script, *(argument for argument in arguments if argument.isdigit()), flush=True)
        process = await asyncio.create_subprocess_exec(sys.executable, STRESS / script, *arguments, env=environ)
        assert await process.wait() == 0
