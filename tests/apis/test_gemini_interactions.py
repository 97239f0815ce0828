"""Gemini's Interactions API. Gemini 3.1 Pro costs 2 and 12, and a tenth for a read."""

import json

import pytest

from cachewatch.apis.registry import find_api
from cachewatch.apis.reply import Events
from cachewatch.audit.auditor import Auditor
from tests.support.agents import diagnosis, prose, with_line
from tests.support.calls import FRIDAY_NOON, audit_of, exchange, sse, tokens_of

URL = "https://generativelanguage.googleapis.com/v1beta/interactions"
MODEL = "gemini-3.1-pro-preview"
SYSTEM = prose("system", 1000)
HEAD = {"model": MODEL, "system_instruction": SYSTEM, "tools": [{"type": "function", "name": "read"}]}
TASK = {"type": "user_input", "content": [{"type": "text", "text": prose("task", 3)}]}
SAID = {"type": "model_output", "content": [{"type": "text", "text": "Let me look."}]}
CALL = {"type": "function_call", "id": "call_1", "name": "read", "arguments": {"path": "a"}}
RESULT = {"type": "function_result", "call_id": "call_1", "result": prose("result", 100)}
USAGE = {"total_input_tokens": 1000, "total_cached_tokens": 600, "total_output_tokens": 7, "total_thought_tokens": 3}
STREAM = [
    {"event_type": "interaction.created", "interaction": {"id": "i1", "model": MODEL, "status": "in_progress"}},
    {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}},
    {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "Let me "}},
    {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": "look."}},
    {"event_type": "step.start", "index": 1, "step": CALL | {"arguments": {}}},
    {"event_type": "step.delta", "index": 1, "delta": {"type": "arguments_delta", "arguments": '{"path":'}},
    {"event_type": "step.delta", "index": 1, "delta": {"type": "arguments_delta", "arguments": '"a"}'}},
    {"event_type": "step.stop", "index": 1, "step_usage": {"total_input_tokens": 5}},
    {"event_type": "interaction.completed", "interaction": {"id": "i1", "status": "requires_action", "usage": USAGE}},
]


def interaction(usage, **more):
    return {"id": "i1", "model": MODEL, "status": "completed", "steps": [SAID, CALL], "usage": usage} | more


@pytest.mark.parametrize("answer", [interaction(USAGE), sse(*STREAM)], ids=["whole", "streamed"])
def test_usage_and_price(answer):
    audit = audit_of(exchange(URL, {"model": MODEL, "input": "hi"}, answer))
    assert (audit.api, audit.error, tokens_of(audit)) == ("gemini-interactions", None, (1000, 600, 10))
    assert audit.cost_usd == pytest.approx((400 * 2 + 600 * 0.2 + 10 * 12) / 1e6)


def test_streamed_steps_are_put_together():
    reply = find_api("/v1beta/interactions").read_reply(Events(sse(*STREAM)))
    assert reply.called == ("read",)
    assert json.loads(reply.output) == [SAID, CALL | {"arguments": '{"path":"a"}'}]


@pytest.mark.parametrize(
    ("last", "error"), [([], "no_last_event"), ([{"event_type": "error", "error": {"code": "x"}}], "stream_error")]
)
def test_a_stream_that_ends_badly_is_marked(last, error):
    assert Auditor().audit(exchange(URL, {"model": MODEL, "input": "hi"}, sse(*STREAM[:-1], *last))).error == error


@pytest.mark.parametrize(
    "history",
    [{"input": [TASK, SAID, CALL, RESULT]}, {"input": [RESULT], "previous_interaction_id": "i1"}],
    ids=["resent", "held by the server"],
)
@pytest.mark.parametrize(
    ("system", "read", "expected"),
    [(SYSTEM, 11_500, "hit"), (with_line(SYSTEM, 1, "Answer in French."), 0, [("system_changed", "edited")])],
    ids=["healthy", "changed"],
)
def test_a_second_round_is_judged_against_the_first(history, system, read, expected):
    auditor = Auditor()
    first = auditor.audit(exchange(URL, HEAD | {"input": [TASK]}, interaction({"total_input_tokens": 12_000})))
    answer = interaction({"total_input_tokens": 13_250, "total_cached_tokens": read}, id="i2")
    second = auditor.audit(exchange(URL, HEAD | history | {"system_instruction": system}, answer, time=FRIDAY_NOON + 9))
    assert (second.conversation, second.round, diagnosis(second)) == (first.conversation, 2, expected)
    assert second.sections["tool_results"].total == pytest.approx(1200, rel=0.1)
    everything = audit_of(exchange(URL, HEAD | {"input": [TASK, SAID, CALL, RESULT]}, answer))
    assert second.estimated_input_tokens == pytest.approx(everything.estimated_input_tokens, abs=10)


@pytest.mark.parametrize(
    ("path", "is_call"),
    [
        ("/v1beta1/projects/p/locations/global/interactions", True),
        ("/v1beta/interactions/i1/cancel", False),
        ("/api/users/7/interactions", False),
    ],
)
def test_which_paths_are_calls(path, is_call):
    assert (find_api(path) is not None) == is_call
