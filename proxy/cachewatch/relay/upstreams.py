"""Each client's connections to upstreams, with every convenience of aiohttp that would change traffic switched off.

No upstream connection passes from one client connection to another. A server may close an idle one just as a request
is sent, and a request is never sent twice, so a shared pool would fail clients that could not have failed alone.
"""

import asyncio
from typing import NamedTuple

import aiohttp
from aiohttp import web

from cachewatch.config import Relay
from cachewatch.relay.connections import Connector
from cachewatch.relay.headers import MAX_HEADER_BYTES, MAX_HEADERS
from cachewatch.relay.tls import client_context


class Link(NamedTuple):
    session: aiohttp.ClientSession
    connector: Connector


class Upstreams:
    def __init__(self, settings: Relay) -> None:
        self._timeout = aiohttp.ClientTimeout(
            total=None, connect=settings.connect_timeout_s, sock_read=settings.read_timeout_s
        )
        self._tls = client_context(settings)
        self._links: dict[asyncio.Task[None], Link] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def link_of(self, request: web.Request) -> Link:
        """It lasts as long as the client's connection, which one task serves."""
        if request.task not in self._links:
            self._links[request.task] = self.new_link()
            request.task.add_done_callback(self._unlink)
        return self._links[request.task]

    def new_link(self, *middlewares: aiohttp.ClientMiddlewareType) -> Link:
        connector = Connector(self._tls)
        session = aiohttp.ClientSession(
            connector=connector,
            timeout=self._timeout,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
            middlewares=middlewares,
        )
        # aiohttp would repeat a GET, PUT or DELETE after a reset, and has no public switch for that.
        session._retry_connection = False
        return Link(session, connector)

    def _unlink(self, client: asyncio.Task[None]) -> None:
        if link := self._links.pop(client, None):
            closing = asyncio.create_task(link.session.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        for client in list(self._links):
            self._unlink(client)
        await asyncio.gather(*self._closing)
