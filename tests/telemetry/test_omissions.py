"""Emitters that leave out something billed, and calls that look like theirs but lack nothing."""

import json
from itertools import permutations

import pytest

from cachewatch.config import Config
from cachewatch.summary.notes import caveats
from cachewatch.summary.tally import Tally
from tests.support.telemetry import audits_in, chat, content, span, without_usage

BOTOCORE = "opentelemetry.instrumentation.botocore.bedrock-runtime"
OPENAI_V2 = "opentelemetry.instrumentation.openai_v2"
OFFICIAL_GEMINI = "opentelemetry.instrumentation.google_genai"
AGENTS = "openinference.instrumentation.openai_agents"
LANGCHAIN = "openinference.instrumentation.langchain"
OPENINFERENCE_GEMINI = "openinference.instrumentation.google_genai"
OPENLLMETRY = "opentelemetry.instrumentation.openai.v1"
OPENLLMETRY_BEDROCK = "opentelemetry.instrumentation.bedrock"
OPENLLMETRY_GEMINI = "opentelemetry.instrumentation.google_generativeai"
JS_OPENAI, JS_AWS = "@opentelemetry/instrumentation-openai", "@opentelemetry/instrumentation-aws-sdk"
JS_OPENLLMETRY, JS_OPENINFERENCE = "@traceloop/instrumentation-", "@arizeai/openinference-instrumentation-"
READ = "gen_ai.usage.cache_read.input_tokens"
WRITE = "gen_ai.usage.cache_write.input_tokens"


def uncached(provider, model, number=0):
    return {key: value for key, value in chat(number, False, provider, model).items() if "cache" not in key}


def openinference(provider, model):
    counts = {"llm.token_count.prompt": 5000, "llm.token_count.completion": 20}
    return {"openinference.span.kind": "LLM", "llm.provider": provider, "llm.model_name": model} | counts


