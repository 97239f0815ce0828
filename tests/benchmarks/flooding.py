"""The relay's time to the first byte, alone and beside more telemetry than the audit can take.

python -m tests.benchmarks.flooding [SECONDS]
"""

import asyncio
import json
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median, quantiles

import aiohttp
import uvloop

from tests.benchmarks.load import SMALL
from tests.benchmarks.targets import Target, start
from tests.support.served import serve
from tests.support.telemetry import as_protobuf, chat, content, span

EXPORTERS = 8
PAUSE_S = 0.01
FLOODS = {"usage alone": (512, False), "with prompts": (512, True)}
"""(spans in a post, whether they have content). 512 is the most that the SDKs send at once."""


def post_of(spans, has_content):
    """`@@@@@@@@` stands for what makes each post's calls new."""
    records = []
    for number in range(spans):
        names = {"gen_ai.response.id": f"msg_@@@@@@@@_{number}", "gen_ai.conversation.id": f"@@@@@@@@_{number // 8}"}
        attributes = chat(number % 8, cached=True) | names | (content(number % 8) if has_content else {})
        attributes["gen_ai.usage.output_tokens"] += number
        attributes["gen_ai.usage.input_tokens"] += number // 8
        now = time.time() + number / 1000
        records.append(span(number, attributes, trace_id=b"@@@@@@@@".hex() * 2, start=now, end=now + 0.001))
    return as_protobuf(records).split(b"@@@@@@@@")


async def flood(url, kind):
    """Until its standard input closes. Like real exporters, it waits as long as a refusal asks."""
    pieces, statuses = post_of(*FLOODS[kind]), Counter()

    async def export():
        while True:
            body = os.urandom(4).hex().encode().join(pieces)
            async with session.post(url, data=body, headers={"content-type": "application/x-protobuf"}) as reply:
                statuses[reply.status] += 1
            await asyncio.sleep(float(reply.headers.get("retry-after", 0)))

    async with aiohttp.ClientSession() as session:
        exporters = [asyncio.create_task(export()) for _ in range(EXPORTERS)]
        print(flush=True)
        await asyncio.to_thread(sys.stdin.read)
        for exporter in exporters:
            exporter.cancel()
    print(json.dumps(statuses))


async def latency(session, proxy, seconds):
    waits, until = [], time.monotonic() + seconds
    while time.monotonic() < until:
        waits.append(1000 * await proxy.send(session, SMALL, events=6))
        await asyncio.sleep(PAUSE_S)
    p99 = quantiles(waits, n=100)[-1]
    return f"median {median(waits):.1f} ms, p99 {p99:.1f} ms, worst {max(waits):.0f} ms"


async def measure(session, provider, kind, seconds):
    with tempfile.TemporaryDirectory() as folder:
        async with serve(f"http://{provider.address}", Path(folder), "--ingest-listen", "127.0.0.1:0") as served:
            proxy = Target("cachewatch", served.url.removeprefix("http://"), served.process)
            await proxy.send(session, SMALL)
            await served.audits(1)
            print(f"{'alone':13} {await latency(session, proxy, seconds / 4)}", flush=True)
            url, pipe = served.events("listening")[0]["ingest_url"] + "/v1/traces", asyncio.subprocess.PIPE
            command = sys.executable, "-W", "ignore", "-m", __spec__.name, url, kind
            exporters = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
            await exporters.stdout.readline()
            figures = await latency(session, proxy, seconds)
            exporters.stdin.close()
            posts = (await exporters.stdout.read()).decode().strip()
            await exporters.wait()
            audits = await served.metric("audits_total")
            print(f"{kind:13} {figures}; {audits:,.0f} audits; posts {posts}", flush=True)


async def main(seconds=30):
    with start("direct") as provider:
        async with aiohttp.ClientSession() as session:
            await provider.ready(session, SMALL)
            for kind in FLOODS:
                await measure(session, provider, kind, float(seconds))


if __name__ == "__main__":
    uvloop.run(flood(*sys.argv[1:]) if len(sys.argv) == 3 else main(*sys.argv[1:]))
