import json

from tests.support.telemetry import MODEL, SCHEMA, TASK, calls_in, counts_of, span

MARKED = {"providerOptions": {"anthropic": {"cacheControl": {"type": "ephemeral", "ttl": "1h"}}}}
MESSAGES = [
    {"role": "system", "content": "Guide.", **MARKED},
    {"role": "user", "content": [{"type": "text", "text": TASK}]},
    {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "locate", "input": {}}]},
    {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c", "output": {"value": {"km": 2}}}]},
]


def step(operation):
    return {
        "ai.operationId": operation,
        "ai.model.provider": "anthropic.messages",
        "ai.model.id": MODEL,
        "ai.prompt.messages": json.dumps(MESSAGES),
        "ai.prompt.tools": [json.dumps({"type": "function", "name": "locate", "inputSchema": SCHEMA})],
        "ai.settings.context.sessionId": "walk",
        "ai.usage.inputTokens": 900,
        "ai.usage.outputTokens": 9,
        "ai.usage.inputTokenDetails.cacheReadTokens": 600,
        "ai.usage.inputTokenDetails.cacheWriteTokens": 200,
    }


def test_a_step_is_a_call_in_the_providers_shape():
    [call] = calls_in(span(0, step("ai.streamText.doStream")))
    request = json.loads(call.request)
    assert request["tools"] == [{"name": "locate", "input_schema": SCHEMA}]
    assert request["system"][0]["cache_control"]["ttl"] == "1h"
    assert request["messages"][2]["content"] == [{"type": "tool_result", "tool_use_id": "c", "content": '{"km": 2}'}]
    assert (counts_of(call), call.identity.session, call.host) == ((900, 600, 200, 9), "walk", "api.anthropic.com")


def test_the_root_that_sums_the_steps_is_no_call():
    assert calls_in(span(0, step("ai.streamText"))) == []
