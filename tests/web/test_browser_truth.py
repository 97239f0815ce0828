"""In Chromium: the pages tell the truth about a run, and let one find it. `traffic.py` has the runs."""

import json
import re
import time
from contextlib import asynccontextmanager
from typing import NamedTuple

import pytest
import pytest_asyncio
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer
from click.testing import CliRunner
from playwright.async_api import expect

from cachewatch.cli.main import main
from cachewatch.config import Config
from cachewatch.history.database import FILE_NAME
from cachewatch.text import dollars
from cachewatch.web.site import Site
from tests.support.audits import audit, stored
from tests.support.reports import report_from
from tests.web.traffic import CLOCK_ID, LINES, all_traffic

pytestmark = pytest.mark.asyncio(loop_scope="module")

PHONE = {"width": 375, "height": 700}
PATIENCE_MS = 30_000


class Served(NamedTuple):
    url: str
    folder: object
    audits: dict

    def conversation(self, app, index=0):
        return f"{self.url}/conversations/{self.audits[app][index].conversation}"

    def request(self, app, index=-1):
        return f"{self.url}/requests/{self.audits[app][index].id}"

    def report(self, *options):
        result = CliRunner().invoke(main, ["report", "--data-dir", str(self.folder), *options])
        assert result.exit_code == 0, result.output
        return result.stdout


@asynccontextmanager
async def serving(folder, seen=(), **settings):
    site, app = Site(Config(data_dir=folder, **settings)), web.Application()
    for each in seen:
        site.observe(each)
    site.attach(app)
    async with TestServer(app) as server:
        yield f"http://127.0.0.1:{server.port}"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    folder, by_app = tmp_path_factory.mktemp("history"), all_traffic(time.time())
    audits = [each for of_app in by_app.values() for each in of_app]
    stored(folder, audits)
    async with serving(folder, audits) as url:
        yield Served(url, folder, by_app)


async def texts(page, selector):
    return [" ".join(text.split()) for text in await page.locator(selector).all_text_contents()]


async def breakdown(page):
    names, sizes = await texts(page, ".breakdown dt"), await texts(page, ".breakdown dd")
    return {name: int(size.replace(",", "")) for name, size in zip(names, sizes, strict=True)}


async def test_the_what_if_of_200_rounds_is_that_of_the_report(page, site):
    await page.goto(site.conversation("long"))
    remedies = report_from(site.folder / FILE_NAME, "long").what_if.report.remedies
    await expect(page.locator("#what-if")).to_contain_text("200 rounds replayed")
    assert await texts(page, "#what-if td.effect") == [dollars(remedy.saved_usd) for remedy in remedies]


async def test_a_break_before_the_charted_rounds_is_named_and_linked(page, site):
    await page.goto(site.conversation("long"))
    await expect(page.locator("#rounds h2").first).to_contain_text("Rounds 81 to 200 of 200")
    await expect(page.locator("#uncharted")).to_contain_text("3 misses")
    await expect(page.locator("#findings .rounds")).to_have_text("rounds 3-5")
    await page.locator(".sightings").get_by_role("link", name="round 4").click()
    await expect(page.locator("h1")).to_contain_text("Round 4 of")


async def test_each_call_that_went_wrong_has_a_mark_a_row_and_a_count(page, site):
    await page.goto(site.conversation("failing"))
    await expect(page.locator(".by-state use[href='#mark-error']")).to_have_count(8)
    rows = " ".join(await texts(page, "#errors tbody tr"))
    assert re.findall(r"status (\d+)", rows) == ["529", "502", "429", "400"]
    await expect(page.locator("#round-list .badge.ok")).to_have_count(1)
    await page.goto(f"{site.url}/?app=failing")
    await expect(page.locator("#latest .columns use[href='#mark-error']")).to_have_count(8)
    await expect(page.locator("#conversations")).to_contain_text("8 errors")


async def test_a_stream_that_is_not_whole_is_explained(page, site):
    for index, words in enumerate(["cut off", "left by the client", "an error event", "last event"], -4):
        await page.goto(site.request("failing", index))
        await expect(page.locator("#cut")).to_contain_text(words)
        await expect(page.locator(".figures")).to_contain_text("with at least 1 output token")


