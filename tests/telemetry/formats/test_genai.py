import json

import pytest

from cachewatch.telemetry import otlp_json
from tests.support.telemetry import (
    START,
    TASK,
    as_otlp,
    audits_in,
    calls_in,
    chat,
    content,
    counts_of,
    culprits_of,
    span,
    system_text,
    tokens,
)

PROVIDERS = [
    ("anthropic", "claude-sonnet-4-5", "api.anthropic.com", "system[0].text"),
    ("aws.bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "amazonaws.com", "system[0].text"),
    ("openai", "gpt-4.1", "api.openai.com", "messages[0].content[0].text"),
    ("azure.ai.openai", "gpt-4.1", "azure.com", "messages[0].content[0].text"),
    ("gcp.gemini", "gemini-2.5-flash", "generativelanguage.googleapis.com", "messages[0].content[0].text"),
]


@pytest.mark.parametrize(("provider", "model", "host", "path"), PROVIDERS)
def test_a_clock_is_placed_and_priced_for_each_provider(provider, model, host, path):
    audits = audits_in(*(span(n, chat(n, False, provider, model) | content(n, ticks=True)) for n in range(3)))
    assert [audit.cache.verdict for audit in audits] == ["cold", "miss", "miss"]
    assert culprits_of(audits) == {("timestamp", path, 2)}
    assert all(audit.upstream.endswith(host) and audit.cost_usd for audit in audits)


@pytest.mark.parametrize(("provider", "model"), [row[:2] for row in PROVIDERS])
def test_healthy_traffic_is_not_blamed_for_the_markers_that_were_left_out(provider, model):
    audits = audits_in(*(span(n, chat(n, True, provider, model) | content(n)) for n in range(3)))
    assert [audit.cache.verdict for audit in audits] == ["cold", "hit", "hit"]


def test_an_event_with_structured_content_gives_the_same_request_as_a_span():
    structured = {key: json.loads(value) for key, value in content(1).items()}
    [of_event] = calls_in(span(1, chat(1) | structured, is_event=True, start=None))
    [of_span] = calls_in(span(1, chat(1) | content(1)))
    assert of_event.request == of_span.request != b""
    assert (of_event.time, of_span.time, of_span.duration_s) == (START + 3, START + 2, 1)


def test_what_is_missing_is_unrecorded():
    [call] = calls_in(span(0, chat(0) | {"gen_ai.input.messages": content(0)["gen_ai.input.messages"]}))
    assert call.unrecorded == {"markers", "tools", "system"}


@pytest.mark.parametrize(
    "damage",
    [
        {"anthropic.content.truncated": True},
        {"gen_ai.input.messages": content(1)["gen_ai.input.messages"][:100]},
        {"gen_ai.system_instructions": content(1)["gen_ai.system_instructions"][:100]},
        {"gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "text"}]}]'},
    ],
)
def test_a_prompt_that_was_cut_or_emptied_leaves_the_usage(damage):
    [call] = calls_in(span(1, chat(1) | content(1) | damage))
    assert (call.request, counts_of(call)) == (b"", (tokens(1), 0, tokens(1), 20))


@pytest.mark.parametrize("operation", ["invoke_agent", "embeddings", "execute_tool"])
def test_other_operations_are_no_calls(operation):
    assert calls_in(span(0, chat(0) | {"gen_ai.operation.name": operation})) == []


@pytest.mark.parametrize(
    ("stated", "total"),
    [
        ({"input_tokens": 5, "cache_read.input_tokens": 2000}, 2005),
        ({"input_tokens": 3000, "cache_read.input_tokens": 2000, "total_tokens": 5020}, 5000),
        ({"input_tokens": 3000, "cache_read.input_tokens": 2000, "total_tokens": 3020}, 3000),
    ],
)
def test_cached_tokens_are_added_only_where_the_input_plainly_lacks_them(stated, total):
    counts = {f"gen_ai.usage.{key}": value for key, value in stated.items()}
    [call] = calls_in(span(0, chat(0, provider="openai") | counts))
    assert counts_of(call) == (total, 2000, 0, 20)


def test_an_emitter_that_never_reports_the_cache_causes_no_miss():
    def silent(n):
        return {key: value for key, value in chat(n, False, "openai", "gpt-4.1").items() if "cache" not in key}

    reporting = [span(n, chat(n, True, "openai", "gpt-4.1") | content(n), resource={}) for n in range(2)]
    audits = audits_in(*reporting, *(span(n, silent(n) | content(n)) for n in range(2, 5)))
    assert [audit.cache.verdict for audit in audits[2:]] == ["unknown"] * 3


def test_the_earlier_flattened_names_are_read():
    attributes = {
        "gen_ai.system": "OpenAI",
        "gen_ai.request.model": "gpt-4.1",
        "gen_ai.usage.prompt_tokens": "2600",
        "gen_ai.usage.completion_tokens": 20,
        "gen_ai.prompt.1.role": "user",
        "gen_ai.prompt.1.content": TASK,
        "gen_ai.prompt.0.role": "system",
        "gen_ai.prompt.0.content": system_text(),
    }
    [call] = calls_in(span(0, attributes))
    assert [message["content"] for message in json.loads(call.request)["messages"]] == [system_text(), TASK]
    assert (call.host, counts_of(call)) == ("api.openai.com", (2600, 0, 0, 20))


def with_messages(attributes, messages):
    return attributes | {"gen_ai.input.messages": json.dumps(messages)}


def on_a_held_history(number, message, read):
    """The server adds 900 tokens a round that the span does not show."""
    counts = {"gen_ai.usage.input_tokens": 2600 + 900 * number, "gen_ai.usage.cache_read.input_tokens": read}
    return span(number, with_messages(chat(number, False, "openai", "gpt-5") | content(0) | counts, [message]))


def whole_read(number):
    return (1700 + 900 * number) // 128 * 128 if number else 0


def test_results_without_their_calls_are_no_whole_prompt_so_usage_judges_them():
    def message(number):
        if not number:
            return {"role": "user", "parts": [{"type": "text", "content": TASK}]}
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": f"call_{number}", "response": "Oslo"}]}

    audits = audits_in(*(on_a_held_history(n, message(n), 0 if n == 3 else whole_read(n)) for n in range(5)))
    assert [audit.cache.verdict for audit in audits] == ["cold", "hit", "hit", "miss", "hit"]
    assert audits[3].cache.lost_tokens == whole_read(3)


def test_questions_on_a_held_history_are_not_expected_to_read_more_than_was_sent():
    def question(number):
        return {"role": "user", "parts": [{"type": "text", "content": f"Where is street {number}?"}]}

    audits = audits_in(*(on_a_held_history(n, question(n), whole_read(n)) for n in range(4)))
    assert [audit.cache.verdict for audit in audits] == ["cold", "hit", "hit", "hit"]


def test_a_cache_point_that_is_written_as_text_is_no_change_when_it_moves():
    def call(number):
        messages = json.loads(content(number)["gen_ai.input.messages"])
        messages[-1]["parts"].append({"type": "text", "content": json.dumps({"cachePoint": {"type": "default"}})})
        return span(number, with_messages(chat(number, False, "aws.bedrock") | content(number), messages))

    causes = {culprit.cause for audit in audits_in(*map(call, range(3))) for culprit in audit.cache.causes}
    assert "unexplained" in causes
    assert "history_changed" not in causes


def test_content_that_is_spread_over_the_events_of_a_span_is_read():
    request = as_otlp([span(number, chat(number)) for number in range(3)])
    for number, of_resource in enumerate(request["resourceSpans"]):
        pairs = [{"key": key, "value": {"stringValue": text}} for key, text in content(number, ticks=True).items()]
        of_resource["scopeSpans"][0]["spans"][0]["events"] = [{"attributes": [pair]} for pair in pairs]
    audits = audits_in(*otlp_json.records(request))
    assert len(audits) == 3
    assert culprits_of(audits) == {("timestamp", "system[0].text", 2)}


@pytest.mark.parametrize(
    "lifetimes",
    [
        {"gen_ai.usage.cache_creation.1h_input_tokens": 500},
        {
            "ai.response.providerMetadata": json.dumps(
                {"anthropic": {"usage": {"cache_creation": {"ephemeral_1h_input_tokens": 500}}}}
            )
        },
    ],
)
def test_writes_for_an_hour_are_found_where_mastra_and_the_ai_sdk_put_them(lifetimes):
    [call] = calls_in(span(0, chat(0) | lifetimes))
    assert call.reply.usage.cache_write_long == 500


def test_a_prompt_with_mastras_placeholders_for_tools_is_not_used():
    texts = {"user": "Look.", "assistant": "[tool: locate]", "tool": "[tool-result: locate]"}
    messages = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in texts.items()]
    calls = calls_in(*(span(n, chat(n) | {"gen_ai.input.messages": json.dumps(messages[: 1 + 2 * n])}) for n in (0, 1)))
    assert [bool(call.request) for call in calls] == [True, False]
