"""The loopback provider, and a relay that looks at nothing: python -m tests.benchmarks.peers PORT [UPSTREAM]"""

import asyncio
import sys

import aiohttp
import uvloop
from aiohttp import web

from tests.benchmarks.workload import reply_events

HOP_BY_HOP = {"host", "content-length", "transfer-encoding", "connection"}


async def provide(request):
    """The client says what usage to report and how to pace the events, so that nothing here parses a prompt."""
    while await request.content.readany():
        pass
    read, written = map(int, request.headers.get("x-usage", "0,0").split(","))
    pause_s = float(request.headers.get("x-pause", 0))
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    events = reply_events(read, written, int(request.headers.get("x-events", 100)))
    batch = int(request.headers.get("x-batch", 1))
    for first in range(0, len(events), batch):
        await response.write(b"".join(events[first : first + batch]))
        if pause_s:
            await asyncio.sleep(pause_s)
    return response


def bare_relay(upstream, session):
    async def relay(request):
        headers = {name: value for name, value in request.headers.items() if name.lower() not in HOP_BY_HOP}
        async with session.post(upstream + request.raw_path, data=await request.read(), headers=headers) as reply:
            response = web.StreamResponse(status=reply.status, headers={"content-type": reply.content_type})
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
        return response

    return relay


async def main(port, upstream=None):
    bytes(30 << 20)  # As in service/loop.py: freeing a large block stops glibc from mapping each body afresh.
    app = web.Application(client_max_size=2**30)
    async with aiohttp.ClientSession() as session:
        app.router.add_post("/{path:.*}", bare_relay(upstream, session) if upstream else provide)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", int(port), backlog=2048).start()
        await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