CLAUDE = uncached("aws.bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0")
INVOKE = {"rpc.method": "InvokeModelWithResponseStream"}
GPT, NEW_GPT = uncached("openai", "gpt-4.1"), uncached("openai", "gpt-5.6")
GEMINI = uncached("gcp.gen_ai", "gemini-2.5-flash") | {"gen_ai.response.finish_reasons": ["stop"]}
FUNCTION = {"gen_ai.tool.definitions": '[{"name": "locate"}]'}
ANSWERED = {"gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "tool_call_response"}]}])}
OWN_TOOL = {"gen_ai.tool.definitions": '[{"url_context": {}}]'}
OF_GEMINI = openinference("google", "gemini-2.5-flash")
OF_CLAUDE = openinference("aws", "claude-sonnet-4-5")
OF_NEW_GPT = openinference("openai", "gpt-5.6")


def omitted(*records):
    [audit] = audits_in(*records)
    return " ".join(audit.omitted)


@pytest.mark.parametrize(
    ("scope", "attributes", "expected"),
    [
        (BOTOCORE, CLAUDE | INVOKE | {"gen_ai.usage.input_tokens": 3}, "cached_input"),
        (BOTOCORE, CLAUDE | {"rpc.method": "Converse"}, ""),
        (BOTOCORE, CLAUDE | INVOKE | {READ: 0}, ""),
        (BOTOCORE, uncached("aws.bedrock", "meta.llama3-70b-instruct-v1:0") | INVOKE, ""),
        (BOTOCORE, uncached("aws.bedrock", "anthropic.claude-v2") | INVOKE, ""),
        (OPENLLMETRY_BEDROCK, CLAUDE, "cached_input"),
        (OPENLLMETRY_BEDROCK, CLAUDE | {"gen_ai.response.id": ""}, ""),
        (OPENAI_V2, GPT, "cache_reads"),
        (OPENAI_V2, NEW_GPT, "cache_reads cache_writes"),
        (OPENAI_V2, GPT | {READ: 0}, ""),
        (OPENAI_V2, GPT | {"gen_ai.usage.input_tokens": 900}, ""),
        (OPENAI_V2, uncached("openai", "gpt-3.5-turbo"), ""),
        ("opentelemetry.util.genai.handler", GPT | {"gen_ai.response.id": "chatcmpl-abc"}, "cache_reads"),
        ("another", GPT, ""),
        (AGENTS, OF_NEW_GPT, "cache_reads cache_writes"),
        (AGENTS, OF_NEW_GPT | {"llm.token_count.prompt_details.cache_read": 0}, ""),
        (OPENLLMETRY, NEW_GPT | {READ: 2000}, "cache_writes"),
        (OPENLLMETRY, NEW_GPT | {READ: 2000, WRITE: 500}, ""),
        (OPENLLMETRY, GPT | {READ: 2000}, ""),
        (LANGCHAIN, OF_NEW_GPT | {"llm.finish_reason": "stop"}, "cache_writes"),
        (LANGCHAIN, OF_NEW_GPT | {"llm.finish_reason": "completed"}, ""),
        (LANGCHAIN, openinference("anthropic", "claude-sonnet-4-5"), ""),
        (OPENINFERENCE_GEMINI, OF_GEMINI | {"message.tool_calls.0.tool_call.function.name": "a"}, "earlier_calls"),
        (
            OPENINFERENCE_GEMINI,
            OF_GEMINI | {"output.value": '{"automatic_function_calling_history": [{}]}'},
            "earlier_calls",
        ),
        (OPENINFERENCE_GEMINI, OF_GEMINI | {"output.value": '{"automatic_function_calling_history":[]}'}, ""),
        (OPENLLMETRY_GEMINI, GEMINI | FUNCTION, "earlier_calls"),
        (OPENLLMETRY_GEMINI, GEMINI | FUNCTION | ANSWERED, ""),
        (OPENLLMETRY_GEMINI, GEMINI | {"gen_ai.tool.definitions": '[{"function_declarations": [{"name": "a"}]}]'}, ""),
        (OPENLLMETRY_GEMINI, GEMINI | OWN_TOOL | {"gen_ai.usage.total_tokens": 9000}, "provider_tools"),
        (OPENLLMETRY_GEMINI, GEMINI | OWN_TOOL | {"gen_ai.usage.total_tokens": 2620}, ""),
        (OPENLLMETRY_GEMINI, GEMINI | {"gen_ai.usage.total_tokens": 9000}, ""),
        (JS_OPENAI, NEW_GPT, "cache_reads cache_writes"),
        (JS_OPENAI, NEW_GPT | {READ: 0}, ""),
        (JS_AWS, CLAUDE | {"rpc.method": "Converse"}, "cached_input"),
        (JS_AWS, CLAUDE | {READ: 0}, ""),
        (f"{JS_OPENLLMETRY}openai", GPT, "cache_reads"),
        (f"{JS_OPENLLMETRY}bedrock", CLAUDE, "cached_input"),
        (f"{JS_OPENLLMETRY}langchain", CLAUDE, "cached_input"),
        (f"{JS_OPENLLMETRY}langchain", CLAUDE | {"gen_ai.response.id": ""}, "cache_reads cache_writes"),
        (f"{JS_OPENINFERENCE}langchain", OF_NEW_GPT, "cache_writes"),
        (f"{JS_OPENINFERENCE}bedrock", OF_CLAUDE | {"llm.token_count.total": 9000}, "cache_reads cache_writes"),
        (f"{JS_OPENINFERENCE}bedrock", OF_CLAUDE | {"llm.token_count.total": 5020}, ""),
    ],
)
def test_an_omission_is_named_only_where_it_can_apply(scope, attributes, expected):
    assert omitted(span(0, attributes, scope=scope)) == expected


@pytest.mark.parametrize(
    ("price", "expected"),
    [({}, ()), ({"cache_read": 1}, ("cache_reads",)), ({"cache_write": 3}, ("cache_writes",))],
)
def test_configured_prices_decide_whether_an_omission_is_billed(price, expected):
    config = Config(models={"gpt-4.1": {"price": {"input": 2, "output": 8} | price}})
    [audit] = audits_in(span(0, GPT, scope=OPENAI_V2), config=config)
    assert audit.omitted == expected


def test_the_report_says_how_to_keep_the_usage_that_a_full_span_dropped():
    bare = without_usage(chat(1)) | content(1)
    full = span(1, bare, lacks_attributes=True)
    assert [omitted(full), omitted(span(1, bare))] == ["usage", ""]
    assert omitted(full, span(1, uncached("anthropic", "claude-sonnet-4-5", 1), scope="z", span_id="b")) == ""
    tally = Tally()
    for audit in audits_in(span(0, chat(0)), full):
        tally.add(audit)
    assert any("of 1 request" in note and "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in note for note in caveats(tally))


def test_a_tool_within_a_call_of_google_genai_shows_earlier_calls_in_either_order():
    call = span(0, GEMINI, scope=OFFICIAL_GEMINI)
    tool = span(0, {"gen_ai.operation.name": "execute_tool"}, span_id="b", parent_id=call.span_id)
    assert [omitted(call), omitted(call, tool), omitted(tool, call)] == ["", "earlier_calls", "earlier_calls"]


@pytest.mark.parametrize(
    ("scope", "stated", "other", "expected"),
    [
        (OPENAI_V2, {}, {READ: 0}, ""),
        (OPENAI_V2, {}, {}, "cache_reads cache_writes"),
        (OPENLLMETRY, {READ: 2000}, {READ: 2000, WRITE: 500}, ""),
    ],
)
def test_another_account_lifts_the_omission_only_by_supplying_the_figure(scope, stated, other, expected):
    accounts = span(0, NEW_GPT | stated, scope=scope), span(0, NEW_GPT | other, scope="z", span_id="b")
    for records in permutations(accounts):
        [audit] = audits_in(*records)
        assert (" ".join(audit.omitted), audit.usage.cache_write) == (expected, other.get(WRITE, 0))


def test_counts_that_one_emitter_states_do_not_turn_anothers_silence_into_misses():
    stating = span(0, chat(0, False, "openai", "gpt-4.1") | {"gen_ai.response.finish_reasons": ["stop"]})
    silent = [span(number, uncached("openai", "gpt-4.1", number), scope=OPENAI_V2) for number in (1, 2)]
    assert [audit.cache.verdict for audit in audits_in(stating, *silent)] == ["cold", "unknown", "unknown"]


@pytest.mark.parametrize(("scope", "names_a_flag"), [(OPENAI_V2, False), ("another", True)])
def test_a_servers_flag_is_not_advised_where_the_emitter_would_drop_the_count(scope, names_a_flag):
    records = [span(n, uncached("openai", "gpt-4.1", n) | content(n, ticks=True), scope=scope) for n in range(2)]
    (culprit,) = audits_in(*records)[1].cache.causes
    assert ("vLLM" in culprit.detail) == names_a_flag
