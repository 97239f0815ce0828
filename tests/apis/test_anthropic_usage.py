"""Refusals, and replies in which another model takes over. Fable 5.1 costs 10 and 50, and Opus 5.5 costs 4 and 20."""

import pytest

from tests.support.calls import QUESTION, audit_of, exchange, sse, tokens_of

URL = "https://api.anthropic.com/v1/messages"
FABLE, OPUS = "claude-fable-5-1", "claude-opus-5-5"
REQUEST = {"model": FABLE, "messages": QUESTION}
OPUS_USD = (1000 * 4 + 100 * 20) / 1e6


def attempt(model, output, kind="message", **counts):
    return {"type": kind, "model": model, "input_tokens": 1000, "output_tokens": output} | counts


def handover(category="cyber"):
    trigger = {"type": "refusal", "category": category}
    return {"type": "fallback", "from": {"model": FABLE}, "to": {"model": OPUS}, "trigger": trigger}


def streamed(blocks, iterations):
    """It opens under the name of the model that was asked for, with that model's cache read."""
    opening = {"model": FABLE, "usage": {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 1}}
    usage = {"input_tokens": 1000, "output_tokens": 100, "iterations": iterations}
    return sse(
        {"type": "message_start", "message": opening},
        *({"type": "content_block_start", "content_block": block} for block in blocks),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
    )


def whole(blocks, iterations):
    usage = {"input_tokens": 1000, "output_tokens": 100, "iterations": iterations}
    return {"model": OPUS, "content": blocks, "usage": usage}


ANSWERED = attempt(OPUS, 100, "fallback_message")


@pytest.mark.parametrize("framed", [streamed, whole])
@pytest.mark.parametrize(
    ("blocks", "declined", "declined_usd"),
    [
        ([handover()], [attempt(FABLE, 50)], (1000 * 10 + 50 * 50) / 1e6),
        ([handover()], [attempt(None, 50)], (1000 * 10 + 50 * 50) / 1e6),
        ([handover()], [attempt(FABLE, 0)], 0),
        ([handover(None)], [attempt(FABLE, 0)], 0),
        ([handover("bio")], [attempt(FABLE, 0)], 1000 * 10 / 1e6),
        ([], [], 0),
    ],
    ids=["partway", "unnamed", "at once", "no category", "billed category", "never ran"],
)
def test_each_attempt_is_billed_at_its_own_models_price(framed, blocks, declined, declined_usd):
    audit = audit_of(exchange(URL, REQUEST, framed(blocks, [*declined, ANSWERED])))
    assert (audit.model, tokens_of(audit)) == (OPUS, (1000, 0, 100))
    assert audit.cost_usd == pytest.approx(OPUS_USD + declined_usd)


def test_the_tool_loop_of_the_model_that_answers_is_no_declined_attempt():
    iterations = [attempt(FABLE, 0), attempt(OPUS, 100), ANSWERED]
    audit = audit_of(exchange(URL, REQUEST, streamed([handover()], iterations)))
    assert (tokens_of(audit), audit.cost_usd) == ((2000, 0, 200), pytest.approx(2 * OPUS_USD))


def test_a_price_configured_for_the_model_that_declined_is_not_that_of_the_one_that_answered():
    call = exchange(URL, REQUEST, streamed([handover("bio")], [attempt(FABLE, 0), ANSWERED]))
    audit = audit_of(call, models={FABLE: {"price": {"input": 100, "output": 100}}})
    assert audit.cost_usd == pytest.approx(OPUS_USD + 0.1)


@pytest.mark.parametrize("is_stream", [True, False])
@pytest.mark.parametrize(
    ("details", "output", "usd"),
    [
        ({"type": "refusal", "category": "cyber"}, 0, 0),
        ({"type": "refusal", "category": None}, 0, 0),
        ({"type": "refusal", "category": "bio"}, 0, 0.01),
        ({"type": "refusal", "category": "cyber"}, 100, 0.015),
        (None, 0, 0.01),
    ],
)
def test_a_refusal_before_any_output_is_free_in_most_categories(is_stream, details, output, usd):
    stop = {"stop_reason": "refusal", "stop_details": details}
    usage = {"input_tokens": 1000, "output_tokens": output}
    answer = {"model": FABLE, "usage": usage} | stop
    if is_stream:
        answer = sse({"message": {"model": FABLE, "usage": usage}}, {"delta": stop, "usage": usage})
    assert audit_of(exchange(URL, REQUEST, answer)).cost_usd == pytest.approx(usd)
