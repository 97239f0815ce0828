"""The running proxy under load: in a long burst, for long, with many streams, and beside a huge request."""

import asyncio
import io
import json
import subprocess
import sys
import time
from itertools import pairwise
from statistics import median

from tests.benchmarks.targets import HEADERS, start
from tests.benchmarks.workload import Loop, reply_events

SMALL = b'{"model":"claude-sonnet-4-6","messages":[{"role":"user","content":"Hello"}]}'


async def warm(session, proxy):
    await proxy.ready(session, SMALL)
    await proxy.drained(session, 1)


async def long_burst(session, provider):
    async def run(loop):
        for _ in range(200):
            await proxy.send(session, loop.next_body(), loop.usage)

    with start("cachewatch", provider.address) as proxy:
        await warm(session, proxy)
        started = time.perf_counter()
        await asyncio.gather(*(run(Loop(number)) for number in range(8)))
        results = await proxy.drained(session, 1 + 8 * 200)
        rate = 8 * 200 / (time.perf_counter() - started)
        print(f"8 loops growing to 900 KB: {results}, {rate:.0f} requests/s, then {proxy.resident_mb():.0f} MB")


async def soak(session, provider):
    with start("cachewatch", provider.address) as proxy:
        await warm(session, proxy)
        loops, resident = [Loop(number, tools=3, round_chars=2000) for number in range(10_000)], []
        for round_ in range(3):
            for first in range(0, len(loops), 500):
                for loop in loops[first : first + 500]:
                    await proxy.send(session, loop.next_body(), loop.usage, events=6)
                results = await proxy.drained(session, 1 + round_ * len(loops) + first + 500)
            resident.append(f"{proxy.resident_mb():.0f}")
        misses = sum((await proxy.counts(session, "cache_misses_total", "cause")).values())
        print(f"10,000 healthy conversations: {', '.join(resident)} MB after each round; {results}; {misses} misses")


async def streams(session, provider):
    async def hold():
        headers = HEADERS | {"x-pause": "1", "x-events": "10"}
        async with session.post(f"http://{proxy.address}/v1/messages", data=SMALL, headers=headers) as reply:
            opened = time.perf_counter()
            assert b"message_stop" in await reply.read()
            return opened, time.perf_counter()

    async def longest_stall():
        headers = HEADERS | {"x-pause": "0.002", "x-events": "2500"}
        async with session.post(f"http://{proxy.address}/v1/messages", data=SMALL, headers=headers) as reply:
            times = [time.perf_counter() async for _ in reply.content.iter_any()]
        return max(later - earlier for earlier, later in pairwise(times))

    with start("cachewatch", provider.address) as proxy:
        await warm(session, proxy)
        opened, closed = zip(*await asyncio.gather(*(hold() for _ in range(1000))), strict=True)
        together = sum(moment < min(closed) for moment in opened)
        print(f"Streams open at once: {together:,}; {await proxy.drained(session, 1001)}; {proxy.resident_mb():.0f} MB")
        loop = Loop("huge", 30_000_000)
        body = loop.next_body()
        watcher = asyncio.create_task(longest_stall())
        await asyncio.sleep(0.3)
        await proxy.send(session, io.BytesIO(body), loop.usage)
        stall = await watcher
        results = await proxy.drained(session, 1003)
        print(f"Longest stall beside a {len(body) / 1e6:.0f} MB request: {stall * 1000:.0f} ms; {results}")


async def start_up(session, provider):
    ready, helped = [], []
    for _ in range(5):
        started = time.perf_counter()
        with start("cachewatch", provider.address) as proxy:
            await proxy.ready(session, SMALL)
            ready.append(time.perf_counter() - started)
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "cachewatch", "--help"], capture_output=True, check=True)
        helped.append(time.perf_counter() - started)
    print(f"First request relayed {median(ready):.2f} s after start; --help in {median(helped):.2f} s")


async def audit_memory(session, provider):
    for loops in (40, 160):
        command = [sys.executable, "-m", "cachewatch", "audit", "-", "--format", "json"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as audit:
            written = 0
            for loop in (Loop(number, 500_000) for number in range(loops)):
                for _ in range(10):
                    row = {"url": "https://api.anthropic.com/v1/messages", "request_body": loop.next_body().decode()}
                    row["response_body"] = b"".join(reply_events(*loop.usage)).decode()
                    written += audit.stdin.write(json.dumps(row).encode() + b"\n")
            with open(f"/proc/{audit.pid}/status") as status:
                peak_kb = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert audit.returncode == 0
        print(f"audit of {written / 1e6:,.0f} MB: at most {peak_kb / 1000:.0f} MB resident while reading")
