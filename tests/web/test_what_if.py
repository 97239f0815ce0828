"""The page, the API and the report replay a conversation alike."""

from urllib.parse import urljoin

import msgspec
from selectolax.lexbor import LexborHTMLParser

from cachewatch.history.database import FILE_NAME
from tests.support.agents import Agent, with_line
from tests.support.audits import loop
from tests.support.reports import report_from


async def card(client, path):
    return LexborHTMLParser(await (await client.get(path)).text()).css_first("#what-if")


def savings_shown(card):
    rows = card.css("tbody tr:not(.total)")
    return {row.css_first(".name").text(): row.css_first("td.n.effect").text() for row in rows}


async def test_all_three_replay_all_of_200_rounds(serve, tmp_path):
    agent = Agent()
    for number in range(200):
        # The only fault is early, in rounds that the page does not chart.
        agent.system = [with_line(agent.system[0], 1, f"Time: 10:{min(number, 30):02}")]
        agent.work(output=f"Result {number}.").send(read=0 if number <= 30 else "all")
    client, _ = await serve(agent.audits)
    path = f"/conversations/{agent.audits[0].conversation}"
    report = report_from(tmp_path / FILE_NAME).what_if.report
    from_api = (await (await client.get(f"/api/v1{path}")).json())["what_if"]
    shown = await card(client, path)
    lost_usd = sum(audit.cache.lost_usd for audit in agent.audits)

    best = report.remedies[0]
    assert (report.rounds, best.name, round(best.saved_usd / lost_usd, 1)) == (200, "stable_prefix", 1)
    assert from_api == msgspec.json.decode(msgspec.json.encode(report)) | {"note": None}
    assert "200 rounds replayed" in shown.text()
    assert list(savings_shown(shown)) == [remedy.title for remedy in report.remedies]
    assert savings_shown(shown)[best.title] == f"${best.saved_usd:.2f}"


async def test_past_200_rounds_the_page_offers_the_replay_by_link(serve):
    client, _ = await serve([*loop(200, conversation="short"), *loop(201, conversation="long")])
    assert "200 rounds replayed" in (await card(client, "/conversations/short")).text()
    offer = await card(client, "/conversations/long")
    link = offer.css_first("a")
    assert (link.text(), savings_shown(offer)) == ("Replay all 201 rounds", {})
    replayed = await card(client, urljoin("/conversations/long", link.attributes["href"]))
    assert "201 rounds replayed" in replayed.text()
    assert "Keep the prefix stable" in savings_shown(replayed)
