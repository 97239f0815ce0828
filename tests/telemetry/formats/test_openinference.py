import json
from dataclasses import replace

import pytest

from tests.support.telemetry import (
    MODEL,
    TASK,
    agents_round,
    audits_in,
    calls_in,
    chat_messages,
    counts_of,
    culprits_of,
    span,
    system_text,
    tokens,
)

MARKER = {"type": "ephemeral"}


def llm(number, request, provider="openai", model="gpt-4.1", **more):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.provider": provider,
        "llm.model_name": model,
        "input.value": json.dumps(request),
        "llm.token_count.prompt": tokens(number),
        "llm.token_count.completion": 20,
        "llm.token_count.prompt_details.cache_read": 0,
    }
    return span(number, attributes | more, scope=f"openinference.instrumentation.{provider}")


def turns(number, user, assistant):
    return [user(TASK), *(turn for n in range(number) for turn in (assistant(f"Step {n}."), user(f"Go on, {n}.")))]


def plain(number):
    return turns(
        number, lambda text: {"role": "user", "content": text}, lambda text: {"role": "assistant", "content": text}
    )


def for_anthropic(number):
    return {"model": MODEL, "system": system_text(number), "messages": plain(number), "cache_control": MARKER}


def for_chat(number):
    return {"model": "gpt-4.1", "messages": chat_messages(number, ticks=True)}


def for_responses(number):
    return {"model": "gpt-4.1", "instructions": system_text(number), "input": plain(number)}


def for_gemini(number):
    contents = turns(
        number,
        lambda text: {"role": "user", "parts": [{"text": text}]},
        lambda text: {"role": "model", "parts": [{"text": text}]},
    )
    return {"model": "gemini-2.5-flash", "contents": contents, "config": {"system_instruction": system_text(number)}}


@pytest.mark.parametrize(
    ("provider", "build", "api", "path"),
    [
        ("anthropic", for_anthropic, "anthropic", "system"),
        ("openai", for_chat, "openai-chat", "messages[0].content"),
        ("openai", for_responses, "openai-responses", "instructions"),
        ("google", for_gemini, "gemini", "system_instruction"),
    ],
)
def test_the_request_is_audited_as_it_was_sent(provider, build, api, path):
    audits = audits_in(*(llm(n, build(n), provider, build(n)["model"]) for n in range(3)))
    assert {audit.api for audit in audits} == {api}
    assert ("timestamp", path, 2) in culprits_of(audits)


def test_the_providers_own_reply_gives_the_id_and_the_usage():
    counts = {"input_tokens": 3, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 50, "output_tokens": 7}
    reply = json.dumps({"id": "msg_9", "type": "message", "usage": counts})
    [call] = calls_in(llm(0, for_anthropic(0), "anthropic", MODEL, **{"output.value": reply}))
    assert (call.reply.id, counts_of(call), call.unrecorded) == ("msg_9", (153, 100, 50, 7), frozenset())


def test_langchains_messages_keep_their_markers_and_list_each_call_once():
    use = {"type": "tool_use", "id": "call_1", "name": "locate", "input": {}}
    system = [{"type": "text", "text": "Guide.", "cache_control": MARKER}]
    fields = [
        {"type": "system", "content": system},
        {"type": "human", "content": TASK},
        {"type": "ai", "content": [use], "tool_calls": [{"id": "call_1", "name": "locate", "args": {}}]},
        {"type": "tool", "content": "Here.", "tool_call_id": "call_1"},
    ]
    result = {"generations": [[{"message": {"kwargs": {"response_metadata": {"id": "msg_4"}}}}]]}
    more = {
        "llm.invocation_parameters": json.dumps({"cache_control": MARKER, "tools": [{"name": "locate"}]}),
        "output.value": json.dumps(result),
    }
    [call] = calls_in(llm(0, {"messages": [[{"kwargs": each} for each in fields]]}, "anthropic", MODEL, **more))
    request = json.loads(call.request)
    assert (request["system"], request["cache_control"], request["messages"][1]["content"]) == (system, MARKER, [use])
    assert (call.reply.id, call.identity.client, call.unrecorded) == ("msg_4", "langchain", frozenset())


def flattened(texts):
    roles = {f"llm.input_messages.{index}.message.role": "user" for index in range(len(texts))}
    return roles | {f"llm.input_messages.{index}.message.content": text for index, text in enumerate(texts)}


def test_flattened_messages_stand_in_for_a_missing_request_in_numerical_order():
    texts = [f"Message {number}" for number in range(12)]
    [call] = calls_in(llm(0, "only the last message", **flattened(texts)))
    assert [message["content"][0]["text"] for message in json.loads(call.request)["messages"]] == texts


def test_hidden_text_is_no_prompt():
    [call] = calls_in(llm(0, "__REDACTED__", **flattened(["__REDACTED__"])))
    assert (call.request, counts_of(call)) == (b"", (tokens(0), 0, 0, 20))


