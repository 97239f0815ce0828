"""A webhook receiver on loopback."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import TestServer


@asynccontextmanager
async def webhook_receiver(status=200):
    """`posts` has the JSON bodies by the last part of their path. Clear `answering` to hold the replies back."""
    receiver = SimpleNamespace(posts=defaultdict(list), answering=asyncio.Event())
    receiver.answering.set()

    async def receive(request):
        receiver.posts[request.match_info["name"]].append(await request.json())
        await receiver.answering.wait()
        return web.Response(status=status, text="ok")

    app = web.Application()
    app.router.add_post("/{name}", receive)
    async with TestServer(app) as server:
        receiver.url = f"http://127.0.0.1:{server.port}"
        yield receiver
        receiver.answering.set()
