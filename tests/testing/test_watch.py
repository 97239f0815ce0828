import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import anthropic
import httpx
import httpx2
import pytest
import respx
import vcr
from aiohttp import web
from aiohttp.test_utils import TestServer
from google import genai

from cachewatch import CacheFailure, CacheWatch, Gate, UserError
from cachewatch.demo.provider import REPLY, SimulatedProvider
from tests.testing import agents
from tests.testing.agents import RULES, URL, body, broken, canned, healthy, on_anthropic

HERE = Path(__file__).parent
SOURCE = f"agents.py:{broken.__code__.co_firstlineno + 1}"


def failure_of(action, **options):
    with pytest.raises(CacheFailure) as caught, CacheWatch(source=HERE, **options):
        action()
    return str(caught.value)


def verdicts(watch):
    return [(audit.cache.verdict, audit.cache.predicted) for audit in watch.audits()]


@pytest.mark.parametrize("tokens", [None, 0, 10])
@pytest.mark.parametrize("agent", [on_anthropic, agents.on_openai, agents.on_responses, agents.on_gemini])
def test_behind_a_mock_a_broken_agent_fails_at_its_line_and_a_healthy_one_passes(agent, tokens):
    message = failure_of(lambda: agent(broken, canned(tokens)))
    assert f"{SOURCE}: A timestamp changes in the system prompt" in message
    assert re.search(r"finding [0-9a-f]{12};.*\(predicted\)", message)
    assert "Fix: " in message
    with CacheWatch() as watch:
        agent(healthy, canned(tokens))
    assert verdicts(watch) == [("cold", True), ("hit", True), ("hit", True)]
    assert [audit.round for audit in watch.audits()] == [1, 2, 3]


def test_a_clock_that_has_not_ticked_yet_fails():
    now = datetime.now(UTC).strftime("%Y-%m-%d %H:%M")
    message = failure_of(lambda: on_anthropic(lambda _: f"Current time: {now}\n{RULES}", canned()))
    assert "It shows the time of the request" in message


def test_an_accepted_finding_passes_and_stays_listed(tmp_path):
    entry = failure_of(lambda: on_anthropic(broken, canned())).partition("in the config: ")[2].splitlines()[0]
    (tmp_path / "c.yaml").write_text(f"accepted:\n{entry}")
    with CacheWatch(config=tmp_path / "c.yaml", source=None) as watch:
        on_anthropic(broken, canned())
    assert [finding.state for finding in watch.findings()] == ["accepted"]


def test_another_gate_decides():
    message = failure_of(lambda: on_anthropic(healthy, canned()), gate=Gate(min_cache_share=0.9))
    assert "was read from cache, below" in message


def test_a_block_without_a_call_fails():
    assert "no call to a model" in failure_of(lambda: httpx2.Client(transport=canned()).post(f"{URL}/other"))


def test_an_error_of_the_block_is_not_hidden():
    with pytest.raises(KeyError), CacheWatch():
        raise KeyError


@pytest.mark.parametrize(
    "options", [{"usage": "x"}, {"gate": Gate(fail_on=("timestamps",))}, {"source": "absent"}, {"config": "absent"}]
)
def test_bad_settings_are_refused(options):
    with pytest.raises(UserError):
        CacheWatch(**options)


def test_respx_and_plain_httpx():
    def agent():
        for number in range(2):
            httpx.post(f"{URL}/v1/messages", json=body(broken, number))

    with respx.mock:
        respx.post(f"{URL}/v1/messages").respond(json={})
        assert SOURCE in failure_of(agent)


def test_calls_from_threads_are_all_seen_and_their_overlap_is_no_finding():
    with CacheWatch() as watch, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: on_anthropic(healthy, canned()), range(4)))
    assert len(watch.audits()) == 12


async def test_a_providers_usage_is_believed_also_from_async_streams():
    async with SimulatedProvider() as provider, anthropic.AsyncAnthropic(api_key="k", base_url=provider.url) as client:
        with CacheWatch() as watch:
            for number in range(2):
                async with client.messages.stream(**body(healthy, number)) as stream:
                    assert await stream.get_final_text() == REPLY
    assert verdicts(watch) == [("cold", False), ("hit", False)]
    watch.usage = "predicted"
    assert verdicts(watch) == [("cold", True), ("hit", True)]


async def test_geminis_async_client_is_seen_when_it_uses_httpx():
    options = {"base_url": URL, "httpx_async_client": httpx2.AsyncClient(transport=canned())}
    client = genai.Client(api_key="k", http_options=options)
    with CacheWatch() as watch:
        await client.aio.models.generate_content(model="gemini-2.5-flash", contents=RULES)
    assert verdicts(watch) == [("cold", True)]


@pytest.mark.parametrize("tokens", [0, 10, 6000])
async def test_canned_usage_from_a_socket_is_not_believed(tokens):
    async def answer(_request):
        return web.json_response({"usage": {"input_tokens": tokens, "cache_read_input_tokens": 0, "output_tokens": 1}})

    app = web.Application()
    app.router.add_post("/v1/messages", answer)
    async with TestServer(app) as server:
        with CacheWatch() as watch:
            await asyncio.to_thread(on_anthropic, healthy, url=str(server.make_url("")))
    assert verdicts(watch) == [("cold", True), ("hit", True), ("hit", True)]


async def test_a_cassette_of_a_healthy_run_does_not_hide_a_regression(tmp_path):
    tape = str(tmp_path / "tape.yaml")
    async with SimulatedProvider() as provider:
        with vcr.use_cassette(tape), CacheWatch():
            await asyncio.to_thread(on_anthropic, healthy, url=provider.url)
    with vcr.use_cassette(tape, record_mode="none"):
        assert SOURCE in failure_of(lambda: on_anthropic(broken, url=provider.url))
    with vcr.use_cassette(tape, record_mode="none"), CacheWatch(usage="reported") as watch:
        on_anthropic(healthy, url=provider.url)
    assert verdicts(watch) == [("cold", False), ("hit", False), ("hit", False)]
