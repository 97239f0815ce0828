"""The shipped nginx configuration in front of two real replicas. Only addresses and the log's path differ."""

import asyncio
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL

from cachewatch.config import Config
from cachewatch.demo import prompts
from cachewatch.demo.agent import Thread, broken_run
from cachewatch.demo.provider import SimulatedProvider
from cachewatch.demo.traffic import send
from cachewatch.service.service import Service
from tests.support.requirements import CHECKOUT, require_program
from tests.support.scrape import Scrape
from tests.support.servers import PATIENCE_S, eventually, free_address, running

CLIENTS = 20
"""All of them land on one replica once in half a million runs."""


@asynccontextmanager
async def nginx(folder, replica_urls, file="cachewatch.conf"):
    address = free_address()
    shipped = (CHECKOUT / "config/nginx" / file).read_text()
    for number, url in enumerate(replica_urls, 1):
        shipped = shipped.replace(f"cachewatch-{number}:8788", url.removeprefix("http://"))
    shipped = shipped.replace("listen 8788", f"listen {address}").replace("/var/log/nginx", str(folder))
    shipped = shipped.replace("/dev/stdout", str(folder / "log"))
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        f"http {{ access_log off; {temporary}\n{shipped}}}"
    )
    with running(require_program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf") as process:

        async def started():
            assert process.poll() is None
            return (folder / "pid").exists()

        await eventually("nginx", started)
        yield f"http://{address}"


@asynccontextmanager
async def replica(upstream):
    config = Config(listen="127.0.0.1:0", admin_listen="127.0.0.1:0", upstream=upstream, history={"enabled": False})
    audits = []
    async with AsyncExitStack() as life:
        service = await life.enter_async_context(Service(config, audits.append))
        yield SimpleNamespace(service=service, url=service.url, audits=audits, stop=life.aclose)


async def misses(*replicas):
    total = Counter()
    for each in replicas:
        await each.service.drain()
        total.update((await Scrape.of(each.service.admin_url)).by("app", "cache_misses_total"))
    return total


def broken_agents():
    """Each has tools of its own, so that none is a miss of another's prefix."""
    for number in range(CLIENTS):
        tool = {"name": f"agent_{number}", "input_schema": {"type": "object"}}
        for request in broken_run():
            headers = request.headers | {"x-cachewatch-app": f"agent-{number}"}
            yield replace(request, headers=headers, body=request.body | {"tools": [tool, *request.body["tools"]]})


async def test_the_misses_of_two_replicas_add_up_to_those_of_one_instance(tmp_path):
    requests = list(broken_agents())
    async with (
        SimulatedProvider() as provider,
        SimulatedProvider() as same_provider,
        replica(same_provider.url) as alone,
        replica(provider.url) as first,
        replica(provider.url) as second,
        nginx(tmp_path, [first.url, second.url]) as url,
    ):
        await asyncio.gather(send(alone.url, requests), send(url, requests))
        assert await misses(first) and await misses(second)
        assert await misses(first, second) == await misses(alone)


async def test_conversations_outlive_their_replica_without_a_false_alarm(tmp_path):
    threads = [Thread("shop", prompts.ROLE, prompts.TICKET_TOOLS) for _ in range(CLIENTS)]

    def rounds(numbers):
        for number in numbers:
            for thread in threads:
                yield thread.call("read_file", f"line {number} of {thread.session}\n" * 20, path=f"{number}.py")

    async with (
        SimulatedProvider() as provider,
        replica(provider.url) as lost,
        replica(provider.url) as survivor,
        nginx(tmp_path, [lost.url, survivor.url]) as url,
    ):
        await send(url, [thread.ask(f"Work on ticket {thread.session}.") for thread in threads])
        await send(url, rounds(range(2)))
        await lost.stop()
        await send(url, rounds(range(2, 6)))
        assert await misses(survivor) == {}
    assert lost.audits
    assert len(lost.audits) + len(survivor.audits) == 7 * CLIENTS
    assert [audit for audit in survivor.audits if audit.warning or audit.cache.zero_read] == []


@asynccontextmanager
async def plain_replicas(folder, handler, file="cachewatch.conf"):
    """For what nginx alone must get right."""
    apps = [web.Application(client_max_size=2**24), web.Application(client_max_size=2**24)]
    for app in apps:
        app.router.add_route("*", "/{path:.*}", handler)
    async with (
        TestServer(apps[0]) as first,
        TestServer(apps[1]) as second,
        nginx(folder, [f"127.0.0.1:{first.port}", f"127.0.0.1:{second.port}"], file) as url,
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(PATIENCE_S)) as session,
    ):
        yield url, session


