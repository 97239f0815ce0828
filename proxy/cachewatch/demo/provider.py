"""A simulated Anthropic Messages endpoint. The cache is modelled; every reply is the same sentence."""

import asyncio
import json
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Self

from aiohttp import web

from cachewatch.demo.prompt_cache import Charge, Json, PromptCache, count_tokens, prefixes_of
from cachewatch.errors import UserError
from cachewatch.relay.listener import listen

REPLY = "This reply comes from the simulated provider of the cachewatch demo."
MAX_REQUEST_BYTES = 32 * 2**20
BASE_LATENCY_S = 0.3
LATENCY_PER_UNREAD_TOKEN_S = 0.00006


class SimulatedProvider:
    """`async with SimulatedProvider() as provider:` serves POST /v1/messages at `provider.url`.

    `slowness` scales the wait for the first byte: 1 is like a hosted model, 0 is no wait.
    `clock` is the cache's time, so that a test can let entries expire.
    """

    url: str

    def __init__(
        self, address: str = "127.0.0.1:0", *, slowness: float = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._address, self._slowness, self._clock = address, slowness, clock
        self._cache = PromptCache()
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        app.router.add_post("/v1/messages", self._answer)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)

    async def __aenter__(self) -> Self:
        try:
            self.url = await listen(self._runner, self._address, "--provider-listen")
        except UserError:
            await self._runner.cleanup()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        started = self._clock()
        try:
            body = json.loads(await request.read())
            prefixes = prefixes_of(body)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            problem = {"type": "invalid_request_error", "message": f"not a valid Messages request: {error}"}
            return web.json_response({"type": "error", "error": problem}, status=400)
        bill = self._cache.bill(prefixes, started)
        unread_tokens = prefixes[-1].tokens - bill.read
        await asyncio.sleep(self._slowness * (BASE_LATENCY_S + unread_tokens * LATENCY_PER_UNREAD_TOKEN_S))
        self._cache.store(bill, started)
        return await respond(request, body, bill)


async def respond(request: web.Request, body: Json, bill: Charge) -> web.StreamResponse:
    message = _message(body["model"], bill)
    if not body.get("stream"):
        return web.json_response(message)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    for event in _events(message):
        await response.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
    await response.write_eof()
    return response


def _message(model: str, bill: Charge) -> Json:
    return {
        "id": f"msg_simulated_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": REPLY}],
        "stop_reason": "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": bill.uncached,
            "cache_read_input_tokens": bill.read,
            "cache_creation_input_tokens": bill.written_5m + bill.written_1h,
            "cache_creation": {
                "ephemeral_5m_input_tokens": bill.written_5m,
                "ephemeral_1h_input_tokens": bill.written_1h,
            },
            "output_tokens": count_tokens(REPLY),
        },
    }


def _events(message: Json) -> Iterator[Json]:
    usage = message["usage"]
    opening: Json = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for number, word in enumerate(REPLY.split()):
        text = f" {word}" if number else word
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn", "stop_sequence": None},
        "usage": {"output_tokens": usage["output_tokens"]},
    }
    yield {"type": "message_stop"}
