"""What a shared history costs: the audit's CPU beside SQLite's, and how fast replicas store audits."""

import asyncio
import itertools
import multiprocessing
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median

from cachewatch import sql
from cachewatch.history import database, store
from cachewatch.history.reader import Selection, read_history
from tests.benchmarks.flat_out import EVENTS_PER_WRITE, IDLE_S
from tests.benchmarks.targets import start
from tests.benchmarks.workload import ROUND_BYTES, Loop
from tests.support.audits import loop, place_in
from tests.support.postgres import AS_INSTALLED, running_server

LOOPS, ROUNDS, RUNS = 9, 20, 3
PACED_PER_S = 40
STORED_AUDITS = 12_000
BATCHES = (20, 1000)
"""Half a second of one replica at 40 requests a second, and the most that a writer takes at once."""
LIVE_CONVERSATIONS = 200


def server_cpu_s(server):
    """With that of the connections that have ended."""
    main, *children = server.processes()
    ended = main.cpu_times()
    running = sum(time.clock_gettime(~process.pid << 3 | 2) for process in (main, *children))
    return running + ended.children_user + ended.children_system


def value_of(address, query):
    with closing(database.open_for_writing(address)) as db:
        return db.execute(query).fetchone()[0]


def wal_bytes(address):
    return int(value_of(address, "SELECT pg_current_wal_lsn() - '0/0'"))


async def audit_cpu(session, provider):
    print("| Request | Replicas | Pace | SQLite | PostgreSQL | × | The server's CPU | Its log | Record | Sketch |")
    print("|---|--:|---|--:|--:|--:|--:|--:|--:|--:|")
    # Flat out, a round would reach the next replica before the one before it is audited. No model answers that fast.
    loads = ((1, False), (1, True), (3, True))
    with running_server(AS_INSTALLED) as server:
        for size, (replicas, is_paced) in itertools.product((160_000, 600_000), loads):
            print(
                f"| {size // 1000} KB | {replicas} | {f'{PACED_PER_S} a second' if is_paced else 'flat out'} | ", end=""
            )
            print(await _compare(session, provider, server, size, replicas, is_paced), flush=True)


