"""Times every page and API route over a large history: `python -m tests.benchmarks.pages`."""

import asyncio
import gc
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import click
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from msgspec.structs import replace

from cachewatch import sql
from cachewatch.cli.main import YOUNG_OBJECTS
from cachewatch.config import Config
from cachewatch.history import database
from cachewatch.history.totals import DAY
from cachewatch.service.loop import run_loop
from cachewatch.web import api, pages
from cachewatch.web.site import Site
from tests.support.audits import loop, settings_for, stored
from tests.support.postgres import AS_INSTALLED, running_server

TARGET_MS = 300
DAYS = 29
APPS = 8
TOOLS = 150
TOOLS_PER_REQUEST = 25
CULPRITS = 15
PROJECTS = 3
RELEASE_DAYS = 3
LONG_ROUNDS = 2000
REPLAYED_ROUNDS = pages.REPLAYED_UNASKED_ROUNDS
REPEATS = 5
FIRST_VISIT_S = 2
"""From the start to the first request: about as long as it takes to click the link."""
NO_TARGET = ("/conversations/long?what_if=1", f"{api.ROOT}summary?group_by=release")
"""Work that is asked for by name, and that a report does too: a replay of 2,000 rounds, and each group's ballast."""


def traffic(count):
    """Conversations of 1 to 60 rounds over a month, a third of them subagents, and then two long ones."""
    chance, now = random.Random(0), time.time()
    names = [f"tool_{n}" for n in range(TOOLS)]
    short, made, parent = count - LONG_ROUNDS - REPLAYED_ROUNDS, 0, None
    while made < short:
        rounds, conversation = min(chance.randint(1, 60), short - made), f"c{made}"
        is_subagent = chance.random() < 1 / 3
        age_days = DAYS * (1 - made / short)
        tags = {"release": f"v{int(age_days / RELEASE_DAYS)}", "project": f"project{chance.randrange(PROJECTS)}"}
        for audit in loop(
            rounds,
            tools=chance.sample(names, TOOLS_PER_REQUEST),
            start=now - LONG_ROUNDS - age_days * DAY,
            conversation=conversation,
            parent=parent if is_subagent else None,
            app=f"app{chance.randrange(APPS)}",
            tags=tags,
            session=f"session-{conversation}",
            run=parent if is_subagent else conversation,
        ):
            yield _varied(audit, chance)
        made, parent = made + rounds, parent if is_subagent else conversation
    yield from loop(REPLAYED_ROUNDS, tools=names[:TOOLS_PER_REQUEST], start=now - DAY, conversation="replayed")
    long = loop(LONG_ROUNDS, tools=names[:TOOLS_PER_REQUEST], start=now - LONG_ROUNDS, conversation="long", app="app0")
    yield from (replace(audit, id=f"long-{audit.round}") for audit in long)


def _varied(audit, chance):
    causes = tuple(replace(it, finding=f"f{chance.randrange(CULPRITS)}") for it in audit.cache.causes)
    called = replace(audit.tools[0], new_outputs=(int(chance.lognormvariate(6, 2)),))
    return replace(audit, cache=replace(audit.cache, causes=causes), tools=(called, *audit.tools[1:]))


def paths():
    for route in (*pages.ROUTES, *api.ROUTES):
        path = route.replace("{id}", "long-2000" if "requests" in route else "long")
        yield f"{path}?what_if=0" if path == f"{api.ROOT}conversations/long" else path
    yield from ("/?since=24h", "/?since=7d", "/?since=28d&app=app3", "/conversations?offset=2000")
    yield "/conversations/replayed"
    yield from ("/?since=30m", "/?since=1h", "/?since=20d&until=10m", "/?tag=release=v1", "/?tag=project=project1")
    yield from ("/?group_by=release", "/?group_by=project&since=7d", "/findings?tag=project=project2&app=app1")
    searches = ("q=session-c5", "q=project1&sort=spend", "q=nothing", "sort=lost&since=7d", "tag=release=v2&since=30d")
    yield from (f"/conversations?{search}" for search in searches)
    yield from (f"{api.ROOT}requests?offset=90000&limit=200", f"{api.ROOT}conversations?limit=200")


async def time_routes(config):
    app = web.Application()
    Site(config).attach(app)
    slowest = 0
    async with TestClient(TestServer(app), raise_for_status=True) as client:
        await asyncio.sleep(FIRST_VISIT_S)
        print(f"{'':50}{'first ms':>10}{'median ms':>11}{'first CPU ms':>14}{'KB':>7}")
        for path in paths():
            samples, cpu_samples = [], []
            for _ in range(REPEATS):
                start, cpu_start = time.perf_counter(), time.process_time()
                body = await (await client.get(path)).read()
                samples.append((time.perf_counter() - start) * 1000)
                cpu_samples.append((time.process_time() - cpu_start) * 1000)
            median = statistics.median(samples)
            slowest = max(slowest, median, samples[0])
            print(f"{path:50}{samples[0]:10.0f}{median:11.0f}{cpu_samples[0]:14.0f}{len(body) / 1000:7.0f}")
        for path in NO_TARGET:
            start = time.process_time()
            await (await client.get(path)).read()
            print(f"{path:50}{(time.process_time() - start) * 1000:35.0f}  no target")
    return slowest


@click.command()
@click.option("--audits", type=click.IntRange(LONG_ROUNDS + REPLAYED_ROUNDS + 1), default=100_000, show_default=True)
@click.option("--postgres", is_flag=True, help="Keep the history in a PostgreSQL server that is started for it.")
def main(audits, postgres):
    gc.set_threshold(YOUNG_OBJECTS)  # As the command does.
    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        home = servers.enter_context(running_server(AS_INSTALLED)).new_database() if postgres else Path(name)
        with closing(database.open_for_writing(stored(home, traffic(audits)))) as db:
            if postgres:
                # Autovacuum has long done this for a history that took a month to fill.
                db.set_timeout(600)
                db.execute("VACUUM ANALYZE")
            print(f"{audits:,} audits of {TOOLS_PER_REQUEST} tools each, in {sql.used_bytes(db) / 1e6:.0f} MB")
        slowest = run_loop(time_routes(Config(**settings_for(home, Path(name)))))
    print(f"slowest first or median: {slowest:.0f} ms; target: {TARGET_MS} ms")
    sys.exit(slowest > TARGET_MS)


if __name__ == "__main__":
    main()