async def test_a_round_with_no_usage_is_marked_and_sized_like_its_neighbours(page, site):
    await page.goto(site.conversation("no_usage"))
    await expect(page.locator(".by-section use[href='#mark-estimate']")).to_have_count(1)
    await expect(page.get_by_role("link", name="Fullest")).to_have_count(0)
    await page.locator(".by-section a").nth(2).click()
    await expect(page.locator("#estimated")).to_be_visible()
    await expect(page.locator("#window .ruled")).to_contain_text("From cacheunknown")
    _, before, _, after = (each.input_tokens for each in site.audits["no_usage"])
    assert before <= sum((await breakdown(page)).values()) <= after * 1.02


async def test_the_ring_of_a_server_tool_agrees_with_its_breakdown(page, site):
    await page.goto(site.request("server_tool"))
    used = int((await page.locator(".ring").get_attribute("aria-label")).split()[0].replace(",", ""))
    assert sum((await breakdown(page)).values()) == used < 10_000
    await expect(page.locator("#window")).to_contain_text(f"Another {115_886 - used:,} tokens were billed as unseen")


async def test_a_compaction_by_the_provider_is_said_once_with_the_tokens_freed(page, site):
    await page.goto(site.conversation("compacted"))
    await expect(page.locator(".heading")).to_contain_text("6 rounds")
    await expect(page.locator("#rounds")).to_contain_text("Compacted (auto) once: 3,000 tokens freed")
    await page.locator(".by-section a:has(use[href='#mark-room'])").click()
    await expect(page.locator("#room")).to_contain_text("compacted (auto): 3,000 tokens freed")
    await expect(page.locator("#window")).to_contain_text("Unseen tokens are")
    assert sum((await breakdown(page)).values()) == 4000


async def test_runs_are_found_by_session_project_and_trace_and_can_be_sorted(page, site):
    await page.goto(f"{site.url}/conversations?app=runs")
    listed = page.locator("tbody .id")
    await expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"session-4-of-5\s*project=blog_%"))
    await expect(page.locator("td.started time")).to_have_count(5)
    for text, found in [("SESSION-3", [3]), ("project=shop", [1, 0]), (f"{2:032x}", [2]), ("%", [4, 3, 2])]:
        await page.get_by_role("searchbox").fill(text)
        await page.keyboard.press("Enter")
        await expect(listed).to_have_text([f"runs-r{n}" for n in found])
    await page.get_by_role("link", name="Spend").click()
    await expect(listed).to_have_text(["runs-r2", "runs-r3", "runs-r4"])


async def test_a_parent_without_tools_has_its_subagents_and_a_total_with_them(page, site):
    own, total = site.audits["family"][0].cost_usd, sum(each.cost_usd for each in site.audits["family"])
    await page.goto(f"{site.url}/conversations?app=family")
    await expect(page.locator(".depth-1")).to_have_count(2)
    await expect(page.locator(".depth-0 .spend")).to_have_text(f"{dollars(total)}{dollars(own)} its own")
    await page.locator(".depth-0 a").click()
    await expect(page.locator("#with-subagents")).to_contain_text(f"2 subagents: {dollars(total)}")


async def test_a_tool_that_another_conversation_of_the_run_called_is_not_to_be_removed(page, site):
    await page.goto(site.conversation("family", -1))
    advice = await page.locator("#candidates .entry", has_text="Never called").inner_text()
    assert ("write" in advice, "search" in advice) == (True, False)


@pytest.mark.parametrize(
    ("app", "struck_out", "new"),
    [
        ("inserted", [], ["Answer in French."]),
        ("deleted", [LINES[6]], []),
        ("spaced", [], ["·"]),
        ("twice", [], ["Be brief.", "Be kind."]),
        ("adjacent", [], ["Be brief.", "Be kind."]),
    ],
)
async def test_the_diff_shows_what_changed_and_nothing_else(page, site, app, struck_out, new):
    for address in (site.request(app), f"{site.url}/findings?app={app}"):
        await page.goto(address)
        assert (await texts(page, ".before mark"), await texts(page, ".after mark")) == (struck_out, new)


