"""One connection to an upstream: kept alive, and read to its end even after a write to it has failed.

A server that refuses a large request answers and closes while the upload goes on. The next write fails, and the event
loop then closes the socket with the answer still in it. So a second descriptor is held while a request is open, and
what is left is read from there.
"""

import asyncio
import os
import socket
import ssl
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import AddrInfoType, Connection

from cachewatch.relay.tls import decrypted

IDLE_CONNECTION_S = 4
"""Under the 5 s after which common servers drop an idle connection."""
KEEPALIVE_S = 60
"""As Anthropic's SDK sets it. A NAT forgets a connection that is silent through a long call."""
KEEPALIVE_PROBES = 5
READ_BYTES = 2**16


class _Handler(ResponseHandler):
    has_served = False
    _spare: int | None = None
    _tls: ssl.SSLObject | None = None

    def hold_spare(self) -> None:
        self.drop_spare()
        if self.transport and (own := self.transport.get_extra_info("socket")):
            self._tls = self.transport.get_extra_info("ssl_object")
            # Short of descriptors, the request goes on without one.
            with suppress(OSError):
                self._spare = os.dup(own.fileno())

    def drop_spare(self) -> None:
        if self._spare is not None:
            os.close(self._spare)
            self._spare = None

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        if self.transport and self.transport.is_closing():
            self._read_the_rest()
        super().set_exception(*args, **kwargs)

    def connection_lost(self, exc: BaseException | None) -> None:
        # Without a transport, it was this side that closed.
        if self.transport:
            self._read_the_rest()
        self.drop_spare()
        super().connection_lost(exc)

    def _read_the_rest(self) -> None:
        if self._spare is None:
            return
        rest = bytearray()
        with suppress(OSError):
            while chunk := os.read(self._spare, READ_BYTES):
                rest += chunk
        self.drop_spare()
        if plain := decrypted(self._tls, rest) if self._tls else rest:
            self.data_received(bytes(plain))


class Connector(aiohttp.TCPConnector):
    """For one request at a time."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(limit=0, keepalive_timeout=IDLE_CONNECTION_S, ssl=tls, socket_factory=_kept_alive)
        # aiohttp has no public way to choose the protocol.
        self._factory = partial(_Handler, loop=asyncio.get_running_loop())  # type: ignore[assignment]
        self._handler: _Handler | None = None
        self.is_reusing = False
        """The request was given a connection that had already served another."""

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        assert isinstance(connection.protocol, _Handler)
        self._handler = handler = connection.protocol
        self.is_reusing, handler.has_served = handler.has_served, True
        handler.hold_spare()
        return connection

    def end_request(self) -> None:
        if self._handler:
            self._handler.drop_spare()
        self._handler, self.is_reusing = None, False


def _kept_alive(address: AddrInfoType) -> socket.socket:
    family, kind, protocol, *_ = address
    new = socket.socket(family, kind, protocol)
    new.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    # macOS has its own name for the first.
    timings = {"TCP_KEEPIDLE": KEEPALIVE_S, "TCP_KEEPALIVE": KEEPALIVE_S, "TCP_KEEPINTVL": KEEPALIVE_S}
    for name, value in (timings | {"TCP_KEEPCNT": KEEPALIVE_PROBES}).items():
        if hasattr(socket, name):
            new.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return new
