import asyncio

import aiohttp
import anthropic
import pytest

from cachewatch.demo.provider import REPLY, SimulatedProvider
from cachewatch.errors import UserError

RULES = "Answer from the handbook only. " * 300


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def marked(text, ttl="5m"):
    return {"type": "text", "text": text, "cache_control": {"type": "ephemeral", "ttl": ttl}}


def request(system, *blocks, **fields):
    messages = [{"role": "user", "content": list(blocks) or "Hello"}]
    return {"model": "claude-sonnet-4-6", "max_tokens": 50, "system": system, "messages": messages, **fields}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def client(clock):
    async with (
        SimulatedProvider(clock=clock, slowness=0.1) as provider,
        anthropic.AsyncAnthropic(base_url=provider.url, api_key="fake") as client,
    ):
        yield client


@pytest.fixture
def usage(client):
    async def send(*arguments, **fields):
        return (await client.messages.create(**request(*arguments, **fields))).usage

    return send


async def test_a_stream_reads_what_a_plain_request_wrote(client, usage):
    first = await usage([marked(RULES)])
    async with client.messages.stream(**request([marked(RULES)])) as stream:
        second = await stream.get_final_message()
    assert second.content[0].text == REPLY
    assert first.cache_read_input_tokens == second.usage.cache_creation_input_tokens == 0
    assert second.usage.cache_read_input_tokens == first.cache_creation_input_tokens > 1024


@pytest.mark.parametrize("system", [RULES, [marked("Too short.")]], ids=["no breakpoint", "under the minimum"])
async def test_some_prompts_are_never_cached(usage, system):
    await usage(system)
    again = await usage(system)
    assert again.cache_read_input_tokens == again.cache_creation_input_tokens == 0


async def test_a_change_loses_what_follows_it(usage):
    first = await usage([marked(RULES)], marked("Question"))
    assert (await usage([marked(RULES + "!")], marked("Question"))).cache_read_input_tokens == 0
    assert (await usage([marked(RULES)], marked("Question"), model="other")).cache_read_input_tokens == 0
    partly = await usage([marked(RULES)], marked("Question"), tool_choice={"type": "none"})
    assert 0 < partly.cache_read_input_tokens < first.cache_creation_input_tokens


@pytest.mark.parametrize(("blocks_between", "found"), [(18, True), (19, False)])
async def test_a_breakpoint_looks_back_twenty_blocks(usage, blocks_between, found):
    await usage([marked(RULES)])
    later = await usage(RULES, *[{"type": "text", "text": "More"}] * blocks_between, marked("End"))
    assert bool(later.cache_read_input_tokens) is found


@pytest.mark.parametrize(("ttl", "lifetime_s"), [("5m", 300), ("1h", 3600)])
async def test_a_read_renews_the_lifetime(usage, clock, ttl, lifetime_s):
    first = await usage([marked(RULES, ttl)])
    assert getattr(first.cache_creation, f"ephemeral_{ttl}_input_tokens") == first.cache_creation_input_tokens
    for gap_s, found in [(lifetime_s - 1, True), (lifetime_s - 1, True), (lifetime_s + 1, False)]:
        clock.now += gap_s
        assert bool((await usage([marked(RULES, ttl)])).cache_read_input_tokens) is found


async def test_an_entry_is_readable_only_once_the_reply_has_begun():
    async with SimulatedProvider(slowness=2) as provider, aiohttp.ClientSession(provider.url) as session:
        replies = await asyncio.gather(*(session.post("/v1/messages", json=request([marked(RULES)])) for _ in "ab"))
        assert [(await reply.json())["usage"]["cache_read_input_tokens"] for reply in replies] == [0, 0]


@pytest.mark.parametrize(
    "blocks", [[marked("a")] * 5, [marked("a", "2d")], [marked("a"), marked("b", "1h")], ["not a block"]]
)
async def test_an_invalid_request_is_refused(usage, blocks):
    with pytest.raises(anthropic.BadRequestError, match="not a valid Messages request"):
        await usage(RULES, *blocks)


async def test_a_taken_port_is_a_clear_error():
    async with SimulatedProvider() as first:
        with pytest.raises(UserError, match="cannot listen"):
            await SimulatedProvider(first.url.removeprefix("http://")).__aenter__()