async def test_the_app_and_the_period_stay_and_rows_follow_them(page, site):
    await page.goto(site.url)
    await page.locator("#apps summary").click()
    await page.locator("#apps").get_by_role("link", name="periods").click()
    await page.get_by_role("link", name="1 h", exact=True).click()
    await expect(page.locator("#conversations td.rounds, #conversations td.spend")).to_have_text(["2 of 4", "$0.10"])
    for link in ("#findings h3 a", "#latest .columns a", "#conversations td a"):
        await page.locator(link).first.click()
        await expect(page).to_have_url(re.compile(r"/(requests|conversations)/.*\?app=periods&since=1h$"))
        await page.get_by_role("link", name="Overview").click()
        await expect(page.locator("#apps summary")).to_have_text("periods")


@pytest.mark.parametrize("period", [{"since": "1h"}, {"since": "2h", "until": "1h"}])
async def test_a_period_has_the_figures_of_the_report(page, site, period):
    report = json.loads(site.report("--format", "json", *(f"--{name}={value}" for name, value in period.items())))
    await page.goto(site.url)
    await page.locator("#period summary").click()
    for name, value in period.items():
        await page.locator(f"#period [name={name}]").fill(value)
    await page.get_by_role("button", name="Apply").click()
    await expect(page.locator("#spend strong, #lost strong")).to_have_text(["$0.10", "$0.0600"])
    assert (report["billed"]["spend"]["usd"], report["billed"]["lost"]["usd"]) == (0.1, 0.06)


async def test_a_release_is_seen_over_time_grouped_and_filtered(page, site):
    await page.goto(f"{site.url}/?app=releases")
    bars = " ".join(await texts(page, "#timeline a title"))
    assert round(sum(map(float, re.findall(r"\$([\d.]+) lost", bars))), 2) == 12 * 0.04 + 12 * 0.01
    await page.locator("#tags summary").click()
    await page.get_by_role("link", name="Group by release").click()
    await expect(page.locator("#groups td.bad")).to_have_text(["$0.48", "$0.12"])
    await page.locator("#groups").get_by_role("link", name="v2").click()
    await expect(page.locator("#lost strong")).to_have_text("$0.12")
    await page.get_by_role("link", name="Remove release=v2").click()
    await page.locator("#timeline a").first.click()
    await expect(page).to_have_url(re.compile("until="))
    await expect(page.locator("#conversations .id")).to_have_text(["releases-v1"])


async def test_a_fixed_finding_comes_last_and_is_not_red_on_any_page(page, site, tmp_path):
    report = tmp_path / "report.html"
    report.write_text(site.report("--format=html", "--app=releases", "--group-by=release"), encoding="utf-8")
    for address in (f"{site.url}/?app=releases", f"{site.url}/findings?app=releases", report.as_uri()):
        await page.goto(address)
        await expect(page.locator("#findings .state")).to_have_text(["open", "fixed"])
        await expect(page.locator(".fixed .standing")).to_contain_text("saves $0.48 a run")
        red = await page.locator(".open .amount strong").evaluate("it => getComputedStyle(it).color")
    await expect(page.locator("#groups td.name")).to_have_text(["v1", "v2"])
    for address in (report.as_uri(), site.conversation("releases"), site.request("releases", 5)):
        await page.goto(address)
        await expect(page.locator(".fixed .id")).to_have_text(CLOCK_ID)
        await expect(page.locator(".fixed .amount strong")).not_to_have_css("color", red)


async def test_the_line_to_paste_accepts_the_finding(page, site):
    await page.goto(f"{site.url}/findings?app=releases")
    await page.get_by_text("Accept this cost").click()
    accepted = yaml.safe_load(await page.locator(".accept pre").inner_text())
    async with serving(site.folder, accepted=accepted) as url:
        await page.goto(f"{url}/conversations/releases-v2")
        await expect(page.locator(".accepted .standing")).to_have_text("Acceptedsay why")
        await page.goto("about:blank")


