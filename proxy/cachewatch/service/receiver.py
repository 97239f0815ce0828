"""The ingest listener: OTLP/HTTP and LiteLLM's callback. It moves bytes, and decodes nothing."""

import asyncio
import hmac
import logging
from collections.abc import Callable
from http import HTTPStatus

import structlog
from aiohttp import hdrs, web
from aiohttp.http import HttpProcessingError
from aiohttp.log import server_logger
from prometheus_client import CollectorRegistry, Counter

from cachewatch.config import Config, is_loopback
from cachewatch.errors import UserError
from cachewatch.lru import Lru
from cachewatch.relay.listener import listen
from cachewatch.service.ingest import Ingest
from cachewatch.telemetry import answers
from cachewatch.telemetry.bodies import JSON, LITELLM, OTLP, PROTOBUF, Post, too_large
from cachewatch.text import name

PATHS = (*OTLP, LITELLM)
READ_TIMEOUT_S = 60
"""A body that stalls must not keep its room for ever."""
FINISH_TIMEOUT_S = 5
"""At shutdown. A post that is cut has no answer, so its exporter sends it again."""
RETRY_AFTER_S = 2
"""Exporters give up on a batch after ten seconds by default."""
READ_BYTES_PER_S = 100 * 2**20
"""Of all posts together. It is more than the decoder takes, and leaves most of the event loop to the relay."""
SHORTEST_PAUSE_S = 0.001
LOG_INTERVAL_S = 60
"""For each kind of problem. An exporter that is set up wrongly repeats its mistake every few seconds."""
REMEMBERED_PROBLEMS = 100
NOT_HTTP = "this is not plain HTTP/1.1; set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf, and use an http:// endpoint"

log = structlog.get_logger()


class _Refusal(Exception):
    def __init__(self, status: HTTPStatus, problem: str) -> None:
        self.status, self.problem = status, problem


class _ServerLog(logging.Logger):
    """No handler sees what aiohttp cannot parse, such as gRPC, the default of many exporters. Only its log does."""

    def __init__(self, on_unparsed: Callable[[], None]) -> None:
        super().__init__(server_logger.name, logging.DEBUG)
        self._on_unparsed = on_unparsed

    def handle(self, record: logging.LogRecord) -> None:
        if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError):
            self._on_unparsed()
        elif server_logger.isEnabledFor(record.levelno):
            server_logger.handle(record)


