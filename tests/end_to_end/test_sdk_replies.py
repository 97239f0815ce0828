"""Replies that take more than one plain exchange to read, through the real proxy and the providers' own SDKs."""

import json

import anthropic
import openai
import pytest
from google import genai

from cachewatch.config import Config
from cachewatch.reports.recordings import audit_files
from tests.support.calls import QUESTION
from tests.support.served import RULES, serve
from tests.support.sockets import reply


def whole(body):
    return reply(json.dumps(body).encode(), [("Content-Type", "application/json")])


def streamed(name_key, *events):
    body = "".join(f"event: {event[name_key]}\ndata: {json.dumps(event)}\n\n" for event in events)
    return reply(body.encode(), [("Content-Type", "text/event-stream")])


async def test_a_response_in_the_background_counts_once_live_and_from_its_recording(upstream, tmp_path):
    queued = {"id": "resp_1", "object": "response", "model": "gpt-6-sol", "status": "queued", "output": []}
    usage = {"input_tokens": 3000, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 100}
    usd = (3000 * 2 + 100 * 10) / 1e6
    recording = tmp_path / "calls.jsonl"
    async with (
        serve(upstream.url, tmp_path, record=recording) as served,
        openai.AsyncOpenAI(base_url=f"{served.url}/v1", api_key="fake", max_retries=0) as client,
    ):
        upstream.answer = whole(queued)
        call = await client.responses.create(model="gpt-6-sol", instructions=RULES, input="hi", background=True)
        await client.responses.retrieve(call.id)
        upstream.answer = whole(queued | {"status": "completed", "usage": usage})
        for _ in range(2):
            assert (await client.responses.retrieve(call.id)).status == "completed"
        await served.audits(4)
        assert await served.metric("cost_usd_total") == pytest.approx(usd)
        await served.stop()
    audits = audit_files([str(recording)], Config(), show_progress=False)
    assert [audit.cost_usd for audit in audits] == [None, None, pytest.approx(usd), None]


async def test_interactions_streamed_chained_and_in_the_background(upstream, tmp_path):
    head = {"model": "gemini-3.5-flash", "system_instruction": RULES}
    usage = {"total_input_tokens": 3000, "total_cached_tokens": 0, "total_output_tokens": 2}
    async with (
        serve(upstream.url, tmp_path) as served,
        genai.Client(api_key="fake", http_options={"base_url": served.url}).aio as client,
    ):
        upstream.answer = streamed(
            "event_type",
            {"event_type": "interaction.created", "interaction": {"id": "i1", "status": "in_progress"}},
            {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
            {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "hello"}},
            {"event_type": "interaction.completed", "interaction": {"id": "i1", "status": "completed", "usage": usage}},
        )
        events = [event async for event in await client.interactions.create(**head, input="hi", stream=True)]
        assert events[-1].interaction.usage.total_input_tokens == 3000

        upstream.answer = whole({"id": "i2", "status": "in_progress"})
        call = await client.interactions.create(**head, input="go on", previous_interaction_id="i1", background=True)
        upstream.answer = whole({"id": "i2", "status": "completed", "usage": usage | {"total_input_tokens": 3010}})
        assert (await client.interactions.get(call.id)).status == "completed"

        logged = await served.wait_for("request", count=2)
        assert [(event["api"], event["model"], event["round"], event["input_tokens"]) for event in logged] == [
            ("gemini-interactions", "gemini-3.5-flash", 1, 3000),
            ("gemini-interactions", "gemini-3.5-flash", 2, 3010),
        ]


async def test_a_stream_that_falls_back_has_the_model_that_the_sdk_sees(upstream, tmp_path):
    fable, opus = "claude-fable-5-1", "claude-opus-5-5"
    counts = {"input_tokens": 1000, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    opening = {"id": "msg_1", "model": fable, "content": [], "usage": counts | {"output_tokens": 1}}
    handover = {"type": "fallback", "from": {"model": fable}, "to": {"model": opus}, "trigger": {"type": "refusal"}}
    iterations = [
        counts | {"type": "message", "model": fable, "output_tokens": 50},
        counts | {"type": "fallback_message", "model": opus, "output_tokens": 100},
    ]
    usage = counts | {"output_tokens": 100, "iterations": iterations}
    upstream.answer = streamed(
        "type",
        {"type": "message_start", "message": opening},
        {"type": "content_block_start", "index": 0, "content_block": handover},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    )
    async with (
        serve(upstream.url, tmp_path) as served,
        anthropic.AsyncAnthropic(base_url=served.url, api_key="fake", max_retries=0) as client,
        client.beta.messages.stream(model=fable, max_tokens=200, messages=QUESTION) as stream,
    ):
        message = await stream.get_final_message()
        [logged] = await served.wait_for("request")
    assert logged["model"] == message.model == opus
    assert logged["cost_usd"] == pytest.approx((1000 * 10 + 50 * 50 + 1000 * 4 + 100 * 20) / 1e6)
