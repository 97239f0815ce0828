"""TLS and forward proxies."""

import asyncio
import ssl

import pytest
import trustme

from cachewatch.errors import UserError
from tests.support.sockets import Upstream, fetch, reply


@pytest.fixture
async def secure(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    async with Upstream(reply(b"secure"), context) as server:
        server.ca_bundle = tmp_path / "ca.pem"
        authority.cert_pem.write_to_path(server.ca_bundle)
        yield server


async def test_an_unknown_authority_is_refused(start_relay, secure):
    response = await fetch((await start_relay(secure.url)).url)
    assert (response.status, secure.requests) == (502, [])
    assert b"relay.ca_bundle" in response.body


async def test_a_custom_authority_is_trusted_for_the_names_it_signed(start_relay, secure):
    settings = {"ca_bundle": secure.ca_bundle}
    assert (await fetch((await start_relay(secure.url, relay=settings)).url)).body == b"secure"
    assert (await fetch((await start_relay(f"https://localhost:{secure.port}", relay=settings)).url)).status == 502


async def test_ssl_cert_file_is_honoured(start_relay, secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.ca_bundle))
    assert (await fetch((await start_relay(secure.url)).url)).body == b"secure"


async def test_a_bundle_without_certificates_is_a_clear_error(start_relay, secure):
    secure.ca_bundle.write_text("nothing")
    with pytest.raises(UserError, match=r"relay\.ca_bundle"):
        await start_relay(secure.url, relay={"ca_bundle": secure.ca_bundle})


async def pipe(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)


async def test_https_proxy_gets_a_tunnel_and_its_own_login(start_relay, secure, upstream, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:pw@127.0.0.1:{upstream.port}")
    relay = await start_relay(secure.url, relay={"ca_bundle": secure.ca_bundle})
    fetching = asyncio.create_task(fetch(relay.url, headers=[("X-Api-Key", "k")]))
    proxy = await upstream.accept()
    tunnel = await proxy.head()
    reader, writer = await asyncio.open_connection("127.0.0.1", secure.port)
    await proxy.send(b"HTTP/1.1 200 OK\r\n\r\n")
    pipes = [asyncio.create_task(pipe(*ends)) for ends in ((proxy.reader, writer), (reader, proxy.writer))]
    assert (await fetching).body == b"secure"
    assert tunnel.line == f"CONNECT 127.0.0.1:{secure.port} HTTP/1.1"
    assert (tunnel.header("proxy-authorization"), tunnel.header("x-api-key")) == ("Basic bWU6cHc=", None)
    assert secure.requests[0].header("proxy-authorization") is None
    for task in pipes:
        task.cancel()
    writer.close()


@pytest.mark.parametrize(("no_proxy", "answer"), [("", b"proxied"), ("example.test,127.0.0.1", b"direct")])
async def test_http_proxy_and_no_proxy(start_relay, upstream, monkeypatch, no_proxy, answer):
    upstream.answer = reply(b"direct")
    async with Upstream(reply(b"proxied")) as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert (await fetch((await start_relay(upstream.url)).url)).body == answer


async def test_a_socks_proxy_is_a_clear_error_without_its_password(start_relay, upstream, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://me:CANARY@127.0.0.1:{upstream.port}")
    with pytest.raises(UserError, match="ALL_PROXY") as caught:
        await start_relay(upstream.url)
    assert "CANARY" not in str(caught.value)


async def test_netrc_logins_are_not_applied(start_relay, upstream, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password pw\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    upstream.answer = reply()
    await fetch((await start_relay(upstream.url)).url)
    assert upstream.requests[0].header("authorization") is None
