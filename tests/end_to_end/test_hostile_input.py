"""Whatever is sent crosses intact, harms no later audit, and leaves no secret behind."""

import json

import pytest

from tests.support.codings import COMPRESS
from tests.support.served import RULES, prompt, serve
from tests.support.sockets import connect, fetch, reply

ODD_BODIES = [
    b"\xff\x00 not JSON",
    b"[]",
    prompt("\ud800 lone \udfff", model="\ud800"),
    prompt("<|endoftext|> <|endofprompt|>"),
    prompt(" " * 2**20),
    b'{"model":"m","messages":' + b"[" * 200_000 + b"]" * 200_000 + b"}",
]


async def test_odd_bodies_are_forwarded_and_the_next_request_is_audited(upstream, tmp_path):
    async with serve(upstream.url, tmp_path) as served:
        for body in ODD_BODIES:
            assert (await served.ask(body)).status == 200
            assert upstream.requests[-1].body == body
            await served.ask(headers=[("x-cachewatch-app", "next")])
        await served.audits(2 * len(ODD_BODIES))
        assert await served.metric("rounds_total", app="next") == len(ODD_BODIES)
        assert await served.metric("audits_total", result="failed") == 0
        assert await served.metric("worker_restarts_total") == 0


async def test_decompression_bombs_are_forwarded_and_skipped(upstream, tmp_path):
    ordinary = upstream.answer
    async with serve(upstream.url, tmp_path, limits__body_bytes="1MiB") as served:
        for coding, compress in COMPRESS.items():
            bomb, headers = compress(b" " * 2**24), [("Content-Encoding", coding)]
            await served.ask(bomb, headers)
            assert upstream.requests[-1].body == bomb
            upstream.answer = reply(bomb, headers)
            assert (await served.ask()).body == bomb
            upstream.answer = ordinary
            await served.ask(compress(prompt()), headers)
        await served.audits(3 * len(COMPRESS))
        assert await served.metric("audits_total", result="skipped") == 2 * len(COMPRESS)
        assert await served.metric("audits_total", result="ok") == len(COMPRESS)


async def test_endless_names_do_not_grow_the_metrics(upstream, tmp_path):
    async def send(numbers):
        for number in numbers:
            upstream.answer = reply(json.dumps({"usage": {"input_tokens": 500, "output_tokens": 1}}).encode())
            tools = [{"name": f"tool-{number}", "input_schema": {"type": "object"}}]
            await served.ask(prompt(model=f"model-{number}", tools=tools), [("x-cachewatch-app", f"app-{number}")])
        await served.audits(numbers.stop)
        return len((await served.scrape()).splitlines())

    async with serve(upstream.url, tmp_path, limits__label_values=3) as served:
        assert await send(range(110)) == await send(range(110, 160))
        assert await served.metric("audits_total", result="ok") == 160
        assert len(served.events("model_unpriced")) == 100


@pytest.mark.parametrize("recording", [False, True])
async def test_canaries_reach_no_log_metric_or_file(provider, tmp_path, recording):
    key, text = "KEYCANARY", "TEXTCANARY"
    headers = [("x-api-key", key), ("Authorization", f"Bearer {key}"), ("Cookie", f"a={key}")]
    record = tmp_path / "traffic.jsonl"
    async with serve(provider.url, tmp_path, *(["--record", record] if recording else [])) as served:
        for number in range(1, 6):
            body = prompt(text, f"{text} 2026-03-01T10:00:0{number}Z {text}\n{RULES}", number)
            await fetch(served.url, f"/v1/messages?key={key}", body, headers)
        await served.ask(f'{{"{text}": {text}'.encode(), headers)
        for url in (served.url, served.admin_url):
            async with connect(url) as client:
                await client.send(f"GET /?key={key} HTTP/1.1\r\nHost: h\r\nx-api-key: {key}\0\r\n\r\n".encode())
                assert (await client.head()).status == 400
        await provider.__aexit__()
        assert (await fetch(served.url, f"/v1/messages?key={key}", prompt(text), headers)).status == 502
        await served.wait_for("cache_read_zero")
        await served.audits(6)
        (tmp_path / "metrics.txt").write_text(await served.scrape())
        assert await served.stop() == 0
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert {"history.sqlite3", "sketches.sqlite3"} <= {path.name for path in files}
    assert [path for path, content in files.items() if key.encode() in content] == []
    assert [path for path, content in files.items() if text.encode() in content] == ([record] if recording else [])