async def name_the_replica(request):
    return web.Response(text=str(request.transport.get_extra_info("sockname")))


async def test_the_fleets_balancer_takes_turns_and_otherwise_relays_as_the_other_does(tmp_path):
    async with plain_replicas(tmp_path, name_the_replica, "fleet.conf") as (url, session):
        homes = [await (await session.post(url, headers={"x-session-id": "one"})).text() for _ in range(4)]
    assert homes[0] == homes[2] != homes[1] == homes[3]
    hashing, fleet = ((CHECKOUT / "config/nginx" / name).read_text() for name in ("cachewatch.conf", "fleet.conf"))
    assert hashing.partition("error_log")[2] == fleet.partition("error_log")[2] != ""


async def test_each_kind_of_identity_keeps_a_client_on_one_replica(tmp_path):
    async with plain_replicas(tmp_path, name_the_replica) as (url, session):

        async def homes(identity):
            """Where each client lands."""
            found = []
            for number in range(CLIENTS):
                path, headers = identity(f"client-{number}")
                async with session.post(url + path, headers=headers) as reply:
                    found.append(await reply.text())
            return found

        by_session = await homes(lambda name: ("/", {"x-session-id": name}))
        for header in ("x-claude-code-session-id", "session-id", "session_id", "x-litellm-session-id"):
            assert await homes(lambda name, h=header: ("/", {h: name, "authorization": "renewed"})) == by_session
        assert await homes(lambda name: ("/", {"x-parent-session-id": name, "x-session-id": "child"})) == by_session

        by_app = await homes(lambda name: ("/", {"x-cachewatch-app": name}))
        assert await homes(lambda name: (f"/app/{name}/v1/messages", {})) == by_app

        by_credential = await homes(lambda name: ("/", {"authorization": name}))
        for header in ("x-api-key", "api-key", "x-goog-api-key"):
            assert await homes(lambda name, h=header: ("/", {h: name})) == by_credential
        assert await homes(lambda name: (f"/?key={name}", {})) == by_credential
    assert [len(set(found)) for found in (by_session, by_app, by_credential)] == [2, 2, 2]
    assert "key=" not in (tmp_path / "cachewatch.log").read_text()


async def test_a_stream_is_not_buffered(tmp_path):
    first_event_arrived = asyncio.Event()

    async def stream(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"data: first\n\n")
        await first_event_arrived.wait()
        await response.write(b"data: last\n\n")
        return response

    app = web.Application()
    app.router.add_post("/stream", stream)
    async with (
        TestServer(app) as provider,
        replica(f"http://127.0.0.1:{provider.port}") as only,
        nginx(tmp_path, [only.url, only.url]) as url,
        aiohttp.request("POST", f"{url}/stream", timeout=aiohttp.ClientTimeout(PATIENCE_S)) as reply,
    ):
        try:
            assert await reply.content.readuntil(b"\n\n") == b"data: first\n\n"
        finally:
            first_event_arrived.set()
        assert await reply.read() == b"data: last\n\n"


async def test_large_bodies_raw_urls_and_websockets_pass(tmp_path):
    async def echo(request):
        socket = web.WebSocketResponse()
        if not socket.can_prepare(request).ok:
            return web.json_response([request.raw_path, len(await request.read())])
        await socket.prepare(request)
        await socket.send_str(await socket.receive_str())
        return socket

    path = "/model/a%2Fb//invoke?x=%20"
    async with plain_replicas(tmp_path, echo) as (url, session):
        async with session.post(URL(url + path, encoded=True), data=" " * 3_000_000) as reply:
            assert await reply.json() == [path, 3_000_000]
        async with session.ws_connect(url) as socket:
            await socket.send_str("hello")
            assert await socket.receive_str() == "hello"
