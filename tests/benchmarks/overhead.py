"""Added time to first byte and CPU per request, each proxy beside the others in one run."""

import asyncio
import random
from contextlib import ExitStack
from statistics import mean, median

from tests.benchmarks.targets import installed, start
from tests.benchmarks.workload import ROUND_BYTES, Loop

LOOPS, ROUNDS = 10, 30
PAUSE_S = 0.01
"""Between requests, so that one proxy's audit does not slow the next proxy's request."""
HISTORY_BATCH_S = 1.5


async def run(session, provider):
    names = ["bare relay", "cachewatch", *filter(installed, ("nginx", "litellm"))]
    print("| Request | Proxy | Added first byte | × bare | CPU per request | × bare |\n|---|---|--:|--:|--:|--:|")
    for size in (160_000, 600_000):
        with ExitStack() as stack:
            proxies = [stack.enter_context(start(name, provider.address)) for name in names]
            await _compare(session, provider, proxies, size)


async def _compare(session, provider, proxies, size):
    cachewatch, shuffler = proxies[1], random.Random(0)
    loops = [Loop(f"loop {number}", size - (ROUNDS + 2) // 2 * ROUND_BYTES) for number in range(LOOPS)]
    # A loop's opening stands for all its earlier rounds, so it is sent before the clock starts.
    for loop in loops:
        body = loop.next_body()
        for proxy in proxies:
            await proxy.ready(session, body)
    await cachewatch.drained(session, LOOPS)
    await asyncio.sleep(HISTORY_BATCH_S)
    before = [proxy.cpu_s() for proxy in proxies]
    waits, sizes = {target.name: [] for target in (provider, *proxies)}, []
    for loop in loops:
        for _ in range(ROUNDS):
            body = loop.next_body()
            sizes.append(len(body))
            for target in shuffler.sample([provider, *proxies], len(waits)):
                waits[target.name].append(await target.send(session, body, loop.usage))
                await asyncio.sleep(PAUSE_S)
    await asyncio.sleep(HISTORY_BATCH_S)
    assert await cachewatch.drained(session, LOOPS * (ROUNDS + 1)) == {"ok": LOOPS * (ROUNDS + 1)}
    cpu = [(proxy.cpu_s() - spent) / len(sizes) * 1000 for proxy, spent in zip(proxies, before, strict=True)]
    added = [(median(waits[proxy.name]) - median(waits[provider.name])) * 1000 for proxy in proxies]
    for proxy, wait, used in zip(proxies, added, cpu, strict=True):
        figures = f"{wait:.2f} ms | {wait / added[0]:.2f} | {used:.2f} ms | {used / cpu[0]:.1f}"
        print(f"| {mean(sizes) / 1000:.0f} KB | {proxy.name} | {figures} |", flush=True)