def test_a_chain_is_no_call():
    assert calls_in(llm(0, for_chat(0), **{"openinference.span.kind": "CHAIN"})) == []


@pytest.mark.parametrize("is_held", [False, True])
def test_the_agents_sdk_gives_one_conversation_also_where_the_server_holds_its_history(is_held):
    def call(number):
        items, response = agents_round(number, is_held)
        return llm(number, items, **{"output.value": json.dumps(response)})

    audits = audits_in(*map(call, range(4)))
    assert [audit.round for audit in audits] == [1, 2, 3, 4]
    assert culprits_of(audits) == {("timestamp", "instructions", 2)}
    assert audits[3].cache.lost_tokens == pytest.approx(tokens(2), abs=128)


def test_a_call_that_is_judged_by_its_usage_carries_no_text_of_its_reply():
    [call] = calls_in(llm(0, "__REDACTED__", **{"output.value": json.dumps(agents_round(0)[1])}))
    assert (call.request, call.reply.output) == (b"", None)


def test_a_gemini_request_needs_no_model_to_be_taken_as_sent():
    request = {"contents": [{"role": "user", "parts": [{"text": TASK}]}], "generation_config": {}}
    [call] = calls_in(llm(0, request, "google", "gemini-2.5-flash"))
    assert call.api == "gemini"


def test_a_read_that_only_the_genai_names_state_counts():
    record = llm(0, {}, "google", "gemini-2.5-flash", **{"gen_ai.usage.cache_read.input_tokens": 2048})
    del record.attributes["llm.token_count.prompt_details.cache_read"]
    assert counts_of(calls_in(record)[0])[1] == 2048


def test_langchains_service_tier_sets_the_price():
    def cost(tier):
        kept = {"token_usage": {"prompt_tokens": 2000, "completion_tokens": 20}, "service_tier": tier}
        output = json.dumps({"generations": [], "llm_output": kept})
        return audits_in(llm(0, {}, model="gpt-5", **{"output.value": output}))[0].cost_usd

    assert cost("flex") == pytest.approx(cost("default") / 2)


def test_a_cache_point_of_bedrock_gives_the_lifetime_of_the_write():
    def cost(point):
        messages = [{"role": "user", "content": [{"text": system_text()}, {"cachePoint": point}]}]
        more = {
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.content": system_text(),
            "llm.token_count.prompt_details.cache_write": tokens(0),
        }
        return audits_in(llm(0, messages, "aws", MODEL, **more))[0].input_usd

    assert cost({"type": "default", "ttl": "1h"}) == pytest.approx(cost({"type": "default"}) * 2 / 1.25)


def test_langchain_for_javascript_names_roles_by_class_and_keeps_the_writes_in_its_message():
    def message(kind, **fields):
        return {"lc": 1, "id": ["langchain_core", "messages", kind], "kwargs": fields}

    kinds = ("SystemMessage", "HumanMessage", "AIMessageChunk", "HumanMessage")
    answer = message(
        "AIMessageChunk",
        id="msg_4",
        usage_metadata={"input_token_details": {"cache_creation": 2000}},
        response_metadata={"usage": {"cache_creation": {"ephemeral_1h_input_tokens": 1500}}},
    )
    more = {"output.value": json.dumps({"generations": [[{"message": answer}]]})}
    [call] = calls_in(llm(0, {"messages": [[message(it, content=it) for it in kinds]]}, "anthropic", MODEL, **more))
    request = json.loads(call.request)
    assert [turn["role"] for turn in request["messages"]] == ["user", "assistant", "user"]
    assert (call.reply.id, counts_of(call), call.reply.usage.cache_write_long) == ("msg_4", (2600, 0, 2000, 20), 1500)


def on_bedrock(number, request, **more):
    record = llm(number, request, "aws", "anthropic", **{"llm.system": "anthropic"} | more)
    return replace(record, scope="@arizeai/openinference-instrumentation-bedrock")


def test_on_bedrock_the_request_names_the_model_and_the_total_has_the_cached_tokens():
    request = {"modelId": "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "messages": [{"role": "user", "content": []}]}
    record = on_bedrock(0, request, **{"llm.token_count.prompt": 3, "llm.token_count.total": 7020})
    del record.attributes["llm.token_count.prompt_details.cache_read"]
    [audit] = audits_in(record)
    assert (audit.api, audit.model, audit.usage.input_total) == ("bedrock-converse", request["modelId"], 7000)


def test_the_body_of_an_invocation_on_bedrock_is_the_prompt():
    def body(number):
        return {"anthropic_version": "bedrock-2023-05-31", "system": system_text(number), "messages": plain(number)}

    [_, call] = calls_in(on_bedrock(0, body(0)), on_bedrock(1, body(1)))
    assert (call.api, json.loads(call.request)) == ("anthropic", body(1))
