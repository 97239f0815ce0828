"""The real proxy carries a conversation across its own restart and its worker's death."""

import os
import signal
import sqlite3
from contextlib import closing

from tests.support.served import RULES, prompt, serve
from tests.support.sockets import until

KEY = [("x-api-key", "sk-test")]


def with_clock(number):
    return prompt("review", f"Now: 2026-03-01T10:00:0{number}Z\n{RULES}", number)


async def test_each_round_meets_a_new_proxy(provider, tmp_path):
    requests = []
    for number in range(1, 4):
        async with serve(provider.url, tmp_path) as served:
            await served.ask(with_clock(number), KEY)
            assert await served.stop() == 0
            requests += served.events("request")
    assert [(event["round"], event["verdict"]) for event in requests] == [(1, "cold"), (2, "miss"), (3, "miss")]
    assert {(event["kind"], event["line"]) for event in requests[1:]} == {("timestamp", 1)}


async def test_a_new_worker_carries_on(provider, tmp_path):
    async with serve(provider.url, tmp_path) as served:
        await served.ask(with_clock(1), KEY)
        await served.audits(1)
        with closing(sqlite3.connect(tmp_path / "data" / "sketches.sqlite3")) as db:
            await until(lambda: db.execute("SELECT id FROM conversations").fetchall())
        os.kill(served.worker().pid, signal.SIGKILL)
        await served.wait_for("worker_restarted")
        await served.ask(with_clock(2), KEY)
        last = (await served.wait_for("request", count=2))[-1]
    assert (last["round"], last["kind"]) == (2, "timestamp")


async def test_with_no_history_nothing_is_written(provider, tmp_path):
    async with serve(provider.url, tmp_path, history__enabled="false") as served:
        for number in (1, 2):
            await served.ask(with_clock(number), KEY)
        assert await served.stop() == 0
        assert [event["verdict"] for event in served.events("request")] == ["cold", "miss"]
    assert [path.name for path in tmp_path.iterdir()] == ["serve.log"]


async def test_the_age_of_the_queue_grows_while_the_worker_stands_still(provider, tmp_path):
    async with serve(provider.url, tmp_path) as served:
        await served.ask()
        await served.audits(1)
        assert await served.metric("queue_age_seconds") == 0
        served.worker().suspend()
        await served.ask()
        assert 0 < await served.metric("queue_age_seconds") < await served.metric("queue_age_seconds")
        served.worker().resume()
        await served.audits(2)
        assert await served.metric("queue_age_seconds") == 0
