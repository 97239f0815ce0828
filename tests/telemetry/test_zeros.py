import pytest

from tests.support.telemetry import audits_in, chat, content, span


@pytest.mark.parametrize(
    ("scope", "model", "verdict"),
    [
        ("pydantic-ai", "gpt-4.1", "miss"),
        ("opentelemetry.instrumentation.genai.openai", "gpt-4.1", "miss"),
        ("pydantic-ai", "codex-mini-latest", "miss"),
        ("pydantic-ai", "llama-3.3-70b", "unknown"),
        ("another", "gpt-4.1", "unknown"),
    ],
)
def test_a_missing_count_is_zero_only_from_an_emitter_and_a_model_that_would_tell(scope, model, verdict):
    def attributes(number):
        stated = {key: value for key, value in chat(number, False, "openai", model).items() if "cache" not in key}
        return stated | content(number, ticks=True)

    audits = audits_in(*(span(number, attributes(number), scope=scope) for number in range(2)))
    assert audits[1].cache.verdict == verdict
