"""The providers' own SDKs work through the proxy, and what they send is audited."""

import json

import anthropic
import openai
import pytest
import websockets
from google import genai

from cachewatch.demo.provider import REPLY
from tests.support.codings import COMPRESS
from tests.support.served import RULES, serve
from tests.support.sockets import reply

QUESTION = [{"role": "user", "content": "hi"}]
RESPONSE = {
    "id": "resp_1",
    "object": "response",
    "model": "gpt-4o",
    "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "hello"}]}],
    "usage": {"input_tokens": 30, "input_tokens_details": {"cached_tokens": 10}, "output_tokens": 2},
}
COMPLETED = {"type": "response.completed", "response": RESPONSE}


def whole(body):
    headers = [("Content-Type", "application/json"), ("Content-Encoding", "gzip")]
    return reply(COMPRESS["gzip"](json.dumps(body).encode()), headers)


def streamed(*events):
    body = "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events)
    return reply(body.encode(), [("Content-Type", "text/event-stream")])


async def audited(served, count):
    fields = ("api", "input_tokens", "cache_read", "output_tokens")
    return [tuple(event[field] for field in fields) for event in await served.wait_for("request", count=count)]


async def test_anthropic(provider, tmp_path):
    system = [{"type": "text", "text": RULES, "cache_control": {"type": "ephemeral"}}]
    question = {"model": "claude-sonnet-4-6", "max_tokens": 10, "system": system, "messages": QUESTION}
    async with (
        serve(provider.url, tmp_path) as served,
        anthropic.AsyncAnthropic(base_url=f"{served.url}/app/sdk", api_key="fake", max_retries=0) as client,
    ):
        first = await client.messages.create(**question)
        async with client.messages.stream(**question) as stream:
            second = await stream.get_final_message()
        assert first.content[0].text == second.content[0].text == REPLY
        assert [event["verdict"] for event in await served.wait_for("request", count=2)] == ["cold", "hit"]
        read = await served.metric("input_tokens_total", app="sdk", state="read")
        assert read == second.usage.cache_read_input_tokens > 0

        await provider.__aexit__()
        with pytest.raises(anthropic.APIStatusError, match=provider.url) as caught:
            await client.messages.create(**question)
        assert (caught.value.status_code, caught.value.body["error"]["type"]) == (502, "api_error")


async def test_openai(upstream, tmp_path):
    usage = {"prompt_tokens": 30, "prompt_tokens_details": {"cached_tokens": 10}, "completion_tokens": 2}
    async with (
        serve(upstream.url, tmp_path) as served,
        openai.AsyncOpenAI(base_url=f"{served.url}/v1", api_key="fake", max_retries=0) as client,
    ):
        upstream.answer = whole({"choices": [{"message": {"role": "assistant", "content": "hello"}}], "usage": usage})
        completion = await client.chat.completions.create(model="gpt-4o", messages=QUESTION)
        assert completion.choices[0].message.content == "hello"

        upstream.answer = streamed({"choices": [{"delta": {"content": "hello"}}]}, {"choices": [], "usage": usage})
        chunks = await client.chat.completions.create(model="gpt-4o", messages=QUESTION, stream=True)
        assert [choice.delta.content async for chunk in chunks for choice in chunk.choices] == ["hello"]

        upstream.answer = whole(RESPONSE)
        assert (await client.responses.create(model="gpt-4o", input="hi")).output_text == "hello"

        upstream.answer = streamed(COMPLETED)
        events = await client.responses.create(model="gpt-4o", input="hi", stream=True)
        assert [event.response.output_text async for event in events] == ["hello"]
        assert await audited(served, 4) == [("openai-chat", 30, 10, 2)] * 2 + [("openai-responses", 30, 10, 2)] * 2

        upstream.answer = b"not HTTP\r\n\r\n"
        with pytest.raises(openai.InternalServerError) as caught:
            await client.responses.create(model="gpt-4o", input="hi")
        assert upstream.url in caught.value.body["message"]


async def test_openai_over_a_websocket(tmp_path):
    async def answer(connection):
        async for _ in connection:
            await connection.send(json.dumps(COMPLETED))

    async with (
        websockets.serve(answer, "127.0.0.1", 0) as server,
        serve(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", tmp_path) as served,
        openai.AsyncOpenAI(base_url=f"{served.url}/v1", api_key="fake") as client,
        client.responses.connect() as connection,
    ):
        for link in ({}, {"previous_response_id": "resp_1"}):
            await connection.send({"type": "response.create", "model": "gpt-4o", "input": "hi"} | link)
            assert (await connection.recv()).response.output_text == "hello"
        assert await audited(served, 2) == [("openai-responses", 30, 10, 2)] * 2
        assert [event["round"] for event in served.events("request")] == [1, 2]


async def test_google_genai(upstream, tmp_path):
    answer = {
        "candidates": [{"content": {"role": "model", "parts": [{"text": "hello"}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 30, "cachedContentTokenCount": 10, "candidatesTokenCount": 2},
    }
    question = {"model": "gemini-2.5-flash", "contents": "hi"}
    async with (
        serve(upstream.url, tmp_path) as served,
        genai.Client(api_key="fake", http_options={"base_url": served.url}).aio as client,
    ):
        upstream.answer = whole(answer)
        assert (await client.models.generate_content(**question)).text == "hello"
        upstream.answer = streamed(answer)
        assert [chunk.text async for chunk in await client.models.generate_content_stream(**question)] == ["hello"]
        assert await audited(served, 2) == [("gemini", 30, 10, 2)] * 2

        upstream.answer = b"not HTTP\r\n\r\n"
        with pytest.raises(genai.errors.ServerError) as caught:
            await client.models.generate_content(**question)
        assert upstream.url in caught.value.message
