from tests.support.telemetry import audits_in, calls_in, counts_of, event, span
from tests.support.transcripts import outcomes


def completed(number, size, read=0, output=40, **more):
    attributes = {"event.name": "codex.sse_event", "event.kind": "response.completed", "model": "gpt-5.4"}
    attributes |= {"input_token_count": str(size), "output_token_count": str(output), "cached_token_count": read}
    timed = {"ttft_ms": 80, "model_reasoning_effort": "low"} if output else {}
    return event(number, attributes | {"conversation.id": "main"} | timed | more, scope="codex_otel.log_only")


def test_a_call_counts_once_beside_its_other_events_and_its_span():
    bare = event(0, {"event.name": "codex.sse_event", "event.kind": "response.completed", "model": "gpt-5.4"})
    traced = span(0, {"gen_ai.usage.input_tokens": 9000, "gen_ai.usage.output_tokens": 40}, scope="codex_exec")
    (call,) = calls_in(bare, completed(0, 9000, 8192), traced, completed(0, 9000, 8192))
    assert (counts_of(call), call.host, call.identity.client) == ((9000, 8192, 0, 40), "api.openai.com", "codex")


def test_each_thread_is_judged_alone():
    audits = audits_in(
        completed(0, 20_000),
        completed(1, 21_000, **{"conversation.id": "subagent"}),
        completed(2, 22_000, 19_968),
        completed(3, 23_000),
        completed(4, 24_000, model_reasoning_effort="high"),
    )
    assert outcomes(audits) == ["cold", "cold", "hit", "unexplained", "parameter_changed"]


def test_a_warm_up_does_not_hide_the_miss_of_a_resume():
    other = {"model": "gpt-5.2"}
    audits = audits_in(completed(0, 30_000), completed(1, 8000, output=0, **other), completed(2, 31_000, 7936, **other))
    assert outcomes(audits) == ["cold", "cold", "model_changed"]
    assert audits[2].cache.lost_tokens > 20_000


def test_zeros_of_a_local_model_tell_nothing_of_its_cache():
    audits = audits_in(*(completed(number, 9000 + number, model="qwen3:8b") for number in range(4)))
    assert set(outcomes(audits)) == {"unknown"}


def test_rounds_that_were_not_recorded_are_no_stack_of_documents():
    audits = audits_in(*(completed(number, 20_000 + 1024 * number, 18_944 + 1024 * number) for number in range(12)))
    assert audits[-1].position.middle is not None
    assert audits[-1].position.notes == ()


def test_the_tier_sets_the_price():
    usual, fast = (audits_in(completed(0, 9000, **tier))[0].cost_usd for tier in ({}, {"service_tier": "priority"}))
    assert fast == 2 * usual
