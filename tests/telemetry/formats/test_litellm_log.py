import base64

import pytest

from cachewatch.telemetry.intake import Payload
from tests.support.telemetry import (
    MODEL,
    START,
    audits_in,
    calls_in,
    culprits_of,
    intake,
    litellm_payload,
    system_text,
    tokens,
)


def test_a_clock_is_placed():
    audits = audits_in(*(Payload(litellm_payload(number)) for number in range(3)))
    assert culprits_of(audits) == {("timestamp", "system[0].text", 2)}
    assert [(audit.model, audit.input_tokens) for audit in audits] == [(MODEL, tokens(n)) for n in range(3)]


def test_the_gateways_price_is_the_cost_unless_it_knows_none():
    stated, unknown = (audits_in(Payload(litellm_payload(0, response_cost=cost)))[0] for cost in (0.5, 0.0))
    assert (stated.cost_usd, unknown.cost_usd) == pytest.approx((0.5, (2600 * 3.75 + 20 * 15) / 1e6))


@pytest.mark.parametrize(
    "members",
    [
        {"cache_hit": True},
        {"call_type": "aembedding", "metadata": {"usage_object": {"prompt_tokens": 9, "completion_tokens": 0}}},
        {"status": "failure", "metadata": {}, "prompt_tokens": 0},
        {"status": "failure", "metadata": {}, "prompt_tokens": 2600},
    ],
)
def test_what_no_model_answered_is_no_call(members):
    assert calls_in(Payload(litellm_payload(0, **members))) == []


def test_redacted_messages_leave_the_usage():
    [call] = calls_in(Payload(litellm_payload(0, messages=[{"role": "user", "content": "redacted-by-litellm"}])))
    assert (call.request, call.reply.usage.input_total) == (b"", tokens(0))


def test_labels_and_other_spellings():
    members = {"model": "bedrock/converse/us.amazon.nova-pro-v1:0", "custom_llm_provider": "bedrock"}
    payload = litellm_payload(
        0, startTime="2026-12-23T04:26:40Z", request_tags=["team:maps"], end_user="ada", **members
    )
    payload["metadata"]["user_api_key_alias"] = "guide"
    [call] = calls_in(Payload(payload))
    assert (call.model, call.time) == ("us.amazon.nova-pro-v1:0", START)
    assert (call.app, call.user, call.tags) == ("guide", "ada", {"team": "maps"})


def test_the_responses_api_has_its_instructions_and_the_providers_id():
    def payload(number):
        packed = f"litellm:custom_llm_provider:openai;model_id:{'f' * 64};response_id:resp_{number}"
        messages = [{"role": "user", "content": "Guide me."}]
        return litellm_payload(
            number,
            id=f"resp_{base64.b64encode(packed.encode()).decode()}",
            call_type="aresponses",
            custom_llm_provider="openai",
            model="gpt-4.1",
            messages=messages
            + [{"role": "assistant", "content": "Where?"}, {"role": "user", "content": "Oslo."}] * number,
            model_parameters={"instructions": system_text(number)},
        )

    audits = audits_in(Payload(payload(0)), Payload(payload(1)))
    assert [audit.reply_id for audit in audits] == ["resp_0", "resp_1"]
    assert culprits_of(audits) == {("timestamp", "instructions", 2)}


def test_no_cached_tokens_from_gemini_are_zero():
    def payload(number):
        counts = {"prompt_tokens": tokens(number), "prompt_tokens_details": {"cached_tokens": None}}
        members = {"model": "gemini/gemini-2.5-flash", "custom_llm_provider": "gemini"}
        return litellm_payload(number, metadata={"usage_object": counts}, **members)

    assert [audit.cache.verdict for audit in audits_in(Payload(payload(0)), Payload(payload(1)))] == ["cold", "miss"]


def test_a_new_type_of_call_counts():
    assert len(calls_in(Payload(litellm_payload(0, call_type="something_new")))) == 1


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"startTime": START * 1000}, "seconds since the epoch"),
        ({"metadata": {"usage_object": {"prompt_tokens": "2600"}}}, "`prompt_tokens` must be a positive number"),
    ],
)
def test_a_figure_that_cannot_be_read_is_named(members, problem):
    assert problem in intake().add([Payload(litellm_payload(0, **members))], 0).problem


def test_a_bad_item_costs_no_other():
    taken = intake()
    receipt = taken.add([Payload(5), Payload(litellm_payload(0))], 0)
    assert (receipt.fates, receipt.problem) == ({"unreadable": 1, "taken": 1}, "not a logging payload of LiteLLM")
