"""Whatever a request carried as a credential appears nowhere in a recording, and its prompt stays as it was."""

import base64
import gzip
import json
from urllib.parse import quote

import pytest
from msgspec.structs import replace

from cachewatch.exchange import Exchange
from cachewatch.recordings.reader import read
from cachewatch.recordings.writer import RecordingWriter
from tests.support.agents import APIS, Agent, tool
from tests.support.served import prompt, serve
from tests.support.sockets import Upstream, fetch, reply

KEY = "CANARY0a1b2c3d4e"
URL = "https://x.test/v1/messages"


@pytest.fixture
def recorded(tmp_path):
    def record(exchange, secrets=()):
        writer = RecordingWriter(tmp_path / "file", 10**6)
        writer.write(exchange, secrets)
        writer.close()
        return list(read(str(tmp_path / "file"), 10**6))[-1]

    return record


def mcp(**members):
    return {"type": "mcp", "server_label": "docs", "server_url": "https://mcp.test/"} | members


@pytest.mark.parametrize(
    "members",
    [
        {"tools": [mcp(headers={"X-Tenant": KEY})]},
        {"tools": [mcp(headers={"Authorization": f"Bearer {KEY}"})]},
        {"tools": [mcp(server_url=f"https://mcp.test/s/{KEY}/mcp")]},
        {"input": [{"type": "additional_tools", "tools": [mcp(headers={"X-Tenant": KEY})]}]},
        {"mcp_servers": [{"url": f"https://mcp.test/?profile=work&config={KEY}"}]},
        {"mcp_servers": [{"url": f"https://me:{KEY}@mcp.test/"}]},
        {"mcp_servers": [{"url": f"https://mcp.test/?{KEY}\n"}]},
        {"mcp_servers": [{"url": f"https://mcp.test/bot12:{KEY}/"}]},
        {"metadata": {"tried": json.dumps([{"url": f"https://a.test/?token={KEY}"}])}},
        {"input": [{"type": "function_call", "arguments": json.dumps({"api_key": KEY})}, {"content": KEY}]},
        {"tools": [mcp(headers={"X-Login": "CANARY pass"})], "messages": []},
        {"aws_secret_access_key": KEY},
        {"fallbacks": [{"model": "m", "vertexCredentials": {"private_key": KEY}}]},
        {"data_sources": [{"parameters": {"authentication": {"type": "api_key", "key": KEY}}}]},
        {"data_sources": [{"parameters": {"connection_string": f"Server=a;Pwd={KEY}"}}]},
        {"extra_headers": {"x-gateway": KEY}},
        {"metadata": {"context": json.dumps({"accessToken": KEY})}},
        {"messages": [{"content": [{"image_url": {"url": f"https://files.test/a.png?X-Amz-Signature={KEY}"}}]}]},
    ],
)
def test_a_credential_in_the_body_goes_from_the_body_and_from_its_echo(recorded, members):
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": f"Use {KEY}."}]} | members).encode()
    row = recorded(Exchange(url=URL, request_body=body, response_body=b"data: " + body))
    assert "CANARY" not in repr(row)
    assert json.loads(row.request_body).keys() == json.loads(body).keys()


@pytest.mark.parametrize(
    "spelled",
    [json.dumps, quote, lambda key: quote(key, safe=""), lambda key: key.replace("/", "\\/"), str],
)
def test_an_echo_goes_however_it_is_spelled(recorded, spelled):
    key = "ab/cd+CANARY=="
    echo = gzip.compress(f"bad key {spelled(key)}".encode())
    exchange = Exchange(url=URL, status=400, response_body=echo, response_headers={"content-encoding": "gzip"})
    assert b"bad key" in recorded(exchange, [key]).response_body
    assert "CANARY" not in repr(recorded(exchange, [key]))


@pytest.mark.parametrize(
    ("body", "coding"),
    [
        (f'{{"aws_session_token": "{KEY}'.encode(), ""),
        (f'{{"password": "{KEY}", "text": "'.encode() + b"\xff", ""),
        (f'{{"api_key": "{KEY}"}}'.encode(), "unknown"),
    ],
)
def test_a_body_that_is_cut_or_unreadable_keeps_no_credential(recorded, body, coding):
    row = recorded(Exchange(url=URL, request_body=body, request_headers={"content-encoding": coding}))
    assert "CANARY" not in repr(row)


def test_a_key_that_is_also_a_word_goes_from_errors_and_stays_in_the_prompt(recorded):
    exchange = Exchange(url=URL, status=400, request_body=prompt("Run the test"), response_body=b"latest key: test")
    row = recorded(exchange, ["test"])
    assert (row.request_body, row.response_body) == (exchange.request_body, b"latest key: [removed]")


def test_a_word_in_a_link_is_not_taken_from_the_rest_of_the_prompt(recorded):
    exchange = Agent().work(arguments={"url": "https://a.test/users?sort_key=messages"}).exchange()
    assert recorded(exchange).request_body == exchange.request_body.replace(b"?sort_key=messages", b"")


@pytest.mark.parametrize("api", APIS)
def test_a_prompt_that_only_speaks_of_keys_is_recorded_byte_for_byte(recorded, api):
    typing = tool("press") | {"schema": {"properties": {"key": {"type": "string", "description": "Which key"}}}}
    agent = Agent(api, tools=[typing], fields={"prompt_cache_key": "session-0123456789", "max_tokens": 5})
    exchange = agent.work("press", arguments={"key": "ArrowDown", "signature": "def f(x)"}).exchange()
    exchange = replace(exchange, request_headers={"session-id": "session-0123456789"})
    assert recorded(exchange) == replace(exchange, api=api)


async def test_a_credential_in_a_header_or_the_url_is_known_by_its_value(tmp_path):
    places = [
        ("", [("x-api-key", KEY), ("x-copy", f"v1:{KEY}")]),
        ("", [("Authorization", "Basic " + base64.b64encode(f"me:{KEY}".encode()).decode())]),
        ("", [("Cookie", f"theme=dark; session={KEY}")]),
        ("", [("x-envoy-original-path", f"/v1/messages?key={KEY}")]),
        ("", [("Link", f"<https://me:{KEY}@gateway.test/>; rel=next")]),
        ("", [("x-gateway-options", json.dumps({"retries": 2, "apiKey": KEY}))]),
        ("", [("x-gateway-options", json.dumps({"auth": {"values": [KEY]}}))]),
        ("", [("x-route", f"provider=a;api_key={KEY}")]),
        (f"?key={KEY}", []),
    ]
    answer = reply(f"Rate limit for {KEY}".encode(), [("x-debug", KEY)], "429 Too Many")
    async with Upstream(answer) as upstream, serve(upstream.url, tmp_path, "--record", tmp_path / "file") as served:
        for target, headers in places:
            await fetch(served.url, f"/v1/messages{target}", prompt(f"My key is {KEY}."), headers)
        assert await served.stop() == 0
    for place, row in zip(places, (tmp_path / "file").read_text().splitlines(), strict=True):
        assert "Rate limit for [removed]" in row, place
        assert "CANARY" not in row, place


def test_a_key_in_the_path_is_not_recorded(recorded):
    key = "sk-" + "a1B2" * 8
    row = recorded(Exchange(url=f"https://gateway.test/{key}/v1/messages", request_body=prompt(f"Use {key}.")))
    assert row.url == "https://gateway.test/[removed]/v1/messages"
    assert key.encode() not in row.request_body
