"""Real replicas on a real PostgreSQL server, which dies and comes back."""

import asyncio
import json
import signal
import subprocess
from contextlib import AsyncExitStack, closing

import aiohttp
import pytest

from cachewatch.databases import HistoryError
from cachewatch.history import database
from tests.support.postgres import PASSWORD, running_server
from tests.support.receiver import webhook_receiver
from tests.support.reports import report_from
from tests.support.requirements import require_program
from tests.support.served import CACHEWATCH, RULES, prompt, serve
from tests.support.servers import get_json
from tests.support.sockets import until

TEXT, KEY = "TEXTCANARY", "KEYCANARY"


@pytest.fixture(scope="module")
def server():
    """Its own, since these tests end it."""
    with running_server() as server:
        yield server


@pytest.fixture
async def start(provider, tmp_path):
    async with AsyncExitStack() as replicas:

        async def start(address, name, **settings):
            (tmp_path / name).mkdir(exist_ok=True)
            serving = serve(provider.url, tmp_path / name, history__url=address.url, **settings)
            return await replicas.enter_async_context(serving)

        yield start


def summary_at(address):
    try:
        return report_from(address).summary
    except HistoryError:
        return None


async def stored(address, audits):
    await until(lambda: (summary := summary_at(address)) and summary.audited >= audits)
    return summary_at(address)


async def send(replica, number, task="review", has_clock=False, **tags):
    """Returns once the replica has audited it."""
    clock = f"Current time: 2026-03-01T10:{len(task):02}:{number:02}Z\n" if has_clock else ""
    audited = await replica.metric("audits_total")
    headers = [("x-api-key", KEY), *(("x-cachewatch-tags", f"{key}={value}") for key, value in tags.items())]
    assert (await replica.ask(prompt(f"{TEXT} {task}", f"{TEXT}\n{clock}{RULES}", number), headers)).status == 200
    await replica.audits(audited + 1)


def cachewatch(address, folder, *arguments):
    environ = {"CACHEWATCH_HISTORY__URL": address.url, "CACHEWATCH_DATA_DIR": str(folder)}
    return subprocess.run([*CACHEWATCH, *arguments], env=environ, capture_output=True, text=True)


async def test_two_replicas_are_one_cachewatch_and_no_text_leaves_them(address, start, tmp_path):
    async with webhook_receiver() as receiver:
        hook = {"warnings__webhook_url": f"{receiver.url}/hook"}
        replicas = await asyncio.gather(start(address, "a", **hook), start(address, "b", **hook))
        for number in range(1, 6):
            await send(replicas[number % 2], number, "review", has_clock=True, release="old")
            await send(replicas[1 - number % 2], number, "plan a trip", has_clock=True, release="new")
            await stored(address, 2 * number)
        pages = [await get_json(f"{replica.admin_url}/api/v1/summary") for replica in replicas]
        assert [await replica.stop() for replica in replicas] == [0, 0]
        assert len(receiver.posts["hook"]) == sum(len(it.events("cache_read_zero")) for it in replicas) == 1

    report = json.loads(cachewatch(address, tmp_path / "c", "report", "--format", "json").stdout)
    for figures in (*pages, report):
        assert (figures["results"], figures["conversations"]) == ({"ok": 10}, 2)
        assert [(it["line"], it["state"]) for it in figures["findings"] if it["kind"] == "timestamp"] == [(2, "open")]
    compared = cachewatch(address, tmp_path / "c", "compare", "release=old", "release=new", "--format", "json")
    assert [json.loads(compared.stdout)[side]["requests"] for side in ("before", "after")] == [5, 5]

    dump = subprocess.run([require_program("pg_dump"), address.url], capture_output=True, text=True, check=True).stdout
    assert "cachewatch_sketches.conversations" in dump
    assert not any(word in dump or word.encode().hex() in dump for word in (TEXT, KEY))
    assert TEXT not in repr(report_from(address))
    assert not list(tmp_path.rglob("*.sqlite3"))


async def test_a_database_that_is_killed_in_mid_write_loses_nothing_and_counts_nothing_twice(server, start):
    address = server.new_database()
    replica = await start(address, "a")
    await send(replica, 1)
    await stored(address, 1)
    with closing(database.open_for_writing(address)) as db:
        # The replica's transaction then stops with its audit inserted and its totals not.
        db.execute("BEGIN")
        db.execute("LOCK TABLE totals IN EXCLUSIVE MODE")
        await send(replica, 2)
        await until(lambda: db.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        server.kill()
    for number in (3, 4):
        await send(replica, number)
    assert await replica.metric("audits_total", result="ok") == 4
    assert await replica.metric("history_errors_total") > 0

    await asyncio.to_thread(server.start)
    summary = await stored(address, 4)
    assert await replica.stop() == 0
    assert (summary_at(address).audited, summary.conversations, summary.unstored, summary.forgotten) == (4, 1, 0, 0)
    assert PASSWORD not in replica.log_path.read_text()


async def test_a_frozen_database_stops_no_traffic_and_what_is_lost_is_counted(server, start):
    address = server.new_database()
    replica = await start(address, "a")
    await send(replica, 1)
    await stored(address, 1)
    server.signal_all(signal.SIGSTOP)
    try:
        for number in (2, 3):
            await send(replica, number)
        assert replica.events("worker_restarted") == []
        replica.worker().kill()
        await replica.wait_for("worker_restarted")
    finally:
        server.signal_all(signal.SIGCONT)
    await until(lambda: summary_at(address).unstored)
    summary = summary_at(address)
    assert (summary.audited, summary.unstored) == (1, 2)
    assert "2 audits" in summary.notes[-1]


async def test_a_replica_that_starts_without_its_database_serves_and_joins_later(server, start, tmp_path):
    address = server.new_database()
    server.kill()
    early = await start(address, "a")
    await send(early, 1, "other")
    failed = cachewatch(address, tmp_path, "report")
    assert (failed.returncode, PASSWORD in failed.stderr, "Traceback" in failed.stderr) == (2, False, False)
    with pytest.raises(aiohttp.ClientResponseError, match="503"):
        await get_json(f"{early.admin_url}/api/v1/summary")

    await asyncio.to_thread(server.start)
    late = await start(address, "b")
    await early.wait_for("fleet_joined")
    for number, replica in enumerate((late, early, late), start=1):
        await send(replica, number)
        await stored(address, number + 1)
    summary = summary_at(address)
    assert (summary.conversations, summary.findings_of("loss")) == (2, [])
    assert [event["round"] for event in late.events("request")] == [1, 3]
    assert PASSWORD not in early.log_path.read_text()
