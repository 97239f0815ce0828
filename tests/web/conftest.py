import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from cachewatch.config import Config
from cachewatch.web.site import Site
from tests.support.audits import stored


@pytest.fixture
async def serve(tmp_path):
    """Starts a site over a history of the given audits. It listens on loopback whatever `admin_listen` says."""
    clients = []

    async def start(audits=(), **settings):
        site, audits = Site(Config(data_dir=tmp_path, **settings)), list(audits)
        if audits:
            stored(tmp_path, audits)
        for audit in audits:
            site.observe(audit)
        app = web.Application()
        app.router.add_get("/healthz", healthy)
        site.attach(app)
        clients.append(client := TestClient(TestServer(app)))
        await client.start_server()
        return client, site

    yield start
    for client in clients:
        await client.close()


async def healthy(_request):
    return web.Response(text="ok")
