import socket
from contextlib import AsyncExitStack

import pytest
from msgspec.structs import replace

from cachewatch.config import Config
from cachewatch.relay.call import Observer
from cachewatch.relay.server import Relay
from tests.support.sockets import Upstream, until


class WatchedRelay:
    def __init__(self, config):
        self.captures, self.endings = [], []
        self.relay = Relay(config, Observer(self.captures.append, lambda *ending: self.endings.append(ending)))

    async def exchange(self, index=0):
        await until(lambda: len(self.captures) > index)
        exchange, request_chunks, response_chunks, *_ = self.captures[index]
        return replace(exchange, request_body=b"".join(request_chunks), response_body=b"".join(response_chunks))

    async def ending(self):
        return (await until(lambda: self.endings))[0][1]


@pytest.fixture
async def start_relay():
    async with AsyncExitStack() as stack:

        async def start(upstream=None, **settings):
            watched = WatchedRelay(Config(**{"listen": "127.0.0.1:0", "upstream": upstream} | settings))
            stack.push_async_callback(watched.relay.close)
            watched.url = await watched.relay.start()
            return watched

        yield start


@pytest.fixture
async def upstream():
    async with Upstream() as server:
        yield server


@pytest.fixture
async def relay(start_relay, upstream):
    return await start_relay(upstream.url)


@pytest.fixture
def refusing_url():
    """A port that this test holds without listening on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
