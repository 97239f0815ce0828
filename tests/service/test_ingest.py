"""The receiver, the decoder and the worker together."""

import asyncio
import gzip
import json
import time
from contextlib import closing

import psutil
import pytest
from aiohttp import ClientSession
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history import database
from cachewatch.history.reader import Reader, Selection
from cachewatch.service import ingest, receiver
from cachewatch.service.service import Service
from cachewatch.service.supervisor import Supervisor
from tests.support.served import ANTHROPIC_ANSWER, prompt, serve
from tests.support.sockets import Upstream, fetch, reply, until
from tests.support.telemetry import PRIVATE, as_otlp, as_protobuf, chat, content, litellm_payload, span, tokens

TOKEN = "a-token-for-exporters"
JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def configured(folder, **settings):
    listeners = {f"{name}listen": "127.0.0.1:0" for name in ("", "admin_", "ingest_")}
    return Config(**listeners | {"data_dir": folder, "log_format": "json"} | settings)


async def send(url, body, headers, method="POST"):
    async with ClientSession() as session, session.request(method, url, data=body, headers=headers) as response:
        return response, await response.read()


async def export(service, *records):
    response, _ = await send(f"{service.ingest_url}/v1/traces", as_protobuf(records), PROTOBUF)
    return response.status


async def scraped(service):
    return (await send(f"{service.admin_url}/metrics", None, {}, "GET"))[1].decode().splitlines()


def stored(folder):
    with closing(database.open_for_reading(folder / database.FILE_NAME)) as db:
        return Reader(db).tally(Selection())


def run_instrumented_agent(url):
    """Usage goes on spans and content on events, through the SDK's own exporters."""
    resource, headers = Resource.create({"service.name": "guide"}), {"Authorization": f"Bearer {TOKEN}"}
    traces, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    exporter = OTLPSpanExporter(f"{url}/v1/traces", headers=headers, compression=Compression.Gzip)
    traces.add_span_processor(BatchSpanProcessor(exporter))
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(f"{url}/v1/logs", headers=headers)))
    for number in range(3):
        with traces.get_tracer("agent").start_as_current_span("chat", attributes=chat(number)):
            details = {key: json.loads(value) for key, value in content(number, ticks=True).items()}
            logs.get_logger("agent").emit(attributes=chat(number) | details)
    traces.shutdown()
    logs.shutdown()


async def test_the_sdks_exporters_are_heard_sigterm_flushes_and_no_text_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    arguments = "--ingest-listen", "127.0.0.1:0"
    async with serve("http://127.0.0.1:9", tmp_path, *arguments, ingest_token=TOKEN, ingest__hold_s=999) as served:
        url = served.events("listening")[0]["ingest_url"]
        await asyncio.to_thread(run_instrumented_agent, url)
        payloads = [litellm_payload(number) for number in (3, 4)]
        await send(f"{url}/litellm", json.dumps([*payloads, PRIVATE]), {"Authorization": f"Bearer {TOKEN}"})
        assert (await served.metric("ingest_held_calls"), served.events("request")) == (5, [])
        assert await served.stop() == 0
    misses = [(it["app"], it["kind"], it["line"]) for it in served.events("request") if it["verdict"] == "miss"]
    assert sorted(misses) == [("guide", "timestamp", 2), ("guide", "timestamp", 2), ("litellm", "timestamp", 2)]
    assert stored(tmp_path / "data").main.spend.tokens == sum(map(tokens, range(5)))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) >= 3
    for secret in (*PRIVATE.split(), TOKEN):
        assert [path.name for path in files if secret.encode() in path.read_bytes()] == []


async def test_the_answers_are_those_of_the_specification(tmp_path):
    async def chunks():
        yield bytes(3000)

    config = configured(tmp_path, ingest_token=TOKEN, ingest={"body_bytes": 2000})
    allowed = {"Authorization": f"bearer {TOKEN}"}
    small = json.dumps(as_otlp([span(0, chat(0))]))
    async with Service(config, log_file=tmp_path / "log") as service:

        async def status(path, body, headers, method="POST"):
            return (await send(service.ingest_url + path, body, allowed | headers, method))[0].status

        for path in ("/v1/traces", "/v1/logs", "/v1/metrics"):
            for headers, empty in ((JSON, b"{}"), (PROTOBUF, b"")):
                response, body = await send(service.ingest_url + path, empty, allowed | headers)
                assert (response.status, response.content_type, body) == (200, headers["Content-Type"], empty)
        assert await status("/v1/traces", small, {"Content-Type": "application/json; charset=utf-8"}) == 200
        assert await status("/v1/traces", small, JSON | {"Authorization": "Bearer wrong"}) == 401
        assert await status("/v1/profiles", b"", PROTOBUF) == 404
        assert await status("/v1/traces", None, {}, "GET") == 405
        assert await status("/v1/traces", small, {"Content-Type": "text/plain"}) == 415
        assert await status("/v1/traces", bytes(3000), PROTOBUF) == 413
        assert await status("/v1/traces", chunks(), PROTOBUF) == 413
        assert await status("/v1/traces", gzip.compress(bytes(3000)), PROTOBUF | {"Content-Encoding": "gzip"}) == 413
        assert await status("/v1/traces", b"plain", PROTOBUF | {"Content-Encoding": "gzip"}) == 400

        response, body = await send(f"{service.ingest_url}/v1/traces", b"\n\xff", allowed | PROTOBUF)
        assert (response.status, Status.FromString(body).code) == (400, 3)
        response, body = await send(f"{service.ingest_url}/litellm", b"[1]", allowed | JSON)
        assert (response.status, json.loads(body)["partialSuccess"]["rejectedSpans"]) == (200, "1")
        assert 'cachewatch_ingest_posts_total{path="/v1/traces",status="413"} 3.0' in await scraped(service)
    assert stored(tmp_path).main.spend.count == 1