async def test_an_assumed_price_and_window_are_marked(page, site):
    await page.goto(f"{site.url}/conversations?app=unlisted")
    await expect(page.locator("tbody td", has_text="assumed")).to_have_count(2)
    await page.locator("tbody a").click()
    await expect(page.locator("#spend h2")).to_have_text("Spend (assumed)")
    await expect(page.locator("#window")).to_contain_text("size is assumed from claude-sonnet")


async def test_a_wrong_token_is_refused_in_words_and_leaves_the_address(browser, site):
    async with serving(site.folder, admin_token="right") as url, await browser.new_context() as context:
        page = await context.new_page()
        await page.goto(f"{url}/tools?app=runs")
        await expect(page.get_by_role("alert")).to_have_count(0)
        await page.get_by_label("Token").fill("mistaken")
        await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_contain_text("wrong")
        assert "mistaken" not in page.url
        await page.get_by_label("Token").fill("right")
        await page.keyboard.press("Enter")
        await expect(page).to_have_url(f"{url}/tools?app=runs")


async def test_a_phone_has_time_loss_and_spend_in_sight_and_marks_to_tap(browser, site):
    async with await browser.new_context(viewport=PHONE, has_touch=True, is_mobile=True) as context:
        page = await context.new_page()
        await page.goto(f"{site.url}/conversations?app=periods")
        for cell in ("started", "lost", "spend"):
            await expect(page.locator(f"td.{cell}").first).to_be_in_viewport(ratio=1)
        await page.goto(f"{site.conversation('long')}?offset=80")
        mark = page.locator(".marked a", has_text="round 4")
        box = await mark.bounding_box()
        assert min(box["width"], box["height"]) >= 40
        await mark.tap()
        await expect(page.locator("h1")).to_contain_text("Round 4 of")
        for address in (site.url, site.conversation("failing"), f"{site.url}/tools", f"{site.url}/?group_by=release"):
            await page.goto(address)
            cut_off = "tables => tables.filter(it => it.scrollWidth > it.clientWidth).map(it => it.parentNode.id)"
            assert await page.locator(".scroll").evaluate_all(cut_off) == [], address


async def test_the_app_menu_holds_still_during_an_update_and_closes_on_escape(page, tmp_path):
    stored(tmp_path, [audit(app="b"), audit(app="c")])
    async with serving(tmp_path) as url:
        await page.clock.install()
        await page.goto(url)
        await expect(page.locator("#live")).to_have_text("live")
        await page.locator("#apps summary").click()
        stored(tmp_path, [audit(app="a")])
        await page.clock.run_for(2000)
        await expect(page.locator("#live")).to_have_text("paused", timeout=PATIENCE_MS)
        await expect(page.locator("#apps a")).to_have_text(["All apps", "b", "c"])
        await page.keyboard.press("Escape")
        await expect(page.locator("#apps div")).to_be_hidden()
        await page.goto("about:blank")


async def test_backticks_become_code_and_nothing_else_becomes_markup(page, site):
    await page.goto(f"{site.url}/findings?app=periods")
    await expect(page.locator(".fix span")).to_have_text("Set cache_control on <b>it</b>.")
    await expect(page.locator(".fix span *")).to_have_text(["cache_control"])


async def test_an_empty_filter_says_so_and_offers_to_clear_itself(page, site):
    await page.goto(f"{site.url}/?app=runs&since=1h")
    await expect(page.locator("main")).not_to_contain_text("Point your agent")
    await page.get_by_role("link", name="Clear the filters").click()
    await expect(page.locator("#spend")).to_be_visible()


async def test_tools_has_the_total_of_the_definitions(page, site):
    await page.goto(f"{site.url}/tools?app=releases")
    await expect(page.locator("#definitions .card").first).to_contain_text("400tokens in 2 tools")


async def test_after_a_restart_a_finding_says_why_it_has_no_excerpt(page, site):
    await page.goto(f"{site.url}/findings?app=twice")
    await expect(page.locator(".no-excerpt")).to_have_count(0)
    async with serving(site.folder) as url:
        await page.goto(f"{url}/findings?app=twice")
        await expect(page.locator(".no-excerpt")).to_contain_text("gone after a restart")
        await page.goto("about:blank")
