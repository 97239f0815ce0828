"""The counts of emitters that depart from the conventions."""

import pytest

from cachewatch.telemetry import otlp_json, otlp_protobuf
from tests.support.telemetry import as_otlp, as_protobuf, audits_in, calls_in, chat, content, counts_of, span

BOTOCORE = "opentelemetry.instrumentation.botocore.bedrock-runtime"
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
GEMINI = "gemini-2.5-flash"


@pytest.mark.parametrize(
    ("scope", "version", "provider", "model", "method", "verdict"),
    [
        ("pydantic-ai", "", "openai", "gpt-4.1", "", "miss"),
        ("pydantic-ai", "", "openai", "codex-mini-latest", "", "miss"),
        ("pydantic-ai", "", "deepseek", "deepseek-chat", "", "miss"),
        ("pydantic-ai", "", "openai", "llama-3.3-70b", "", "unknown"),
        ("opentelemetry.instrumentation.genai.openai", "", "openai", "gpt-4.1", "", "miss"),
        ("opentelemetry.instrumentation.google_genai", "1.3b0", "gemini", GEMINI, "", "miss"),
        ("opentelemetry.instrumentation.google_genai", "0.3b0", "gemini", GEMINI, "", "unknown"),
        ("opentelemetry.instrumentation.google_generativeai", "0.21.5", "gcp.gen_ai", GEMINI, "", "miss"),
        ("gcp.vertex.agent", "2.17.1", "gcp.gemini", GEMINI, "", "miss"),
        ("gcp.vertex.agent", "2.17.1", "openai", "gpt-4.1", "", "unknown"),
        (BOTOCORE, "0.66b2", "aws.bedrock", CLAUDE, "ConverseStream", "miss"),
        (BOTOCORE, "0.66b2", "aws.bedrock", CLAUDE, "InvokeModel", "unknown"),
        ("another", "9.0", "openai", "gpt-4.1", "", "unknown"),
    ],
)
def test_a_missing_count_is_zero_only_from_an_emitter_and_a_model_that_would_tell(
    scope, version, provider, model, method, verdict
):
    def attributes(number):
        stated = {key: value for key, value in chat(number, False, provider, model).items() if "cache" not in key}
        return stated | content(number, ticks=True) | {"rpc.method": method}

    audits = audits_in(*(span(n, attributes(n), scope=scope, scope_version=version) for n in range(2)))
    assert audits[1].cache.verdict == verdict


def test_both_encodings_keep_the_version_of_a_scope():
    records = [span(0, chat(0), scope_version="1.3b0")]
    decoded = [*otlp_json.records(as_otlp(records)), *otlp_protobuf.traces(as_protobuf(records))]
    assert [record.scope_version for record in decoded] == ["1.3b0", "1.3b0"]


def counted(scope, **counts):
    names = {"read": "cache_read.input_tokens", "reasoning": "reasoning.output_tokens"}
    usage = {f"gen_ai.usage.{names.get(key, f'{key}_tokens')}": tokens for key, tokens in counts.items()}
    [call] = calls_in(span(0, {"gen_ai.operation.name": "chat"} | usage, scope=scope))
    return counts_of(call)


@pytest.mark.parametrize("scope", [BOTOCORE, "opentelemetry.instrumentation.bedrock"])
def test_bedrocks_own_count_of_the_input_gains_the_cached_tokens(scope):
    assert counted(scope, input=6583, read=4565, output=22, total=6605) == (11_148, 4565, 0, 22)
    assert counted(scope, read=4565, output=22) == (4565, 4565, 0, 22)
    assert counted("another", input=6583, read=4565, output=22, total=6605) == (6583, 4565, 0, 22)


def test_thinking_that_only_the_total_holds_is_output():
    counts = {"input": 5410, "read": 4480, "output": 22, "total": 6132}
    assert counted("opentelemetry.instrumentation.google_generativeai", **counts) == (5410, 4480, 0, 722)
    assert counted("another", **counts, reasoning=700) == (5410, 4480, 0, 722)
    assert counted("another", **counts) == (5410, 4480, 0, 22)


def test_what_googles_own_tools_fed_back_is_not_taken_for_thinking():
    attributes = chat(0, False, "gcp.gen_ai", GEMINI) | {
        "gen_ai.usage.total_tokens": 50_000,
        "gen_ai.tool.definitions": '[{"url_context": {}}]',
    }
    [call] = calls_in(span(0, attributes, scope="opentelemetry.instrumentation.google_generativeai"))
    assert call.reply.usage.output == 20
