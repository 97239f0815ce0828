"""The relay makes no error that a direct connection would not have."""

import asyncio
import socket
import ssl
import struct

import psutil
import pytest
import trustme
import uvloop

from cachewatch.config import Config
from cachewatch.relay import connections
from cachewatch.relay.capture import BodyCopy
from tests.relay.conftest import WatchedRelay
from tests.support.sockets import connect, fetch, reply, request, until

REFUSAL = reply(b"too large", status="413 Too Large")


def accept_head(listener, context):
    connection, _ = listener.accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection = context.wrap_socket(connection, server_side=True) if context else connection
    connection.recv(4096)
    return connection


async def refused_between_two_writes(relay, listener, context, head_bytes, monkeypatch):
    """The refusal and the reset arrive after the relay has last looked, and just before it writes again."""
    async with connect(await relay.start()) as client:
        await client.send(request(body=bytes(10**6))[:1000])
        provider = await asyncio.to_thread(accept_head, listener, context)
        if head_bytes:
            provider.sendall(REFUSAL[:head_bytes])
        await asyncio.sleep(0.05)

        def refuse(*_):
            monkeypatch.undo()
            provider.sendall(REFUSAL[head_bytes:])
            provider.close()

        monkeypatch.setattr(BodyCopy, "add", refuse)
        await client.send(bytes(100_000))
        answer = await client.message()
    await relay.close()
    return answer


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("head_bytes", [0, REFUSAL.index(b"too large")])
def test_a_refusal_survives_a_failed_write(new_loop, scheme, head_bytes, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def run(listener):
        upstream = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        config = Config(listen="127.0.0.1:0", upstream=upstream, relay={"ca_bundle": tmp_path / "ca.pem"})
        tls = context if scheme == "https" else None
        return await refused_between_two_writes(WatchedRelay(config).relay, listener, tls, head_bytes, monkeypatch)

    with socket.create_server(("127.0.0.1", 0)) as listener, asyncio.Runner(loop_factory=new_loop) as runner:
        answer = runner.run(run(listener))
    assert (answer.status, answer.body) == (413, b"too large")


async def test_an_upstream_connection_serves_one_client_connection_and_ends_with_it(relay, upstream):
    upstream.answer, descriptors = reply(), psutil.Process().num_fds()
    for _ in range(2):
        async with connect(relay.url) as client:
            for _ in range(3):
                await client.send(request())
                await client.message()
    assert (len(upstream.requests), len(upstream.peers)) == (6, 2)
    await until(lambda: all(peer.reader.at_eof() for peer in upstream.peers))
    await until(lambda: psutil.Process().num_fds() <= descriptors + len(upstream.peers))


async def test_a_kept_connection_that_closes_as_it_is_used_closes_for_the_client_too(relay, upstream):
    async with connect(relay.url) as client:
        await client.send(request())
        provider = await upstream.accept()
        await provider.message()
        await provider.send(reply())
        await client.message()
        await client.send(request())
        await provider.message()
        provider.writer.close()
        assert await client.rest() == b""
    assert len(upstream.peers) == 1


@pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="the option has another name here")
async def test_an_upstream_connection_has_tcp_keepalive(relay, upstream, monkeypatch):
    sockets, make = [], connections._kept_alive
    monkeypatch.setattr(connections, "_kept_alive", lambda address: sockets.append(make(address)) or sockets[-1])
    async with connect(relay.url) as client:
        await client.send(request())
        await (await upstream.accept()).message()
        [used] = sockets
        assert used.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert used.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 60


@pytest.mark.parametrize("name", ["Content-Type", "User-Agent", "ETag"])
async def test_a_header_that_should_come_once_is_relayed_twice(relay, upstream, name):
    upstream.answer = reply()
    assert (await fetch(relay.url, headers=[(name, "a"), ("x-between", "1"), (name, "b")])).status == 200
    assert [value for key, value in upstream.requests[0].headers if key.lower() == name.lower()] == ["a", "b"]


@pytest.mark.parametrize("header", [("Content-Length", "9"), ("Host", "other"), ("Transfer-Encoding", "chunked")])
async def test_a_request_with_two_lengths_or_hosts_is_refused(relay, upstream, header):
    assert (await fetch(relay.url, headers=[("ETag", "a"), ("ETag", "b"), header])).status == 400
    assert upstream.peers == []


async def test_a_broken_chunk_is_the_clients_fault(relay, upstream):
    async with connect(relay.url) as client:
        await client.send(b"POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n")
        await (await upstream.accept()).head()
        await client.send(b"zz\r\n")
        assert (await client.message()).status == 400