class Receiver:
    def __init__(self, address: str, config: Config, ingest: Ingest, registry: CollectorRegistry) -> None:
        self._address, self._ingest = address, ingest
        self._token = _bytes(config.ingest_token.get_secret_value()) if config.ingest_token else b""
        if not self._token and not is_loopback(address):
            raise UserError(
                f"--ingest-listen {address} is not on loopback, so it needs a token: set CACHEWATCH_INGEST_TOKEN, "
                "and have exporters send it as `Authorization: Bearer TOKEN`"
            )
        self._body_bytes = config.ingest.body_bytes
        self._free_bytes = int(max(config.ingest.memory_bytes, config.ingest.body_bytes))
        self._read_until = 0.0
        self._logged: Lru[str, int] = Lru(REMEMBERED_PROBLEMS)
        self._posts = Counter(
            "cachewatch_ingest_posts_total", "Posts of telemetry.", ["path", "status"], registry=registry
        )
        app = web.Application()
        app.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        self._runner = web.AppRunner(
            app,
            logger=_ServerLog(self._note_unparsed),
            access_log=None,
            auto_decompress=False,
            shutdown_timeout=FINISH_TIMEOUT_S,
        )

    async def start(self) -> str:
        return await listen(self._runner, self._address, "--ingest-listen")

    async def close(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.Request) -> web.Response:
        path = request.path.rstrip("/")
        content_type = PROTOBUF if request.content_type == PROTOBUF and path != LITELLM else JSON
        coding = name(request.headers.get(hdrs.CONTENT_ENCODING))
        post = Post(path if path in PATHS else "other", content_type, coding)
        try:
            self._check_sender(request)
            self._check_form(request, post)
            status, body = HTTPStatus.OK, await self._accept(request, post)
        except _Refusal as refusal:
            self._warn("telemetry_refused", post, refusal.problem, status=refusal.status.value)
            status, body = refusal.status, answers.failure(post, refusal.status, refusal.problem)
        self._posts.labels(post.path, status.value).inc()
        return web.Response(status=status, body=body, content_type=content_type, headers=_headers_for(status))

    def _note_unparsed(self) -> None:
        post, status = Post("other", JSON), HTTPStatus.BAD_REQUEST.value
        self._warn("telemetry_refused", post, NOT_HTTP, status=status)
        self._posts.labels(post.path, status).inc()

    def _check_sender(self, request: web.Request) -> None:
        if self._token:
            scheme, _, offered = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(_bytes(offered.strip()), self._token):
                raise _Refusal(HTTPStatus.UNAUTHORIZED, "send ingest_token as `Authorization: Bearer TOKEN`")
        elif hdrs.ORIGIN in request.headers:
            # Any page that the user opens can reach loopback.
            raise _Refusal(HTTPStatus.FORBIDDEN, "a web page may post only with a token; set ingest_token")

    def _check_form(self, request: web.Request, post: Post) -> None:
        if post.path not in PATHS:
            raise _Refusal(HTTPStatus.NOT_FOUND, f"the paths are {', '.join(PATHS)}")
        if request.method != hdrs.METH_POST:
            raise _Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "only POST is taken")
        if post.path != LITELLM and request.content_type not in (PROTOBUF, JSON):
            raise _Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"the Content-Type must be {PROTOBUF} or {JSON}")
        if (request.content_length or 0) > self._body_bytes:
            raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large(self._body_bytes))

    async def _accept(self, request: web.Request, post: Post) -> bytes:
        chunks: list[bytes] = []
        try:
            await self._read(request, chunks)
            decoded = await self._ingest.post(post, chunks)
        finally:
            self._free_bytes += sum(map(len, chunks))
        if decoded.status != HTTPStatus.OK:
            raise _Refusal(HTTPStatus(decoded.status), decoded.problem)
        if rejected := decoded.fates.get("unreadable", 0):
            self._warn("telemetry_unreadable", post, decoded.problem, records=rejected)
        return answers.success(post, rejected, decoded.problem)

    async def _read(self, request: web.Request, chunks: list[bytes]) -> None:
        """Each chunk takes room, which the caller gives back."""
        size = 0
        try:
            async with asyncio.timeout(READ_TIMEOUT_S):
                async for chunk in request.content.iter_any():
                    size += len(chunk)
                    if size > self._body_bytes:
                        raise _Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large(self._body_bytes))
                    if len(chunk) > self._free_bytes:
                        raise _Refusal(HTTPStatus.TOO_MANY_REQUESTS, "waiting posts fill ingest.memory_bytes")
                    self._free_bytes -= len(chunk)
                    chunks.append(chunk)
                    await self._keep_pace(len(chunk))
        except TimeoutError:
            raise _Refusal(HTTPStatus.REQUEST_TIMEOUT, f"the body took more than {READ_TIMEOUT_S} s") from None
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            raise _Refusal(HTTPStatus.BAD_REQUEST, "the body was cut short") from None

    async def _keep_pace(self, read_bytes: int) -> None:
        """While a post is not read, its socket is not either."""
        now = asyncio.get_running_loop().time()
        self._read_until = max(self._read_until, now) + read_bytes / READ_BYTES_PER_S
        if self._read_until - now >= SHORTEST_PAUSE_S:
            await asyncio.sleep(self._read_until - now)

    def _warn(self, event: str, post: Post, problem: str, **fields: int) -> None:
        interval = int(asyncio.get_running_loop().time() // LOG_INTERVAL_S)
        if self._logged.get(problem) != interval:
            self._logged.discard(problem)
            self._logged.setdefault(problem, interval)
            log.warning(event, path=post.path, problem=problem, **fields)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _headers_for(status: HTTPStatus) -> dict[str, str]:
    if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
        return {hdrs.RETRY_AFTER: str(RETRY_AFTER_S)}
    if status == HTTPStatus.UNAUTHORIZED:
        return {hdrs.WWW_AUTHENTICATE: "Bearer"}
    return {hdrs.ALLOW: hdrs.METH_POST} if status == HTTPStatus.METHOD_NOT_ALLOWED else {}
