import re

import pytest
from msgspec.structs import replace
from selectolax.lexbor import LexborHTMLParser

from cachewatch.records import Audit, CacheReport, SectionTokens, WindowEvent, WindowReport
from cachewatch.web import charts, pages
from tests.support.audits import MIDNIGHT, audit, compaction, culprit, loop, miss, too_short, unpriced_miss


@pytest.fixture
def site_home(home):
    return home


async def page(client, path):
    reply = await client.get(path)
    assert reply.status == 200
    return LexborHTMLParser(await reply.text())


def texts(document, selector):
    return [" ".join(node.text().split()) for node in document.css(selector)]


@pytest.mark.parametrize(("upstream", "route"), [(None, "/anthropic"), ("http://127.0.0.1:1", "")])
async def test_the_empty_state_names_the_real_proxy_url(serve, upstream, route):
    client, site = await serve([Audit(result="unparsed", reason="not JSON")], upstream=upstream)
    site.proxy_url = "http://127.0.0.1:4321"
    [message] = texts(await page(client, "/"), "#empty")
    assert f"ANTHROPIC_BASE_URL=http://127.0.0.1:4321{route} " in message
    assert "not JSON" in message


@pytest.mark.parametrize(
    ("are_assumed", "words", "pins"), [(False, "Breakpoints after token", 1), (True, "were not recorded", 0)]
)
async def test_only_breakpoints_that_were_recorded_are_drawn(serve, are_assumed, words, pins):
    [only] = loop(1)
    client, _ = await serve([replace(only, trace=replace(only.trace, markers_are_assumed=are_assumed))])
    request = await page(client, f"/requests/{only.id}")
    assert words in texts(request, "#strip")[0]
    assert len(request.css("#strip .breakpoint")) == pins


async def test_the_overview_has_the_totals_and_the_ranked_findings(serve):
    client, _ = await serve([audit(), miss(), miss(culprit("expired", None, lost_usd=1.5)), miss(compaction())])
    overview = await page(client, "/")
    assert texts(overview, ".figures strong") == ["$0.20", "22%", "$1.53", "$0.00"]
    assert texts(overview, "#findings .loss strong") == ["$1.50", "$0.0300"]
    assert len(overview.css("#findings .deliberate")) == 1


async def test_misses_and_compactions_have_different_marks(serve):
    cleared = audit(window=WindowReport(100, event=WindowEvent("cleared", 5000, 0.0)))
    client, _ = await serve([audit(), miss(), miss(compaction()), cleared, miss(compaction(), culprit())])
    conversation = await page(client, "/conversations/c1")
    marks = [node.attributes["href"] for node in conversation.css(".by-state use")]
    assert marks == ["#mark-miss", "#mark-room", "#mark-room", "#mark-miss"]
    assert texts(conversation, "#round-list td:nth-child(7)") == ["$0.0300", "", "", "$0.0300", ""]


@pytest.mark.parametrize("state", ["ok", "near", "full"])
async def test_the_ring_names_its_state_in_words(serve, state):
    client, _ = await serve([audit(window=WindowReport(150_000, 200_000, 75, 50_000, state))])
    conversation = await page(client, "/conversations/c1")
    assert texts(conversation, f"#window .badge, .ring.{state} text") == [state, "75%", "150k of 200k"]


async def test_subagents_are_listed_under_their_parent(serve):
    family = [("main", None), ("child", "main"), ("other", None), ("grandchild", "child")]
    client, _ = await serve(audit(conversation=c, parent=p, time=MIDNIGHT + n) for n, (c, p) in enumerate(family))
    listed = await page(client, "/conversations")
    assert texts(listed, "tbody .id") == ["main", "child", "grandchild", "other"]
    assert texts(listed, ".depth-2 code") == ["grandchild"]
    assert texts(await page(client, "/conversations/main"), "#subagents code") == ["child", "grandchild"]


async def test_earlier_rounds_are_a_link_away(serve):
    client, _ = await serve(loop(pages.CHARTED_REQUESTS + 3))
    link = (await page(client, "/conversations/c1")).css_first("#rounds a[rel=next]").attributes["href"]
    assert texts(await page(client, link), "#round-list td a") == ["Round 3", "Round 2", "Round 1"]


@pytest.mark.parametrize(
    "sparse",
    [
        Audit(id="x", conversation="c1", round=1, api="gemini"),
        audit(id="x", tokens=0, read=0, time=None, model=None),
        audit(id="x", usage=None, estimated=True, cache=CacheReport("unknown"), window=WindowReport(0)),
        unpriced_miss(id="x"),
        too_short(id="x"),
    ],
)
async def test_every_page_copes_with_what_an_audit_may_lack(serve, sparse):
    client, _ = await serve([sparse])
    for path in pages.ROUTES:
        document = await page(client, path.replace("{id}", "x" if "requests" in path else "c1"))
        assert not re.search(r"(?<!/)None", document.css_first("main").text())  # The builder has it in an id.


@pytest.mark.parametrize(
    ("text", "other", "parts"),
    [("at 10:01.", "at 10:02.", ("at 10:0", "1", ".")), ("aa", "aaa", ("aa", "", "")), ("a", None, ("", "a", ""))],
)
def test_the_changed_part_of_an_excerpt(text, other, parts):
    assert charts.changed_part(text, other) == parts


async def test_a_request_whose_cache_use_is_unknown_is_not_drawn_as_uncached(serve):
    silent = audit(
        id="silent", read=0, cache=CacheReport(verdict="unknown"), sections={"user": SectionTokens(0, 0, 10_000)}
    )
    client, _ = await serve([silent])
    bars = (await page(client, "/")).css(".by-state a rect")
    assert [bar.attributes["fill"] for bar in bars] == ["url(#fill-unknown)"]


async def test_the_overview_and_the_request_say_what_telemetry_leaves_out(serve):
    client, _ = await serve([audit(id="lacking", omitted=("cached_input",))])
    words = "leaves out all cached tokens, so the spend may be far too low."
    assert f"The telemetry of 1 request ($0.0500) {words}" in " ".join(texts(await page(client, "/"), ".caveats"))
    assert texts(await page(client, "/requests/lacking"), "#omitted") == [f"The telemetry of this request {words}"]
