"""The relay's listener: routes each request, hands it to the HTTP or WebSocket half, and stops gently."""

import asyncio
from typing import Any

import structlog
from aiohttp import web
from yarl import URL

from cachewatch.config import Config
from cachewatch.credentials import PROCESS_SALT
from cachewatch.errors import UserError
from cachewatch.relay import refusals
from cachewatch.relay.call import Observer, RelayedCall
from cachewatch.relay.capture import Allowance, Secrecy
from cachewatch.relay.headers import APP_HEADER
from cachewatch.relay.http import UPSTREAM_REPLY, relay_http
from cachewatch.relay.listener import listen
from cachewatch.relay.parsing import TolerantRunner
from cachewatch.relay.routes import Route, Router
from cachewatch.relay.upstreams import Upstreams
from cachewatch.relay.websocket import relay_websocket

NO_ROUTE = "none"
_ADDED_BY_AIOHTTP = ("Content-Type", "Date", "Server")

log = structlog.get_logger()


class Relay:
    def __init__(self, config: Config, observer: Observer, credential_salt: bytes = PROCESS_SALT) -> None:
        self._secrecy = Secrecy(credential_salt, is_recording=config.record is not None)
        self._address = config.listen
        self._observer = observer
        self._router = Router(config)
        self._upstreams = Upstreams(config.relay)
        self._allowance = Allowance.of(config.limits, observer.queued_bytes)
        self._handlers: set[asyncio.Task[Any]] = set()
        self._stopping = asyncio.Event()
        self._told_of_sigv4: set[str] = set()
        app = web.Application()
        app.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        app.on_response_prepare.append(self._finish_headers)
        self._runner = TolerantRunner(app, shutdown_timeout=0.5)

    @property
    def routes(self) -> list[Route]:
        return list(self._router.routes.values())

    @property
    def in_flight(self) -> int:
        return len(self._handlers)

    def use_salt(self, credential_salt: bytes) -> None:
        self._secrecy = self._secrecy._replace(salt=credential_salt)

    async def start(self) -> str:
        """Returns the URL that it listens on."""
        url = await listen(self._runner, self._address, "--listen")
        own = URL(url)
        for route in self.routes:
            if URL(route.origin) in (own, own.with_host("localhost")):
                raise UserError(f"route {route.name} leads back to cachewatch itself ({url}); give the provider's URL")
        return url

    async def finish_requests(self) -> None:
        """Stops accepting connections, and waits for open requests for as long as they take.

        aiohttp's own shutdown stops reading from clients, which would strand uploads and WebSockets.
        """
        self._stopping.set()
        for site in self._runner.sites:
            await site.stop()
        while self._handlers:
            await asyncio.wait(self._handlers)

    async def cut_requests(self) -> None:
        for handler in self._handlers:
            handler.cancel()
        await self.finish_requests()

    async def close(self) -> None:
        await self.cut_requests()
        await self._runner.cleanup()
        await self._upstreams.close()

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        # A request line may carry a whole URL; its host is ignored.
        raw_path = request.raw_path if request.raw_path.startswith("/") else request.rel_url.raw_path_qs
        target = self._router.resolve(raw_path, request.headers.get(APP_HEADER))
        if target is None:
            self._observer.request_ended(NO_ROUTE, "unknown_route")
            return refusals.unknown_route(self._router.routes)
        if request.headers.get("authorization", "").startswith("AWS4-"):
            self._tell_of_sigv4(target.route)
        call = RelayedCall(request, target, self._observer, self._allowance, self._secrecy)
        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        try:
            if request.headers.get("upgrade", "").lower() == "websocket":
                return await relay_websocket(call, self._upstreams, self._stopping)
            return await relay_http(call, self._upstreams.link_of(request))
        finally:
            self._handlers.discard(handler)
            self._observer.request_ended(target.route.name, call.ending)

    async def _finish_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        if reply := request.get(UPSTREAM_REPLY):
            for name in _ADDED_BY_AIOHTTP:
                if name not in reply.headers:
                    response.headers.popall(name, None)
        if self._stopping.is_set():
            # Otherwise a busy client could keep a stopping relay alive over one connection.
            response.force_close()
            response.headers.setdefault("Connection", "close")

    def _tell_of_sigv4(self, route: Route) -> None:
        if route.name not in self._told_of_sigv4:
            self._told_of_sigv4.add(route.name)
            log.warning(
                "sigv4_request",
                route=route.name,
                problem="a SigV4 signature covers the host name, so AWS rejects it after any reverse proxy",
                fix="use a Bedrock API key (AWS_BEARER_TOKEN_BEDROCK)",
            )
