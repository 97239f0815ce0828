"""Both ends are the `websockets` library, which shares no code with the relay."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import websockets

from cachewatch.relay import websocket
from tests.support.sockets import fetch, reply, soon

UPGRADE = [
    ("Connection", "Upgrade"),
    ("Upgrade", "websocket"),
    ("Sec-WebSocket-Version", "13"),
    ("Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="),
]
CREATE = '{"type":"response.create"}'


@pytest.fixture
def link(start_relay):
    @asynccontextmanager
    async def open_link(path="/v1/responses"):
        accepted = asyncio.Queue()

        async def hold(connection):
            accepted.put_nowait(connection)
            await connection.wait_closed()

        def add_header(_connection, _request, response):
            response.headers["x-codex-turn-state"] = "state"

        options = {"max_size": None, "subprotocols": ["chat"]}
        async with websockets.serve(hold, "127.0.0.1", 0, process_response=add_header, **options) as server:
            relay = await start_relay(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            headers = {"Authorization": "Bearer CANARY", "thread-id": "t"}
            url = relay.url.replace("http", "ws") + path
            async with websockets.connect(url, additional_headers=headers, proxy=None, **options) as client:
                yield SimpleNamespace(relay=relay, client=client, provider=await accepted.get())

    return open_link


async def cross(sender, receiver, message):
    await sender.send(message)
    assert await soon(receiver.recv()) == message


async def test_handshake_messages_and_pings_cross(link):
    async with link("/v1/realtime?model=a%3Ab") as ends:
        assert ends.provider.request.path == "/v1/realtime?model=a%3Ab"
        assert ends.provider.request.headers["Authorization"] == "Bearer CANARY"
        assert (ends.client.response.headers["x-codex-turn-state"], ends.client.subprotocol) == ("state", "chat")
        for sender, receiver in ((ends.client, ends.provider), (ends.provider, ends.client)):
            for message in (CREATE, "é", b"\xff\x00", "x" * 17 * 2**20):
                await cross(sender, receiver, message)
            await soon(await sender.ping())
    assert (await ends.relay.ending(), ends.relay.captures) == ("complete", [])


@pytest.mark.parametrize(("closer", "other"), [("client", "provider"), ("provider", "client")])
async def test_close_code_and_reason_cross(link, closer, other):
    async with link() as ends:
        await getattr(ends, closer).close(4001, "why")
        await soon(getattr(ends, other).wait_closed())
        assert [(end.close_code, end.close_reason) for end in (ends.client, ends.provider)] == [(4001, "why")] * 2


@pytest.mark.parametrize(
    ("lost", "other", "outcome"), [("client", "provider", "client_abort"), ("provider", "client", "upstream_abort")]
)
async def test_a_lost_connection_does_not_look_like_a_clean_close(link, lost, other, outcome):
    async with link() as ends:
        await cross(ends.client, ends.provider, CREATE)
        getattr(ends, lost).transport.abort()
        await soon(getattr(ends, other).wait_closed())
        assert getattr(ends, other).close_code == 1006
        assert (await ends.relay.exchange()).outcome == await ends.relay.ending() == outcome


async def test_a_message_past_the_limit_closes_with_1009(link, monkeypatch):
    monkeypatch.setattr(websocket, "MAX_MESSAGE_BYTES", 1000)
    async with link() as ends:
        await ends.provider.send("x" * 100_000)
        await soon(ends.client.wait_closed())
        assert ends.client.close_code == 1009


async def test_each_response_becomes_one_exchange_by_lane_and_in_order(link):
    creates = [
        '{"type":"response.create","stream_id":"a","input":"\\ud800"}',
        '{"type":"response.create","input":"2"}',
        '{"type":"response.create","stream_id":"a","input":"3"}',
    ]
    events = [
        '{"type":"response.created","stream_id":"a"}',
        '{"type":\n"response.completed"}',
        '{"type":"response.incomplete","stream_id":"a"}',
        '{"type":"rate_limits","stream_id":"nobody"}',
        '{"type":"error","stream_id":"a","status":429}',
    ]
    async with link() as ends:
        for message in (*creates, '{"type":"response.steer"}'):
            await cross(ends.client, ends.provider, message)
        for event in events:
            await cross(ends.provider, ends.client, event)
    await ends.relay.ending()
    exchanges = [await ends.relay.exchange(index) for index in range(len(ends.relay.captures))]
    assert [(each.request_body.decode(), each.status, each.response_body.decode()) for each in exchanges] == [
        (creates[1], 200, 'data: {"type":\ndata: "response.completed"}\n\n'),
        (creates[0], 200, f"data: {events[0]}\n\ndata: {events[2]}\n\n"),
        (creates[2], 429, f"data: {events[4]}\n\n"),
    ]
    assert (exchanges[0].method, exchanges[0].request_headers["thread-id"]) == ("POST", "t")
    assert "CANARY" not in repr(exchanges)


async def test_endless_unanswered_requests_are_relayed_and_skipped(link):
    async with link() as ends:
        for _ in range(300):
            await cross(ends.client, ends.provider, CREATE)
        assert [capture.loss.result for capture in ends.relay.captures] == ["skipped"] * 300


async def test_stopping_waits_for_the_open_response_and_then_says_going_away(link):
    async with link() as ends:
        await cross(ends.client, ends.provider, CREATE)
        finishing = asyncio.create_task(ends.relay.relay.finish_requests())
        await asyncio.sleep(0.1)
        await cross(ends.provider, ends.client, '{"type":"response.completed"}')
        await soon(finishing)
        await soon(ends.client.wait_closed())
        assert (ends.client.close_code, ends.provider.close_code) == (1001, 1001)


@pytest.mark.parametrize("status", ["426 Upgrade Required", "401 Unauthorized", "302 Found"])
async def test_a_declined_upgrade_is_passed_on_whole(relay, upstream, status):
    upstream.answer = reply(b"the reason", [("Location", f"{upstream.url}/other")], status)
    response = await fetch(relay.url, "/v1/responses", b"", UPGRADE, "GET")
    assert (response.line, response.body, len(upstream.requests)) == (f"HTTP/1.1 {status}", b"the reason", 1)


async def test_a_bad_handshake_and_an_unreachable_upstream(start_relay, refusing_url):
    relay = await start_relay(refusing_url)
    assert (await fetch(relay.url, "/", b"", UPGRADE[:2], "GET")).status == 400
    assert refusing_url in json.loads((await fetch(relay.url, "/", b"", UPGRADE, "GET")).body)["message"]
