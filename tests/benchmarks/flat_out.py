"""CPU per request with eight loops that send as fast as they can, each proxy beside the others in one run."""

import asyncio
import time
from contextlib import ExitStack
from statistics import mean, median
from typing import NamedTuple

from tests.benchmarks.targets import installed, start
from tests.benchmarks.workload import ROUND_BYTES, Loop

LOOPS, ROUNDS, RUNS = 8, 25, 5
EVENTS_PER_WRITE = 10
"""One event to a write would raise the bare relay's cost, and so flatter the ratio."""
IDLE_S = 0.6
"""Longer than the history and the sketches wait before they are written."""


class Run(NamedTuple):
    cpu_ms: list[float]
    """Per request, for each of the proxy's processes."""
    per_second: float


async def run(session, provider):
    names = ["bare relay", "cachewatch", *filter(installed, ("nginx", "litellm"))]
    print("| Request | Proxy | CPU per request | × bare | Requests a second | Resident |\n|---|---|--:|--:|--:|--:|")
    for size in (160_000, 600_000):
        with ExitStack() as stack:
            await _compare(session, [stack.enter_context(start(name, provider.address)) for name in names], size)


async def _compare(session, proxies, size):
    runs = {proxy.name: [] for proxy in proxies}
    for number in range(RUNS):
        loops = [Loop(f"{number} {loop}", size - (ROUNDS + 2) // 2 * ROUND_BYTES) for loop in range(LOOPS)]
        requests = [[(loop.next_body(), loop.usage) for _ in range(1 + ROUNDS)] for loop in loops]
        for proxy in proxies:
            runs[proxy.name].append(await _one_run(session, proxy, requests))
    sent = RUNS * LOOPS * (1 + ROUNDS)
    assert await proxies[1].drained(session, sent) == {"ok": sent}
    kilobytes = mean(len(body) for loop in requests for body, _ in loop[1:]) / 1000
    bare_ms = median(sum(run.cpu_ms) for run in runs["bare relay"])
    for proxy in proxies:
        cpu_ms = median(sum(run.cpu_ms) for run in runs[proxy.name])
        parts = [f"{median(part):.2f}" for part in zip(*(run.cpu_ms for run in runs[proxy.name]), strict=True)]
        split = f" ({' + '.join(parts)})" if len(parts) > 1 and proxy.name == "cachewatch" else ""
        rate = median(run.per_second for run in runs[proxy.name])
        figures = f"{cpu_ms:.2f} ms{split} | {cpu_ms / bare_ms:.1f} | {rate:,.0f} | {proxy.resident_mb():.0f} MB"
        print(f"| {kilobytes:.0f} KB | {proxy.name} | {figures} |", flush=True)


async def _one_run(session, proxy, requests):
    async def send_all(loop):
        for body, usage in loop[1:]:
            await proxy.send(session, body, usage, batch=EVENTS_PER_WRITE)

    # A loop's opening stands for all its earlier rounds, so it is sent before the clock starts.
    for loop in requests:
        await proxy.ready(session, *loop[0])
    before = await _cpu_once_idle(proxy)
    started = time.perf_counter()
    await asyncio.gather(*map(send_all, requests))
    per_second = LOOPS * ROUNDS / (time.perf_counter() - started)
    after = await _cpu_once_idle(proxy)
    return Run([(end - begin) * 1000 / (LOOPS * ROUNDS) for begin, end in zip(before, after, strict=True)], per_second)


async def _cpu_once_idle(proxy):
    while True:
        spent = proxy.cpu_s()
        await asyncio.sleep(IDLE_S)
        if proxy.cpu_s() - spent < IDLE_S / 100:
            return proxy.cpu_s_by_process()
