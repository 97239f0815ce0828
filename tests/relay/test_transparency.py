"""Bytes in are bytes out."""

import pytest

from tests.support.codings import COMPRESS
from tests.support.sockets import STREAM_END, chunk, connect, fetch, reply, request


async def test_both_messages_cross_unchanged_and_with_nothing_added(relay, upstream):
    body = b'{ "z":1,\n"a" : "\\u00e9\xff", "stream":true}'
    sent = [("anthropic-beta", "a"), ("X-Api-Key", "k"), ("anthropic-beta", "b"), ("X-Title", "café")]
    answered = [("Set-Cookie", "a=1"), ("x-codex-turn-state", "s"), ("Set-Cookie", "b=2")]
    upstream.answer = reply(b"\x00\xff", answered, "200 Fine")
    response = await fetch(relay.url, "/v1/messages?beta=true", body, sent)
    [seen] = upstream.requests
    assert (seen.line, seen.body) == ("POST /v1/messages?beta=true HTTP/1.1", body)
    assert seen.headers == [("Host", f"127.0.0.1:{upstream.port}"), *sent, ("Content-Length", str(len(body)))]
    assert (response.line, response.body) == ("HTTP/1.1 200 Fine", b"\x00\xff")
    assert response.headers == [*answered, ("Content-Length", "2")]


async def test_a_repeated_header_survives_different_spellings(relay, upstream):
    upstream.answer = reply()
    await fetch(relay.url, headers=[("X-Flag", "a"), ("x-flag", "b")])
    assert [value for name, value in upstream.requests[0].headers if name.lower() == "x-flag"] == ["a", "b"]


async def test_headers_of_one_connection_stay_behind(relay, upstream):
    own = [("Connection", "X-Hop"), ("X-Hop", "1"), ("Keep-Alive", "timeout=5"), ("Proxy-Authorization", "p")]
    upstream.answer = reply(headers=own)
    response = await fetch(relay.url, headers=own)
    assert [name for name, _ in upstream.requests[0].headers] == ["Host", "Content-Length"]
    assert [name for name, _ in response.headers] == ["Content-Length"]


@pytest.mark.parametrize("status", ["429 Too Many Requests", "529 Overloaded", "307 Temporary Redirect"])
async def test_errors_and_redirects_are_passed_on_and_not_acted_on(relay, upstream, status):
    headers = [("retry-after-ms", "0"), ("Location", f"{upstream.url}/elsewhere")]
    upstream.answer = reply(b"the provider's words", headers, status)
    response = await fetch(relay.url)
    assert (response.line, response.headers[:2]) == (f"HTTP/1.1 {status}", headers)
    assert (response.body, len(upstream.requests)) == (b"the provider's words", 1)


async def test_a_length_beside_chunked_framing_never_shortens_a_reply(relay, upstream):
    head = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n"
    upstream.answer = head + chunk(b"whole") + STREAM_END
    response = await fetch(relay.url)
    assert response.status == 502 or response.body == b"whole"


@pytest.mark.parametrize("method", ["GET", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"])
async def test_any_method(relay, upstream, method):
    upstream.answer = reply()
    assert (await fetch(relay.url, "/anything", b"body", method=method)).body == b"ok"
    assert (upstream.requests[0].line, upstream.requests[0].body) == (f"{method} /anything HTTP/1.1", b"body")


async def test_replies_without_a_body_keep_the_connection_in_step(relay, upstream):
    answers = iter([b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", b"HTTP/1.1 204 No Content\r\n\r\n", reply()])
    upstream.answer = lambda _: next(answers)
    async with connect(relay.url) as client:
        await client.send(b"HEAD / HTTP/1.1\r\nHost: r\r\n\r\n" + request() + request())
        assert (await client.head()).header("content-length") == "9"
        assert (await client.head()).status == 204
        assert (await client.message()).body == b"ok"
    assert len(upstream.peers) == 1


@pytest.mark.parametrize(
    "target",
    [
        "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Aprofile%2Fx/invoke",
        "/v1beta/models/m:streamGenerateContent?alt=sse&a=%2f+%20&&b",
        "//a/../b/./%0A%zz",
    ],
)
async def test_the_url_keeps_its_spelling(relay, upstream, target):
    upstream.answer = reply()
    await fetch(relay.url, target)
    assert upstream.requests[0].target == target


@pytest.mark.parametrize("coding", [*COMPRESS, "unheard-of"])
async def test_compressed_bodies_stay_compressed(relay, upstream, coding):
    compress = COMPRESS.get(coding, bytes)
    question, answer, headers = compress(b"question"), compress(b"answer"), [("Content-Encoding", coding)]
    upstream.answer = reply(answer, headers)
    response = await fetch(relay.url, "/", question, headers)
    exchange = await relay.exchange()
    assert upstream.requests[0].body == exchange.request_body == question
    assert response.body == exchange.response_body == answer
    assert response.header("content-encoding") == upstream.requests[0].header("content-encoding") == coding


async def test_no_cookie_passes_from_one_client_to_the_next(start_relay, upstream):
    # By name, because a cookie jar ignores hosts that are addresses.
    relay = await start_relay(f"http://localhost:{upstream.port}")
    upstream.answer = reply(headers=[("Set-Cookie", "tenant=1")])
    await fetch(relay.url)
    await fetch(relay.url)
    assert upstream.requests[1].header("cookie") is None


async def test_long_headers_and_urls(relay, upstream):
    long = "x" * 100_000
    upstream.answer = reply(headers=[("X-Long", long)])
    assert (await fetch(relay.url, f"/{long}", headers=[("Cookie", long)])).header("x-long") == long
    assert (upstream.requests[0].target, upstream.requests[0].header("cookie")) == (f"/{long}", long)


async def test_a_chunked_upload_is_passed_on_as_it_arrives(relay, upstream):
    async with connect(relay.url) as client:
        await client.send(b"POST / HTTP/1.1\r\nHost: r\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
        assert (await client.head()).status == 100
        await client.send(chunk(b"first"))
        provider = await upstream.accept()
        head = await provider.head()
        assert await provider.chunk() == b"first"
        await client.send(chunk(b"second") + STREAM_END)
        assert await provider.body(head) == b"second"
        await provider.send(reply())
        assert (await client.message()).body == b"ok"
    assert (await relay.exchange()).request_body == b"firstsecond"


async def test_a_body_of_128_mb_is_forwarded_and_its_copy_given_up(relay, upstream):
    megabyte = bytes(range(256)) * 4096
    async with connect(relay.url) as client:
        await client.send(b"POST / HTTP/1.1\r\nHost: r\r\nContent-Length: %d\r\n\r\n" % (128 * 2**20))
        provider = None
        for _ in range(128):
            client.writer.write(megabyte)
            if provider is None:
                provider = await upstream.accept()
                await provider.head()
            assert await provider.reader.readexactly(2**20) == megabyte
        await provider.send(reply())
        assert (await client.message()).body == b"ok"
    assert (await relay.exchange()).request_body == b""
    assert relay.captures[0].loss.result == "skipped"
