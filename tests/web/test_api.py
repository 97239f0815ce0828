import time

import pytest

from cachewatch.history.database import FILE_NAME
from cachewatch.history.totals import _sum_of_past
from tests.support.audits import MIDNIGHT, audit, loop, miss, stored
from tests.web.traffic import releases


@pytest.fixture
def site_home(home):
    return home


async def get(client, path, status=200):
    reply = await client.get(path if path.startswith("/") else f"/api/v1/{path}")
    assert reply.status == status
    return await reply.json()


async def every_page(client, path):
    pages = []
    while path:
        page = await get(client, path)
        pages.append(page["items"])
        path = page["next"]
    return pages


async def test_the_summary_follows_the_filters(serve):
    client, _ = await serve([miss(app="a"), miss(app="a", time=time.time()), audit(app="b", time=time.time())])
    spend = [
        (await get(client, f"summary{query}"))["billed"]["spend"]["usd"]
        for query in ("", "?since=24h", "?since=24h&app=a", "?app=c")
    ]
    assert spend == [0.15, 0.1, 0.05, 0]


@pytest.mark.parametrize("route", ["requests", "conversations"])
async def test_paging_gives_each_item_once_newest_first_and_keeps_the_filter(serve, route):
    audits = [audit(id=f"x{n}", conversation=f"x{n}", app="ab"[n % 2], time=MIDNIGHT + n) for n in range(8)]
    client, _ = await serve(audits)
    pages = await every_page(client, f"{route}?limit=2&app=a")
    assert [[item["id"] for item in page] for page in pages] == [["x6", "x4"], ["x2", "x0"]]


async def test_a_conversation_has_its_rounds_subagents_findings_and_tools(serve):
    client, _ = await serve([*loop(10), audit(conversation="c2", parent="c1")])
    conversation = await get(client, "conversations/c1")
    assert (conversation["requests"], conversation["window"]["used_tokens"]) == (10, 8000)
    assert conversation["summary"]["findings"][0]["after"] == "It is 10:02."
    assert conversation["what_if"]["rounds"] == 10
    rounds = await every_page(client, "conversations/c1/rounds?limit=4")
    assert [item["round"] for page in rounds for item in page] == list(range(10, 0, -1))
    assert [item["id"] for item in (await get(client, "conversations/c1/subagents"))["items"]] == ["c2"]
    assert [item["name"] for item in (await get(client, "tools"))["items"]] == ["search", "fetch"]
    assert [item["kind"] for item in (await get(client, "findings"))["items"]] == ["timestamp"]


@pytest.mark.parametrize(("most_rounds", "replayed"), [(450, 450), (160, 150)])
async def test_a_conversation_is_replayed_whole_or_says_that_it_is_not(serve, monkeypatch, most_rounds, replayed):
    monkeypatch.setattr("cachewatch.history.conversations.MAX_REPLAYED_ROUNDS", most_rounds)
    client, _ = await serve(audits := list(loop(450)))
    what_if = (await get(client, "conversations/c1"))["what_if"]
    in_part = f"Only the last {replayed} of 450 rounds were replayed and projected."
    assert what_if["note"] == (None if replayed == 450 else in_part)
    assert what_if["billed_usd"] == pytest.approx(sum(it.input_usd for it in audits[-replayed:]))
    assert what_if["baseline_peak_tokens"] == audits[-1].input_tokens


@pytest.mark.parametrize("rounds", [1, 30, 260])
async def test_the_strip_covers_the_prompt_without_gaps(serve, rounds):
    *_, last = audits = list(loop(rounds))
    client, _ = await serve(audits)
    strip = (await get(client, f"requests/{last.id}"))["strip"]
    ends = [segment["start"] + segment["tokens"] for segment in strip["segments"]]
    assert [segment["start"] for segment in strip["segments"]] == [0, *ends[:-1]]
    assert ends[-1] == strip["breakpoints"][0]["offset_tokens"] == last.usage.input_total
    assert len(ends) <= 400


async def test_there_is_no_strip_once_the_rounds_it_builds_on_are_gone(serve):
    audits = list(loop(5))[2:]
    client, _ = await serve(audits)
    assert (await get(client, f"requests/{audits[-1].id}"))["strip"] is None


