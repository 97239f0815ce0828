"""Timing, back-pressure, and what each side sees when the other goes away."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from cachewatch.relay import connections
from cachewatch.service.loop import allow_many_streams
from tests.support.codings import COMPRESS
from tests.support.sockets import (
    STREAM_END,
    STREAM_HEAD,
    chunk,
    connect,
    fetch,
    flood_until_blocked,
    open_stream,
    reply,
    request,
    soon,
    until,
)

BARE_HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
GZIPPED = COMPRESS["gzip"](b"data: 1\n\n")


@pytest.mark.parametrize(
    ("head", "pieces"),
    [
        (STREAM_HEAD, [b": ping\n\n", b"data: \xc3", b"\xa9\n\n"]),
        (BARE_HEAD + b"\r\n", [b"data: no content type", b"\n\n"]),
        (BARE_HEAD + b"Content-Type: application/json\r\n\r\n", [b"[{}", b",{}]"]),
        (BARE_HEAD + b"Content-Encoding: gzip\r\n\r\n", [GZIPPED[:5], GZIPPED[5:]]),
    ],
)
async def test_each_piece_arrives_before_the_next_is_sent(relay, upstream, head, pieces):
    async with connect(relay.url) as client:
        await client.send(request())
        provider = await upstream.accept()
        await provider.send(head)
        await client.head()
        for piece in pieces:
            await provider.send(chunk(piece))
            assert await client.chunk() == piece
        await provider.send(STREAM_END)
        assert await client.chunk() == b""
    exchange = await relay.exchange()
    assert (exchange.response_body, exchange.outcome) == (b"".join(pieces), "complete")


async def test_one_event_of_megabytes(relay, upstream):
    event = b"data: " + b"x" * 3_000_000 + b"\n\n"
    upstream.answer = STREAM_HEAD + chunk(event) + STREAM_END
    assert (await fetch(relay.url)).body == (await relay.exchange()).response_body == event


async def test_a_stream_may_pause_for_hours(relay, upstream, monkeypatch):
    async with open_stream(relay.url, upstream) as (client, provider):
        loop = asyncio.get_running_loop()
        real_time = loop.time
        monkeypatch.setattr(loop, "time", lambda: real_time() + 3 * 3600)
        await asyncio.sleep(0.05)
        await provider.send(chunk(b"still here"))
        assert await client.chunk() == b"still here"


async def test_a_client_that_leaves_before_the_reply_closes_the_upstream(relay, upstream):
    async with connect(relay.url) as client:
        await client.send(request())
        provider = await upstream.accept()
        await provider.message()
    assert await provider.rest() == b""
    exchange = await relay.exchange()
    assert (exchange.status, exchange.outcome) == (499, "client_abort")


async def test_a_client_that_leaves_during_its_upload_closes_the_upstream(relay, upstream):
    async with connect(relay.url) as client:
        await client.send(b"POST / HTTP/1.1\r\nHost: r\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"half"))
        provider = await upstream.accept()
        await provider.head()
        await provider.chunk()
    assert await provider.rest() == b""
    assert await relay.ending() == "client_abort"


async def test_a_client_that_leaves_mid_stream_closes_the_upstream_and_the_part_is_kept(relay, upstream):
    async with open_stream(relay.url, upstream) as (client, provider):
        await provider.send(chunk(b"usage so far"))
        await client.chunk()
    assert await provider.rest() == b""
    exchange = await relay.exchange()
    assert (exchange.status, exchange.outcome, exchange.response_body) == (200, "client_abort", b"usage so far")


@pytest.mark.parametrize("cut", [lambda peer: peer.writer.close(), lambda peer: peer.reset()], ids=["close", "reset"])
async def test_a_cut_stream_reaches_the_client_as_cut(relay, upstream, cut):
    async with open_stream(relay.url, upstream) as (client, provider):
        await provider.send(chunk(b"part"))
        assert await client.chunk() == b"part"
        cut(provider)
        assert await client.rest() == b""
    assert (await relay.exchange()).outcome == await relay.ending() == "upstream_abort"


async def test_a_reply_shorter_than_its_length_is_cut_too(relay, upstream):
    async with connect(relay.url) as client:
        await client.send(request())
        provider = await upstream.accept()
        await provider.message()
        await provider.send(reply(b"0123456789")[:-4])
        provider.writer.close()
        await client.head()
        assert await client.rest() == b"012345"


@pytest.mark.parametrize("method", ["POST", "GET"])
async def test_a_reset_before_the_reply_is_a_502_and_never_a_retry(relay, upstream, method):
    async with connect(relay.url) as client:
        await client.send(request(body=b"", method=method))
        provider = await upstream.accept()
        await provider.message()
        provider.reset()
        assert (await client.message()).status == 502
    assert (len(upstream.peers), await relay.ending()) == (1, "upstream_abort")


async def test_an_early_refusal_reaches_a_client_that_is_still_uploading(relay, upstream):
    async with connect(relay.url) as client:
        await client.send(request(body=bytes(1000))[:-500])
        provider = await upstream.accept()
        await provider.head()
        await provider.send(reply(b"too large", status="413 Too Large"))
        assert (await client.message()).body == b"too large"
        await provider.rest()


async def test_the_optional_read_timeout_ends_a_stall(start_relay, upstream):
    relay = await start_relay(upstream.url, relay={"read_timeout_s": 0.3})
    response = await fetch(relay.url)
    assert response.status == 504
    assert "relay.read_timeout_s" in json.loads(response.body)["error"]["message"]
    upstream.answer = STREAM_HEAD + chunk(b"then silence")
    with pytest.raises(asyncio.IncompleteReadError):
        await fetch(relay.url)


async def test_a_client_that_stops_reading_holds_back_its_upstream_only(relay, upstream):
    async with open_stream(relay.url, upstream) as (client, provider):
        sent = await flood_until_blocked(provider)
        assert sent
        upstream.answer = reply()
        assert (await fetch(relay.url)).body == b"ok"
        provider.writer.write(STREAM_END)
        received = 0
        while data := await client.chunk():
            received += len(data)
        assert received == sent


async def test_an_upstream_that_stops_reading_holds_back_the_client(relay):
    async with connect(relay.url) as client:
        await client.send(b"POST / HTTP/1.1\r\nHost: r\r\nTransfer-Encoding: chunked\r\n\r\n")
        assert await flood_until_blocked(client)


async def test_a_thousand_streams_are_open_at_once(relay, upstream):
    allow_many_streams()
    async with AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(open_stream(relay.url, upstream)) for _ in range(1000)]
        assert relay.relay.in_flight == 1000
        for number, (client, provider) in enumerate(streams):
            await provider.send(chunk(b"%d" % number) + STREAM_END)
            assert await client.chunk() == b"%d" % number


async def test_an_idle_upstream_connection_is_not_kept(start_relay, upstream, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_CONNECTION_S", 0.05)
    relay = await start_relay(upstream.url)
    upstream.answer = reply()
    async with connect(relay.url) as client:
        await client.send(request())
        await client.message()
        await until(upstream.peers[0].reader.at_eof)


async def test_stopping_lets_an_upload_and_its_reply_finish(relay, upstream):
    async with connect(relay.url) as client:
        await client.send(request(body=b"first second")[:-6])
        provider = await upstream.accept()
        finishing = asyncio.create_task(relay.relay.finish_requests())
        await asyncio.sleep(0.05)
        assert not finishing.done()
        await client.send(b"second")
        assert (await provider.message()).body == b"first second"
        await provider.send(reply())
        response = await client.message()
        assert (response.body, response.header("connection")) == (b"ok", "close")
        await soon(finishing)