async def _compare(session, provider, server, size, replicas, is_paced):
    """Replicas with SQLite keep each loop on one, as they must. Those with PostgreSQL take turns."""
    address, runs = server.new_database(), []
    with ExitStack() as stack:
        fleets = []
        for variables in ({}, {"CACHEWATCH_HISTORY__URL": address.url}):
            started = [stack.enter_context(start("cachewatch", provider.address, **variables)) for _ in range(replicas)]
            fleets.append(_Fleet(started, bool(variables), server, address))
        for number in range(RUNS):
            loops = [Loop(f"{number} {each}", size - (ROUNDS + 2) // 2 * ROUND_BYTES) for each in range(LOOPS)]
            requests = [[(each.next_body(), each.usage) for _ in range(1 + ROUNDS)] for each in loops]
            runs.append([await _one_run(session, fleet, requests, is_paced) for fleet in fleets])
    local_ms = median(local[0] for local, _ in runs)
    shared_ms, server_ms, log_bytes = map(median, zip(*(shared for _, shared in runs), strict=True))
    of_audits = f"{local_ms:.1f} ms | {shared_ms:.1f} ms | {shared_ms / local_ms:.2f}"
    return f"{of_audits} | {server_ms:.1f} ms | {log_bytes / 1000:.0f} KB | {_stored(address)} |"


def _stored(address):
    with read_history(address) as reader:
        tally = reader.tally(Selection())
    assert (tally.audited, tally.conversations.count) == (RUNS * LOOPS * (1 + ROUNDS), RUNS * LOOPS), tally.results
    record_bytes = value_of(address, "SELECT avg(length(record)) FROM audits")
    sketch_bytes = value_of(address, "SELECT avg(length(sketch)) FROM cachewatch_sketches.conversations")
    return f"{record_bytes / 1000:.1f} KB | {sketch_bytes / 1000:.0f} KB"


class _Fleet:
    def __init__(self, replicas, takes_turns, server, address):
        self._replicas, self._takes_turns, self._server, self._address = replicas, takes_turns, server, address

    def replica_for(self, loop_number, turn):
        return self._replicas[(loop_number + turn if self._takes_turns else loop_number) % len(self._replicas)]

    def _audit_cpu_s(self):
        return sum(sum(replica.cpu_s_by_process()[1:]) for replica in self._replicas)

    async def once_idle(self):
        """Milliseconds of the audit workers and of the server, and the bytes of its write-ahead log."""
        while True:
            spent = self._audit_cpu_s()
            await asyncio.sleep(IDLE_S)
            if self._audit_cpu_s() - spent < IDLE_S / 20:
                return spent * 1000, server_cpu_s(self._server) * 1000, wal_bytes(self._address)


async def _one_run(session, fleet, requests, is_paced):
    async def send_all(number, rounds):
        for turn, (body, usage) in enumerate(rounds[1:], start=1):
            if is_paced:
                await asyncio.sleep(started + (turn * LOOPS + number) / PACED_PER_S - time.monotonic())
            await fleet.replica_for(number, turn).send(session, body, usage, batch=EVENTS_PER_WRITE)

    for number, rounds in enumerate(requests):
        await fleet.replica_for(number, 0).ready(session, *rounds[0])
    before, started = await fleet.once_idle(), time.monotonic()
    await asyncio.gather(*itertools.starmap(send_all, enumerate(requests)))
    return [(end - begin) / (LOOPS * ROUNDS) for begin, end in zip(before, await fleet.once_idle(), strict=True)]


async def writers(_session, _provider):
    print("| History | Writers | Batch | Audits a second | Writers' CPU | PostgreSQL's CPU | Per audit |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with running_server(AS_INSTALLED) as server:
        # Three writers that never pause would lock each other out of a SQLite file.
        for (is_shared, count), batch in itertools.product(((False, 1), (True, 1), (True, 3)), BATCHES):
            with tempfile.TemporaryDirectory() as folder:
                place = place_in(server.new_database() if is_shared else Path(folder))
                print(f"| {'PostgreSQL' if is_shared else 'SQLite'} | {count} | {batch:,} | ", end="", flush=True)
                print(_store_side_by_side(server, place, count, batch), flush=True)


def _store_side_by_side(server, place, count, batch):
    context = multiprocessing.get_context("spawn")
    start_line, results = context.Barrier(count + 1), context.Queue()
    for number in range(count):
        context.Process(target=_write, args=(place, number, count, batch, start_line, results)).start()
    start_line.wait()
    started, server_before = time.monotonic(), server_cpu_s(server)
    cpu_s = sum(results.get(timeout=120) for _ in range(count))
    took_s = time.monotonic() - started
    time.sleep(IDLE_S)
    server_s = server_cpu_s(server) - server_before

    with read_history(place) as reader:
        conversations = reader.latest_conversations(Selection(), STORED_AUDITS)
        assert reader.tally(Selection()).audited == sum(it.tally.audited for it in conversations) == STORED_AUDITS
    with closing(database.open_for_writing(place)) as db:
        size_kb = sql.used_bytes(db) / STORED_AUDITS / 1000
    each_ms = [f"{seconds * 1000 / STORED_AUDITS:.2f} ms" for seconds in (cpu_s, server_s)]
    return (
        f"{STORED_AUDITS / took_s:,.0f} | {each_ms[0]} | {each_ms[1] if sql.is_shared(db) else ''} | {size_kb:.1f} KB |"
    )


def _write(place, number, count, batch, start_line, results):
    """All writers share one app, one tag, one finding and every conversation, as behind a round-robin balancer."""
    fields = {"tools": [f"tool_{n}" for n in range(25)], "tags": {"release": "v1"}, "start": 1_800_000_000}
    rounds = STORED_AUDITS // LIVE_CONVERSATIONS
    loops = [loop(rounds, conversation=f"c{n}", **fields) for n in range(LIVE_CONVERSATIONS)]
    audits = list(itertools.chain.from_iterable(zip(*loops, strict=True)))[number::count]
    with closing(database.open_for_writing(place)) as db:
        start_line.wait()
        before = time.process_time()
        for chunk in sql.chunks(audits, batch):
            store.append(db, place, chunk, f"{number} {chunk[0].id}")
        store.settle(db, place)
    results.put(time.process_time() - before)
