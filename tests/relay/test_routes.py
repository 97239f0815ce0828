import json

import pytest
from structlog.testing import capture_logs

from cachewatch.errors import UserError
from cachewatch.records import Audit
from tests.support.sockets import Upstream, fetch, reply


@pytest.mark.parametrize(
    ("target", "headers", "forwarded", "app"),
    [
        ("/mine/v1/x?q=1", [], "/base/v1/x?q=1", "default"),
        ("/mine?q=1", [], "/base?q=1", "default"),
        ("/app/my%20bot/mine/v1/x", [], "/base/v1/x", "my bot"),
        ("/app/bot/mine/app/x", [("X-Cachewatch-App", "job")], "/base/app/x", "job"),
        ("/app/%1B%5B2J%FF/mine/", [], "/base/", "\\x1b[2J\ufffd"),
    ],
)
async def test_the_path_names_route_and_app(start_relay, upstream, target, headers, forwarded, app):
    relay = await start_relay(upstreams={"mine": f"{upstream.url}/base/"})
    upstream.answer = reply()
    await fetch(relay.url, target, headers=headers)
    exchange = await relay.exchange()
    assert (upstream.requests[0].target, upstream.requests[0].header("x-cachewatch-app")) == (forwarded, None)
    assert (exchange.url, exchange.app) == (upstream.url + forwarded, app)
    assert relay.endings == [("mine", "complete")]


async def test_a_single_upstream_takes_every_path(relay, upstream):
    upstream.answer = reply()
    await fetch(relay.url, "/app/bot/openai/v1/responses")
    await fetch(relay.url, "/app/bot")
    assert [seen.target for seen in upstream.requests] == ["/openai/v1/responses", "/"]


async def test_a_request_cannot_choose_the_host(relay, upstream):
    upstream.answer = reply()
    async with Upstream(reply()) as other:
        host = f"127.0.0.1:{other.port}"
        for target in (f"{other.url}/x", f"//{host}/x", f"/@{host}/x", f"/app/a@{host}"):
            await fetch(relay.url, target)
        assert (len(upstream.requests), other.peers) == (4, [])


async def test_an_unknown_route_lists_the_routes(start_relay, upstream):
    relay = await start_relay(upstreams={"mine": upstream.url})
    response = await fetch(relay.url, "/v1/messages?key=CANARY")
    assert response.status == 404
    assert "/anthropic, /openai, /gemini, /openrouter, /mine" in json.loads(response.body)["error"]["message"]
    assert b"CANARY" not in response.body
    assert (relay.endings, relay.captures) == ([("none", "unknown_route")], [])


async def test_an_unreachable_upstream_is_named_and_the_key_is_not(start_relay, refusing_url):
    relay = await start_relay(refusing_url)
    with capture_logs() as log:
        response = await fetch(relay.url, "/v1?key=CANARY")
    assert (response.status, await relay.ending(), (await relay.exchange()).status) == (502, "unreachable", 502)
    assert refusing_url in json.loads(response.body)["error"]["message"]
    assert [event["upstream"] for event in log] == [refusing_url]
    assert "CANARY" not in f"{response}{log}"


async def test_a_reply_that_is_not_http_is_a_502(relay, upstream):
    upstream.answer = b"CANARY nonsense\r\n\r\n"
    response = await fetch(relay.url)
    assert response.status == 502
    assert b"not valid HTTP" in response.body
    assert b"CANARY" not in response.body


async def test_sigv4_is_forwarded_with_one_notice(relay, upstream):
    upstream.answer = reply()
    signature = "AWS4-HMAC-SHA256 Credential=CANARY/1, Signature=2"
    with capture_logs() as log:
        await fetch(relay.url, headers=[("Authorization", "Bearer key")])
        assert log == []
        for _ in range(2):
            await fetch(relay.url, headers=[("Authorization", signature)])
    assert upstream.requests[2].header("authorization") == signature
    assert [event["event"] for event in log] == ["sigv4_request"]
    assert "Bedrock API key" in log[0]["fix"]


async def test_a_taken_port_is_a_clear_error(start_relay, upstream):
    with pytest.raises(UserError, match=r"already in use.*--listen"):
        await start_relay(upstream.url, listen=f"127.0.0.1:{upstream.port}")


async def test_a_route_to_itself_is_refused(start_relay, upstream):
    first = await start_relay(upstream.url)
    await first.relay.close()
    with pytest.raises(UserError, match="leads back to cachewatch"):
        await start_relay(first.url, listen=first.url.removeprefix("http://"))


async def test_tags_are_kept_and_not_forwarded(start_relay, upstream):
    relay = await start_relay(upstreams={"mine": upstream.url}, tags={"release": "v1", "region": "eu"})
    upstream.answer = reply()
    await fetch(relay.url, "/mine/x", headers=[("X-Cachewatch-Tags", "release=v2"), ("X-Cachewatch-Tags", "team=ops")])
    assert Audit.about(await relay.exchange()).tags == {"release": "v2", "region": "eu", "team": "ops"}
    assert upstream.requests[0].header("x-cachewatch-tags") is None
