"""Connections to upstreams, with each of aiohttp's conveniences that would change traffic switched off."""

import ssl

import aiohttp

from cachewatch.config import Relay
from cachewatch.errors import UserError
from cachewatch.relay.headers import MAX_HEADER_BYTES, MAX_HEADERS

IDLE_CONNECTION_S = 4
"""Under the 5 s after which common servers drop an idle connection, so that no request meets a closing socket."""


class Upstreams:
    def __init__(self, settings: Relay) -> None:
        self._timeout = aiohttp.ClientTimeout(
            total=None, connect=settings.connect_timeout_s, sock_read=settings.read_timeout_s
        )
        self._connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_CONNECTION_S, ssl=_tls(settings))
        self.session = self.new_session()

    def new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        session = aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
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
        return session

    async def close(self) -> None:
        await self.session.close()
        await self._connector.close()


def _tls(settings: Relay) -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Python 3.13 turned this on, and it rejects the root certificates of many TLS-inspecting gateways.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.set_alpn_protocols(["http/1.1"])
    if settings.ca_bundle:
        try:
            context.load_verify_locations(settings.ca_bundle)
        except OSError:
            raise UserError(f"relay.ca_bundle: {settings.ca_bundle} is not a readable PEM certificate file") from None
    return context
