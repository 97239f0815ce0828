import json

import pytest

from tests.support.telemetry import (
    START,
    agents_round,
    audits_in,
    chat,
    chat_messages,
    content,
    culprits_of,
    span,
    tokens,
    without_usage,
)


def without_cache_counts(number):
    """Logfire leaves a zero out."""
    return {key: value for key, value in chat(number, False, "openai", "gpt-4.1").items() if "cache" not in key}


def test_a_stream_counts_once_and_its_raw_usage_states_the_zero():
    def stream(number):
        asked = without_usage(without_cache_counts(number))
        del asked["gen_ai.response.id"]
        raw = {"prompt_tokens": tokens(number), "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 0}}
        told = without_cache_counts(number) | {"gen_ai.usage.raw": json.dumps(raw), "logfire.span_type": "log"}
        ended = START + 2 * number + 1.5
        yield span(number, asked | content(number, ticks=True) | {"logfire.span_type": "span"}, scope="logfire.openai")
        yield span(number + 10, told | content(number, ticks=True), scope="logfire.openai", start=ended, end=ended)

    audits = audits_in(*stream(0), *stream(1), *stream(2))
    assert [audit.cache.verdict for audit in audits] == ["cold", "miss", "miss"]


@pytest.mark.parametrize(("api", "path"), [("responses", "instructions"), ("chat", "messages[0].content")])
def test_a_clock_is_placed_in_the_calls_of_the_agents_sdk(api, path):
    def call(number):
        items, response = agents_round(number)
        kept = {"raw_input": items, "response": response}
        if api == "chat":
            kept = {"input": chat_messages(number, ticks=True), "usage": response["usage"]}
        attributes = without_cache_counts(number) | {key: json.dumps(value) for key, value in kept.items()}
        return span(number, attributes, scope="logfire.openai_agents")

    audits = audits_in(*map(call, range(3)))
    assert [audit.cache.verdict for audit in audits] == ["cold", "miss", "miss"]
    assert culprits_of(audits) == {("timestamp", path, 2)}
