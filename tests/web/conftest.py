import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from playwright.async_api import async_playwright

from cachewatch.config import Config
from cachewatch.web.site import Site
from tests.support.audits import settings_for, stored
from tests.support.requirements import require_program


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    chromium = require_program("chromium")
    async with async_playwright() as playwright:
        # No name resolves, so neither a page nor Chromium itself can reach beyond loopback.
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield await playwright.chromium.launch(executable_path=chromium, args=[rules, "--no-proxy-server"])


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """Fails the test on any console error, which includes whatever the policy blocked."""
    async with await browser.new_context() as context:
        page, errors = await context.new_page(), []
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def site_home(tmp_path):
    """A module whose tests are to run on both databases overrides it with `home`."""
    return tmp_path


@pytest.fixture
async def serve(tmp_path, site_home):
    """Starts a site over a history of the given audits. It listens on loopback whatever `admin_listen` says."""
    clients = []

    async def start(audits=(), **settings):
        site, audits = Site(Config(**settings_for(site_home, tmp_path) | settings)), list(audits)
        if audits:
            stored(site_home, audits)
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
