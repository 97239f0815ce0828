"""Traffic goes on whatever happens to the audit, and each loss is counted."""

import asyncio
import json
import signal

import psutil
import pytest

from tests.support.served import ANTHROPIC_ANSWER, CACHEWATCH, prompt, serve
from tests.support.sockets import STREAM_END, chunk, fetch, flood_until_blocked, open_stream, soon, until

MESSAGE_START = b"data: %b\n\n" % json.dumps({"type": "message_start", "message": ANTHROPIC_ANSWER}).encode()


async def frozen_worker(served):
    await served.ask()
    await served.wait_for("request")
    worker = served.worker()
    worker.suspend()
    return worker


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("fate", ["died", "hung"])
async def test_a_lost_worker_costs_one_audit_and_is_replaced(upstream, tmp_path, fate):
    async with serve(upstream.url, tmp_path, limits__audit_timeout_s=3 if fate == "hung" else 60) as served:
        worker = await frozen_worker(served)
        for _ in range(4):
            assert (await served.ask(prompt("word " * 100_000))).status == 200
        if fate == "died":
            worker.kill()
        assert [event["seq"] for event in await served.wait_for("request", count=4)] == [0, 2, 3, 4]
        [loss] = served.events("not_audited")
        assert (loss["seq"], loss["result"], fate in loss["reason"]) == (1, "failed", True)
        assert await served.metric("audits_total", result="failed") == 1
        assert await served.metric("worker_restarts_total") == 1
        assert has_exited(worker)


async def test_a_full_queue_drops_audits_and_not_requests(upstream, tmp_path):
    async with serve(upstream.url, tmp_path, limits__queue_bytes=350_000) as served:
        worker = await frozen_worker(served)
        for _ in range(5):
            assert (await served.ask(prompt("word " * 20_000))).status == 200
        assert await served.metric("audits_total", result="dropped") == 2
        assert 300_000 < await served.metric("queue_bytes") <= 350_000
        worker.resume()
        await served.wait_for("request", count=4)
        await served.ask(prompt("word " * 20_000))
        await served.wait_for("request", count=5)
        assert await served.metric("queue_bytes") == 0


async def test_stalled_and_reset_streams_leave_other_requests_alone(upstream, tmp_path):
    ordinary, upstream.answer = upstream.answer, None
    async with (
        serve(upstream.url, tmp_path) as served,
        open_stream(served.url, upstream, "/v1/messages", prompt()) as (_deaf_client, flooding),
        open_stream(served.url, upstream, "/v1/messages", prompt()) as (client, stalling),
    ):
        assert await flood_until_blocked(flooding)
        await stalling.send(chunk(MESSAGE_START))
        await client.chunk()
        upstream.answer = ordinary
        assert (await served.ask()).status == 200
        assert await served.metric("requests_in_flight") == 2
        stalling.reset()
        assert await client.rest() == b""
        events = await served.wait_for("request", count=2)
        assert [(each["outcome"], each["input_tokens"]) for each in events] == [
            ("complete", 120),
            ("upstream_abort", 120),
        ]
        assert await served.metric("requests_total", upstream="upstream", outcome="upstream_abort") == 1


async def test_sigterm_lets_a_stream_finish_and_audits_it(upstream, tmp_path):
    upstream.answer = None
    async with (
        serve(upstream.url, tmp_path) as served,
        open_stream(served.url, upstream, "/v1/messages", prompt()) as (client, provider),
    ):
        worker = served.worker()
        served.process.send_signal(signal.SIGTERM)
        await served.wait_for("stopping")
        with pytest.raises(ConnectionError):
            await served.ask()
        await provider.send(chunk(MESSAGE_START) + STREAM_END)
        assert [await client.chunk(), await client.chunk()] == [MESSAGE_START, b""]
        assert await soon(served.process.wait()) == 0
    assert len(served.events("request")) == 1
    assert has_exited(worker)


@pytest.mark.parametrize(("grace_s", "signals", "status"), [(0.1, 1, 0), (600, 2, 1)])
async def test_the_end_of_grace_or_a_second_signal_cuts_a_stream(upstream, tmp_path, grace_s, signals, status):
    upstream.answer = None
    async with (
        serve(upstream.url, tmp_path, relay__shutdown_grace_s=grace_s) as served,
        open_stream(served.url, upstream) as (client, _),
    ):
        for _ in range(signals):
            served.process.send_signal(signal.SIGINT)
            await served.wait_for("stopping")
        assert await client.rest() == b""
        assert await soon(served.process.wait()) == status
    assert len(served.events("not_audited")) == 1


async def test_the_worker_does_not_outlive_a_killed_proxy(upstream, tmp_path):
    async with serve(upstream.url, tmp_path) as served:
        await served.ask()
        await served.wait_for("request")
        assert (await fetch(served.admin_url, "/healthz", b"", method="GET")).status == 200
        worker = served.worker()
        served.process.kill()
        await served.process.wait()
        await until(lambda: has_exited(worker))


async def test_a_recording_that_cannot_be_opened_stops_the_start(upstream, tmp_path):
    (tmp_path / "file").touch()
    process = await asyncio.create_subprocess_exec(
        *(*CACHEWATCH, "serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"),
        *("--upstream", upstream.url, "--data-dir", tmp_path, "--record", tmp_path / "file" / "traffic.jsonl"),
        stderr=asyncio.subprocess.PIPE,
    )
    _, errors = await soon(process.communicate())
    [message] = errors.decode().splitlines()
    assert (process.returncode, "traffic.jsonl" in message) == (2, True)
