"""Relays one HTTP request and its reply, each chunk as it arrives."""

from collections.abc import AsyncIterator

import aiohttp
from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from cachewatch.exchange import Outcome
from cachewatch.relay import refusals
from cachewatch.relay.call import Ending, RelayedCall
from cachewatch.relay.capture import BodyCopy, Tap
from cachewatch.relay.headers import HOP_BY_HOP, NOT_FOR_UPSTREAM, end_to_end
from cachewatch.relay.upstreams import Link

UPSTREAM_REPLY = web.RequestKey("upstream_reply", aiohttp.ClientResponse)
UPSTREAM_ERRORS = (aiohttp.ClientError, HttpProcessingError, OSError)
_OUTCOMES: dict[Ending, Outcome] = {"complete": "complete", "client_abort": "client_abort"}


async def relay_http(call: RelayedCall, link: Link) -> web.StreamResponse:
    request, target = call.request, call.target
    tap = call.new_tap(request.method)
    try:
        try:
            reply = await link.session.request(
                request.method,
                URL(target.url, encoded=True),
                headers=end_to_end(request.headers, NOT_FOR_UPSTREAM),
                data=_copied(request.content, tap.request) if request.body_exists else None,
                allow_redirects=False,
                proxy=target.route.proxy,
            )
        except UPSTREAM_ERRORS as error:
            if isinstance(request.content.exception(), web.RequestPayloadError | HttpProcessingError):
                return refusals.bad_request("the request's body is not valid HTTP")
            call.upstream_failed(error)
            refusal = refusals.upstream_failed(target.route, error)
            tap.status = refusal.status
            if link.connector.is_reusing and refusals.is_drop(error):
                # Without a relay, the client would have met this close itself, and it knows what to do then.
                call.hang_up()
            return refusal
        tap.status, tap.response_headers = reply.status, reply.headers
        return await pass_reply(call, reply, tap)
    finally:
        link.connector.end_request()
        call.observer.captured(tap.finish(_OUTCOMES.get(call.ending, "upstream_abort")))


async def pass_reply(call: RelayedCall, reply: aiohttp.ClientResponse, tap: Tap | None = None) -> web.StreamResponse:
    call.request[UPSTREAM_REPLY] = reply
    try:
        headers = end_to_end(reply.headers, HOP_BY_HOP)
        response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
        await response.prepare(call.request)
        while True:
            try:
                chunk = await reply.content.readany()
            except UPSTREAM_ERRORS as error:
                call.upstream_failed(error)
                call.hang_up()
                return response
            if tap and chunk:
                tap.add_response(chunk)
            if reply.content.at_eof():
                call.ending = "complete"
                await response.write_eof(chunk)
                return response
            await response.write(chunk)
    except ConnectionError:
        return response  # The client has left.
    finally:
        # A reply that was read to its end has gone back to the pool. For any other, this stops the generation.
        reply.close()


async def _copied(body: aiohttp.StreamReader, copy: BodyCopy) -> AsyncIterator[bytes]:
    while chunk := await body.readany():
        copy.add(chunk)
        yield chunk
