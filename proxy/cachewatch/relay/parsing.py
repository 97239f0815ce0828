"""Lets a client repeat a header such as Content-Type, which aiohttp refuses and providers accept.

aiohttp has no public switch for that, so this replaces a connection's parser with its pure-Python one.
"""

import asyncio
from typing import Any

from aiohttp import web
from aiohttp.helpers import DEFAULT_CHUNK_SIZE
from aiohttp.http_exceptions import BadHttpMessage
from aiohttp.http_parser import HeadersParser, HttpRequestParserPy
from aiohttp.typedefs import RawHeaders
from aiohttp.web_protocol import MAX_MSG_QUEUE_SIZE
from multidict import CIMultiDict, CIMultiDictProxy

from cachewatch.relay.headers import MAX_HEADER_BYTES, MAX_HEADERS

_NEVER_REPEATED = ("content-length", "transfer-encoding", "host")
"""With two of these, the relay and the upstream could disagree on where a request ends or belongs."""


class _RepeatableHeaders(HeadersParser):
    def parse_headers(self, lines: list[bytes]) -> tuple[CIMultiDictProxy[str], RawHeaders]:
        try:
            return super().parse_headers(lines)
        except BadHttpMessage:
            return self._one_by_one(lines)

    def _one_by_one(self, lines: list[bytes]) -> tuple[CIMultiDictProxy[str], RawHeaders]:
        """Each line is checked as strictly as before."""
        headers: CIMultiDict[str] = CIMultiDict()
        raw_headers: RawHeaders = ()
        for line in filter(None, lines):
            header, raw_header = super().parse_headers([line, b""])
            headers.extend(header)
            raw_headers += raw_header
        for name in _NEVER_REPEATED:
            if len(headers.getall(name, ())) > 1:
                raise BadHttpMessage(f"Duplicate '{name}' header found.")
        return CIMultiDictProxy(headers), raw_headers


class _Server(web.Server):
    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        parser = HttpRequestParserPy(
            handler,
            asyncio.get_running_loop(),
            DEFAULT_CHUNK_SIZE,
            max_line_size=MAX_HEADER_BYTES,
            max_field_size=MAX_HEADER_BYTES,
            max_headers=MAX_HEADERS,
            payload_exception=web.RequestPayloadError,
            auto_decompress=False,
            max_msg_queue_size=MAX_MSG_QUEUE_SIZE,
        )
        parser._headers_parser = _RepeatableHeaders(MAX_HEADER_BYTES, MAX_HEADERS, MAX_HEADER_BYTES)
        handler._parser = parser
        super().connection_made(handler, transport)


class TolerantRunner(web.AppRunner):
    async def _make_server(self) -> web.Server:
        usual = await super()._make_server()
        options: dict[str, Any] = {"request_factory": usual.request_factory, "access_log": None}
        return _Server(usual.request_handler, handler_cancellation=True, **options)
