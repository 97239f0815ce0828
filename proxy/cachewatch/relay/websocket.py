"""Relays a WebSocket message by message, with its pings and its close code."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Literal

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from yarl import URL

from cachewatch.relay import refusals
from cachewatch.relay.call import RelayedCall
from cachewatch.relay.headers import HOP_BY_HOP, NOT_FOR_UPSTREAM, end_to_end
from cachewatch.relay.http import UPSTREAM_ERRORS, UPSTREAM_REPLY, pass_reply
from cachewatch.relay.lanes import Lanes
from cachewatch.relay.upstreams import Upstreams

MAX_MESSAGE_BYTES = 128 * 2**20
"""A message is held whole. Providers stop at about 16 MiB, and aiohttp's default at 4."""
# Each leg has a handshake of its own.
_HANDSHAKE = frozenset(f"sec-websocket-{name}" for name in ("key", "accept", "version", "extensions", "protocol"))
_DATA = (WSMsgType.TEXT, WSMsgType.BINARY)
_IDLE_CHECK_S = 0.05

_Client = web.WebSocketResponse[Literal[False]]
_Upstream = aiohttp.ClientWebSocketResponse[Literal[False]]
_Close = tuple[int, bytes]


class _Declined(Exception):
    """The upstream answered the upgrade with an ordinary reply."""


class _Handshake:
    """Client middleware that keeps the reply to the upgrade, which aiohttp would discard or follow as a redirect."""

    reply: aiohttp.ClientResponse

    async def __call__(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        self.reply = await send(request)
        if self.reply.status != HTTPStatus.SWITCHING_PROTOCOLS:
            raise _Declined
        return self.reply


async def relay_websocket(call: RelayedCall, upstreams: Upstreams, stopping: asyncio.Event) -> web.StreamResponse:
    request, target = call.request, call.target
    offered = [
        name.strip() for line in request.headers.getall("sec-websocket-protocol", ()) for name in line.split(",")
    ]
    if not web.WebSocketResponse(protocols=offered).can_prepare(request):
        call.ending = "complete"
        return refusals.bad_request("the WebSocket handshake is not valid")
    handshake = _Handshake()
    link = upstreams.new_link(handshake)
    async with link.session as session:
        try:
            upstream = await session.ws_connect(
                URL(target.url, encoded=True),
                headers=end_to_end(request.headers, NOT_FOR_UPSTREAM | _HANDSHAKE),
                protocols=offered,
                compress=15 if "permessage-deflate" in request.headers.get("sec-websocket-extensions", "") else 0,
                proxy=target.route.proxy,
                autoclose=False,
                autoping=False,
                max_msg_size=MAX_MESSAGE_BYTES,
                decode_text=False,
            )
        except _Declined:
            return await pass_reply(call, handshake.reply)
        except UPSTREAM_ERRORS as error:
            call.upstream_failed(error)
            return refusals.upstream_failed(target.route, error)
        finally:
            link.connector.end_request()
        client: _Client = web.WebSocketResponse(
            protocols=[upstream.protocol] if upstream.protocol else [],
            # Answering a close at once would end this handler before the upstream has heard of it.
            autoclose=False,
            autoping=False,
            compress=False,
            max_msg_size=MAX_MESSAGE_BYTES,
            decode_text=False,
        )
        client.headers.extend(end_to_end(handshake.reply.headers, HOP_BY_HOP | _HANDSHAKE))
        request[UPSTREAM_REPLY] = handshake.reply
        try:
            await client.prepare(request)
            await _converse(call, client, upstream, stopping)
        finally:
            handshake.reply.close()
        return client


async def _converse(call: RelayedCall, client: _Client, upstream: _Upstream, stopping: asyncio.Event) -> None:
    lanes = Lanes(lambda: call.new_tap("POST"), call.observer.captured)
    audited = call.target.url.partition("?")[0].rstrip("/").endswith("/responses")
    up = asyncio.create_task(_pump(client, upstream, lanes.from_client if audited else None))
    down = asyncio.create_task(_pump(upstream, client, lanes.from_upstream if audited else None))
    leave = asyncio.create_task(_go_away_when_idle(stopping, lanes))
    ended = up
    try:
        done, _ = await asyncio.wait((up, down, leave), return_when=asyncio.FIRST_COMPLETED)
        ended = next(task for task in (up, down, leave) if task in done)
        if close := ended.result():
            call.ending = "complete"
            code, reason = close
            await upstream.close(code=code, message=reason)
            await client.close(code=code, message=reason)
        else:
            call.ending = "upstream_abort" if ended is down else "client_abort"
            call.hang_up()
    finally:
        for task in (up, down, leave):
            task.cancel()
        lanes.close("upstream_abort" if ended is down else "client_abort")


async def _pump(
    source: _Client | _Upstream, sink: _Client | _Upstream, watch: Callable[[bytes], None] | None
) -> _Close | None:
    """Passes messages on until the source ends. Returns its close code and reason, or None if it just vanished."""
    while True:
        message = await source.receive()
        if message.type is WSMsgType.CLOSE:
            return message.data or WSCloseCode.OK, (message.extra or "").encode()
        if message.type is WSMsgType.ERROR and isinstance(message.data, aiohttp.WebSocketError):
            return message.data.code, b""
        if message.type not in (*_DATA, WSMsgType.PING, WSMsgType.PONG):
            return None
        if watch and message.type in _DATA:
            watch(message.data)
        # If the sink is gone, the pump that reads from it reports how it ended.
        with suppress(ConnectionError):
            await sink.send_frame(message.data, message.type)


async def _go_away_when_idle(stopping: asyncio.Event, lanes: Lanes) -> _Close | None:
    await stopping.wait()
    while not lanes.idle:
        await asyncio.sleep(_IDLE_CHECK_S)
    return WSCloseCode.GOING_AWAY, b"cachewatch is shutting down"
