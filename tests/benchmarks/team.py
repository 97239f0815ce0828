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
    """Every agent is met at full size, so the first round is the dearest and the queue must recover from it."""
    for size in (160_000, 600_000):
        with start("cachewatch", provider.address) as proxy:
            await warm(session, proxy)
            loops, ages, started = [Loop(number, size) for number in range(AGENTS)], [], time.monotonic()
            for number, loop in enumerate(loops * ROUNDS, 1):
                await proxy.send(session, loop.next_body(), loop.usage)
                await asyncio.sleep(started + number / PER_SECOND - time.monotonic())
                if number % AGENTS == 0:
                    ages.append(f"{await proxy.gauge(session, 'queue_age_seconds'):.1f}")
            in_time = (await proxy.counts(session, "audits_total", "result"))["ok"] - 1
            results = await proxy.drained(session, 1 + AGENTS * ROUNDS)
            print(f"{AGENTS} agents of {size // 1000} KB at {PER_SECOND} a second: {in_time:,} audited in time", end="")
            print(f"; oldest waiting after each round: {', '.join(ages)} s; {results}; {proxy.resident_mb():.0f} MB")


async def stress(session, provider):
    if not STRESS.exists():
        print("Skipped: shared/stress is not beside the checkout.")
        return
    environ = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for script, *arguments in SCRIPTS:
        print(script, *(argument for argument in arguments if argument.isdigit()), flush=True)
        process = await asyncio.create_subprocess_exec(sys.executable, STRESS / script, *arguments, env=environ)
        assert await process.wait() == 0
