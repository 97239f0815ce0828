"""The pages in Chromium, under their real Content Security Policy."""

import os
import re
import subprocess
import sys

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from cachewatch.config import Config, WhatIf
from cachewatch.history.reader import Selection, read_history
from cachewatch.reports.as_html import render_report
from cachewatch.reports.report import build_report
from cachewatch.text import printable
from cachewatch.web.site import Site
from tests.support.audits import HOSTILE, culprit, loop, miss, stored
from tests.support.servers import running

pytestmark = pytest.mark.asyncio(loop_scope="module")

PATIENCE_MS = 30_000


@pytest.fixture(scope="module")
def demo(browser, tmp_path_factory):
    command = sys.executable, "-m", "cachewatch", "demo", "--admin-listen", "127.0.0.1:0"
    environment = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("demo"))}
    with running(*command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        yield next(found[0] for line in process.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))


@pytest_asyncio.fixture(loop_scope="module")
async def own_site(tmp_path):
    site, app = Site(Config(data_dir=tmp_path)), web.Application()
    site.attach(app)
    async with TestServer(app) as server:
        yield site, f"http://127.0.0.1:{server.port}"


async def test_the_top_finding_leads_to_the_change_and_to_its_conversation(page, demo):
    await page.goto(demo)
    top = page.locator("#findings .loss").first
    await expect(top).to_contain_text("demo-broken")
    await expect(top.locator(".fix")).to_be_visible()

    await page.get_by_role("link", name="A timestamp changes in the system prompt").first.click()
    await expect(page.locator("#strip .break text")).to_contain_text("break at token")
    await expect(page.locator("#strip .breakpoint circle").first).to_be_visible()
    await expect(page.locator("#causes .after mark").first).not_to_be_empty()

    await page.locator("h1 a").click()
    await expect(page.locator(".by-section use[href='#mark-miss']").first).to_be_visible()
    await expect(page.locator("#what-if .saves").first).to_be_visible()
    for card in ("#window", "#position", "#carriers", "#subagents"):
        await expect(page.locator(card)).to_be_visible()


async def test_the_long_conversation_shows_its_compaction_and_how_full_it_was(page, demo):
    await page.goto(f"{demo}/conversations?app=demo-long")
    await page.locator(".depth-0 a").first.click()
    await expect(page.locator(".by-state use[href='#mark-room']").first).to_be_visible()
    arc = page.locator(".ring .arc")
    calm = await arc.evaluate("arc => getComputedStyle(arc).stroke")
    await page.get_by_role("link", name="Fullest").click()
    await expect(page.locator("#window .badge")).to_have_text(re.compile("near|full"))
    await expect(arc).not_to_have_css("stroke", calm)


async def test_tools_are_listed_by_server_and_by_name(page, demo):
    await page.goto(demo)
    await page.get_by_role("link", name="Tools", exact=True).click()
    await expect(page.locator("#comparison")).to_contain_text("×")
    await expect(page.locator("#servers tbody tr").first).to_be_visible()


async def test_no_page_is_wider_than_a_phone(page, demo):
    await page.set_viewport_size({"width": 375, "height": 700})
    await page.goto(demo)
    links = [await page.locator(it).first.get_attribute("href") for it in ("#findings h3 a", "#conversations td a")]
    for path in ("/", "/findings", "/conversations", "/tools", *links):
        await page.goto(demo + path)
        assert await page.evaluate("document.documentElement.scrollWidth") <= 375, path


async def test_the_page_follows_the_colour_scheme(page, demo):
    await page.goto(demo)
    brightness = []
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        colour = await page.evaluate("getComputedStyle(document.body).backgroundColor")
        brightness.append(int(re.search(r"\d+", colour)[0]))
    assert brightness[0] > 200 > 50 > brightness[1]


async def test_the_empty_page_fills_by_itself(page, own_site, tmp_path):
    await page.goto(own_site[1])
    await expect(page.locator("#empty")).to_be_visible()
    stored(tmp_path, [miss()])
    await expect(page.locator("#lost strong")).to_have_text("$0.0300", timeout=PATIENCE_MS)


async def test_a_name_with_html_and_terminal_escapes_stays_text(page, own_site, tmp_path):
    site, url = own_site
    hostile = culprit(path=HOSTILE, detail=HOSTILE, fix=HOSTILE, before=HOSTILE, after=HOSTILE * 2)
    names = {"app": HOSTILE, "model": HOSTILE}
    audits = [*loop(3, tools=(HOSTILE, HOSTILE + "2"), **names), miss(hostile, **names)]
    site.observe(audits[-1])
    with read_history(stored(tmp_path, audits)) as reader:
        report = build_report(reader, Selection(), reader.tally(Selection()), HOSTILE, WhatIf())
    (tmp_path / "report.html").write_text(render_report(report), encoding="utf-8")

    paths = ["/", "/findings", "/tools", "/conversations", "/conversations/c1"]
    paths += [f"/requests/{it.id}" for it in audits[-2:]]
    for address in (*(url + path for path in paths), (tmp_path / "report.html").as_uri()):
        await page.goto(address)
        assert printable(HOSTILE) in await page.locator("main").inner_text(), address
        assert await page.locator("img").count() == 0
        assert not {"\x1b", "\x9b"} & set(await page.content())