async def test_off_loopback_it_needs_a_token(tmp_path):
    with pytest.raises(UserError, match="CACHEWATCH_INGEST_TOKEN"):
        async with Service(configured(tmp_path, ingest_listen="0.0.0.0:0"), log_file=tmp_path / "log"):
            pass


async def test_a_call_that_the_relay_or_an_earlier_process_saw_is_not_published_again(tmp_path):
    audits = []
    relayed = span(0, chat(0) | {"gen_ai.response.id": ANTHROPIC_ANSWER["id"]})
    async with Upstream(reply(json.dumps(ANTHROPIC_ANSWER).encode())) as upstream:
        config = configured(tmp_path, upstream=upstream.url, ingest={"hold_s": 0.01})
        async with Service(config, audits.append, log_file=tmp_path / "log") as service:
            await fetch(service.url, "/v1/messages", prompt())
            await export(service, relayed, span(2, chat(2)))
            await until(lambda: len(audits) == 2)
    async with Service(config, audits.append, log_file=tmp_path / "log") as service:
        await export(service, relayed, span(2, chat(2)), span(3, chat(3)))
        await service.drain()
        assert 'cachewatch_ingest_calls_total{fate="repeated"} 2.0' in await scraped(service)
    assert [(audit.via, audit.reply_id) for audit in audits] == [
        ("relay", "msg_1"),
        ("telemetry", "msg_2"),
        ("telemetry", "msg_3"),
    ]


async def test_when_full_it_refuses_and_loses_nothing_and_a_dead_decoder_is_counted(tmp_path):
    audits, limits = [], {"queue_bytes": 20_000}
    config = configured(tmp_path, limits=limits, ingest={"memory_bytes": 40_000, "hold_s": 999})
    records = [span(number, chat(number) | content(0)) for number in range(12)]
    async with Service(config, audits.append, log_file=tmp_path / "log") as service:
        await until(lambda: service.worker_pid)
        worker = psutil.Process(service.worker_pid)
        worker.suspend()
        try:
            assert await export(service, *records[:10]) == 200
            response, _ = await send(f"{service.ingest_url}/v1/traces", as_protobuf(records[10:]), PROTOBUF)
            assert (response.status, response.headers["Retry-After"]) == (429, "2")
        finally:
            worker.resume()
        await service.drain()
        assert [audit.result for audit in audits] == ["ok"] * 10

        response, _ = await send(f"{service.ingest_url}/v1/traces", b"", PROTOBUF | {"Origin": "https://page.test"})
        assert response.status == 403

        assert await export(service, records[10]) == 200
        [decoder] = [it for it in psutil.Process().children() if "cachewatch.service.decoder" in it.cmdline()]
        decoder.kill()
        await service.drain()
        assert await export(service, records[11]) == 200
        assert 'cachewatch_ingest_calls_total{fate="lost"} 1.0' in await scraped(service)
    assert len(audits) == 11
    assert "telemetry_lost" in (tmp_path / "log").read_text()


async def test_posts_are_read_at_a_pace_that_they_share(tmp_path, monkeypatch):
    monkeypatch.setattr(receiver, "READ_BYTES_PER_S", 2_000_000)
    async with Service(configured(tmp_path), log_file=tmp_path / "log") as service:
        await export(service, span(0, chat(0)))
        started = time.monotonic()
        posts = [send(f"{service.ingest_url}/v1/traces", b"{}" + b" " * 250_000, JSON) for _ in range(4)]
        assert [response.status for response, _ in await asyncio.gather(*posts)] == [200] * 4
        assert time.monotonic() - started > 0.45


async def test_the_relay_gets_turns_while_many_calls_are_queued(tmp_path, monkeypatch):
    waiting, steps, submit = [], [], Supervisor.submit_call

    def end_step():
        steps.append(len(waiting))
        waiting.clear()

    def watched_submit(supervisor, call):
        if not waiting:
            asyncio.get_running_loop().call_soon(end_step)
        waiting.append(call)
        submit(supervisor, call)

    monkeypatch.setattr(Supervisor, "submit_call", watched_submit)
    async with Service(configured(tmp_path), log_file=tmp_path / "log") as service:
        await export(service, *(span(number, chat(number)) for number in range(100)))
    assert (sum(steps), max(steps)) == (100, ingest.CALLS_PER_STEP)


@pytest.mark.parametrize(
    "opening", [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", b"\x16\3\1\2\0\1\0"], ids=["grpc", "tls"]
)
async def test_an_exporter_that_speaks_another_protocol_is_explained_in_the_log(tmp_path, opening):
    async with Service(configured(tmp_path), log_file=tmp_path / "log") as service:
        reader, writer = await asyncio.open_connection(*service.ingest_url.removeprefix("http://").split(":"))
        with closing(writer):
            writer.write(opening)
            assert b" 400 " in await reader.readline()
    [event] = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert (event["event"], event["problem"]) == ("telemetry_refused", receiver.NOT_HTTP)