async def test_excerpts_come_from_memory_only_and_can_be_switched_off(serve):
    *_, last = audits = list(loop(10))
    (live, _), (restarted, _), (switched_off, site) = await serve(audits), await serve(), await serve(excerpts=False)
    site.observe(last)
    found = [await get(client, f"requests/{last.id}") for client in (live, restarted, switched_off)]
    assert [it["cache"]["causes"][0]["before"] for it in found] == ["It is 10:01.", None, None]


async def test_the_revision_changes_with_the_history(serve, home):
    client, _ = await serve()
    before = await get(client, "status")
    stored(home, [audit()])
    assert await get(client, "status") != before


async def test_findings_have_their_state_rounds_and_the_line_to_accept_them(serve):
    client, _ = await serve(releases(MIDNIGHT))
    opened, fixed = (await get(client, "findings"))["items"]
    assert (opened["state"], fixed["state"], fixed["rounds"]) == ("open", "fixed", list(range(2, 14)))
    assert (opened["id"] in opened["accept_line"], fixed["accept_line"]) == (True, None)
    of_conversation = await get(client, "conversations/v1?what_if=0")
    assert (of_conversation["summary"]["findings"][0]["state"], of_conversation["what_if"]) == ("fixed", None)


async def test_tags_filter_and_group(serve):
    client, _ = await serve(releases(MIDNIGHT))
    assert await get(client, "tags") == {"release": ["v2", "v1"]}
    groups = (await get(client, "summary?group_by=Release"))["by_tag"]["groups"]
    assert [(group["value"], group["totals"]["lost"]["usd"]) for group in groups] == [("v1", 0.48), ("v2", 0.12)]
    [listed] = (await get(client, "conversations?tag=release=v2&until=2026-01-01T01:00:03Z"))["items"]
    assert (listed["tags"], listed["requests"], listed["selected"]["requests"]) == ({"release": ["v2"]}, 13, 3)
    assert (await get(client, "timeline?tag=release=v1&tag=release=v2"))["steps"] == []


@pytest.mark.parametrize("query", ["until=then", "tag=release", "sort=size", f"q={'x' * 201}", "group_by=a/b"])
async def test_a_bad_filter_is_named(serve, query):
    client, _ = await serve([audit()])
    assert query.split("=")[1][:20] in await (await client.get(f"/?{query}")).text()
    assert (await client.get(f"/?{query}")).status == 400


@pytest.mark.parametrize("query", ["limit=0", "limit=201", "limit=²", "offset=-1", f"offset={'9' * 30}", "since=soon"])
async def test_a_bad_parameter_is_named(serve, query):
    client, _ = await serve()
    assert query.split("=")[1][:20] in (await get(client, f"requests?{query}", 400))["message"]


@pytest.mark.parametrize("path", ["requests/x", "conversations/%ED%A0%80", "conversations/'%20OR%201/rounds"])
async def test_an_unknown_id_is_not_found(serve, path):
    client, _ = await serve([audit()])
    await get(client, path, 404)


@pytest.mark.parametrize("home", ["sqlite"], indirect=True)
async def test_a_disabled_or_damaged_history_is_explained(serve, tmp_path):
    (tmp_path / FILE_NAME).write_text("not a database" * 100)
    (damaged, _), (disabled, _) = await serve(), await serve(history={"enabled": False})
    for client, words in ((damaged, "is damaged"), (disabled, "history.enabled")):
        assert words in (await get(client, "summary", 503))["message"]
        assert words in await (await client.get("/")).text()


async def test_the_root_needs_no_slash_and_an_unknown_route_answers_in_json(serve):
    client, _ = await serve()
    assert await get(client, "/api/v1") == await get(client, "/api/v1/")
    assert "lists them" in (await get(client, "finding/1", status=404))["message"]


async def test_the_past_is_summed_before_the_first_page_asks(serve):
    _sum_of_past.cache_clear()
    client, _ = await serve([audit(), audit(time=time.time())])
    await get(client, "summary")
    assert _sum_of_past.cache_info()[:2] == (1, 2)  # Once without the outputs and once with them.
