"""Whatever the history lacks, its report and its page say."""

import json
import sqlite3
from contextlib import closing

import aiohttp
import pytest

from tests.support.reports import report_from
from tests.support.served import prompt, serve
from tests.support.sockets import reply, until

USD_EACH = (120 * 3 + 5 * 15) / 1e6


def summary_of(folder):
    return report_from(folder / "data" / "history.sqlite3").summary


async def page(served, path):
    async with aiohttp.request("GET", served.admin_url + path, raise_for_status=True) as answer:
        return await answer.text()


async def frozen_worker(served):
    await served.ask()
    await until(lambda: summary_of(served.log_path.parent).audited)
    served.worker().suspend()
    return served.worker()


async def test_dropped_skipped_and_failed_audits_keep_their_usage(upstream, tmp_path):
    async with serve(upstream.url, tmp_path, limits__queue_bytes=350_000, limits__body_bytes=200_000) as served:
        worker = await frozen_worker(served)
        for words in (20_000,) * 5 + (50_000,):
            await served.ask(prompt("word " * words))
        worker.kill()
        await until(lambda: sum(summary_of(tmp_path).results.values()) == 7)
        assert await served.metric("cost_usd_total") == pytest.approx(7 * USD_EACH)
        assert await served.stop() == 0
    summary = summary_of(tmp_path)
    assert (summary.results["ok"], summary.results["failed"]) == (3, 1)
    assert summary.billed.spend.usd == pytest.approx(7 * USD_EACH)


async def test_audits_without_room_even_for_their_reply_are_counted(upstream, tmp_path):
    async with serve(upstream.url, tmp_path, limits__queue_bytes=20_000) as served:
        worker = await frozen_worker(served)
        for _ in range(20):
            await served.ask()
        dropped = await served.metric("audits_total", result="dropped")
        worker.resume()
        assert await served.stop() == 0
    assert dropped > 5
    assert summary_of(tmp_path).results == {"ok": 21 - dropped, "dropped": dropped}


@pytest.mark.parametrize("worker_dies", [False, True])
async def test_audits_that_wait_for_a_locked_history_are_counted_when_they_are_lost(upstream, tmp_path, worker_dies):
    async with serve(upstream.url, tmp_path) as served:
        await served.ask()
        await until(lambda: summary_of(tmp_path).audited)
        with closing(sqlite3.connect(tmp_path / "data" / "history.sqlite3", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            for _ in range(3):
                await served.ask()
            await served.audits(4)
            if worker_dies:
                served.worker().kill()
                await served.wait_for("worker_restarted")
                other.rollback()
            assert await served.stop() == 0
        assert sum("3 audits could not" in event["problem"] for event in served.events("history_problem")) == 1
    summary = summary_of(tmp_path)
    assert (summary.audited, summary.unstored) == (1, 3)
    assert "3 audits ($0.0013) that could not be stored" in summary.notes[-1]


async def test_the_pages_and_the_api_show_an_error_with_its_conversation(upstream, tmp_path):
    async with serve(upstream.url, tmp_path) as served:
        await served.ask(prompt(rounds=1))
        upstream.answer = reply(b"{}", [("retry-after", "1")], "429 Too Many")
        await served.ask(prompt(rounds=2))
        await until(lambda: summary_of(tmp_path).errors)
        [error] = json.loads(await page(served, "/api/v1/errors"))["items"]
        path = f"/conversations/{error['conversation']}"
        assert json.loads(await page(served, f"/api/v1{path}/errors"))["items"] == [error]
        for html in (await page(served, "/"), await page(served, path)):
            assert "an attempt at round 2" in html
            assert "1 call went wrong: 1 answered with status 429." in html
