"""Misses with a stable prompt: markers, time, parameters and scope."""

import pytest

from cachewatch.cache.rules import Destination, Rulebook
from cachewatch.config import Config
from tests.support.agents import APIS, Agent, Item, diagnosis, png, prose

HOUR_MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
UNEXPLAINED = [("unexplained", None)]


@pytest.mark.parametrize(
    ("model", "minimum"),
    [
        ("claude-sonnet-4-5-20250929", 1024),
        ("claude-sonnet-4-20250514", 1024),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 4096),
        ("anthropic/claude-4.5-opus", 4096),
        ("claude-3-5-haiku-latest", 2048),
        ("claude-3-5-sonnet-20241022", 1024),
        ("claude-opus-4-7", 2048),
        ("claude-opus-4-8", 1024),
        ("claude-opus-5", 512),
        ("claude-sonnet-5", 1024),
        ("claude-sonnet-5-5", 512),
        ("claude-fable-5-2", 512),
        ("gemini-2.5-pro", 2048),
        ("gemini-3.5-flash", 4096),
    ],
)
def test_minimums_by_model_name(model, minimum):
    assert Rulebook(Config()).rules(Destination(model)).min_tokens == minimum


@pytest.mark.parametrize(("api", "marker"), [("anthropic", "cache_control"), ("bedrock-converse", "cachePoint")])
def test_no_marker_with_a_fix_in_the_apis_own_terms(api, marker):
    agent = Agent(api, marks=()).warmed(0)
    audit = agent.work().send(read=0)
    assert diagnosis(audit) == [("no_breakpoint", None)]
    assert marker in audit.cache.causes[0].fix


def test_claude_through_a_chat_gateway_has_claudes_rules():
    agent = Agent("openai-chat", "anthropic/claude-sonnet-4.5", host="openrouter.ai", marks=()).warmed(0)
    assert diagnosis(agent.work().send(read=0)) == [("no_breakpoint", None)]


def test_a_marker_lost_on_one_request():
    agent = Agent().warmed()
    agent.marks = ()
    assert diagnosis(agent.work().send(read=0)) == [("no_breakpoint", None)]


def test_automatic_caching_is_a_breakpoint():
    agent = Agent(marks=(), fields={"cache_control": {"type": "ephemeral"}}).warmed()
    assert diagnosis(agent.work().send(read=0, write=9000)) == UNEXPLAINED


@pytest.mark.parametrize(
    "options", [{}, {"api": "openai-chat", "model": "google/gemini-2.5-pro", "host": "openrouter.ai"}]
)
def test_a_marker_that_never_advances(options):
    agent = Agent(marks=("system",), **options).warmed(0)
    assert diagnosis(agent.work().send(read="head")) == "hit"
    agent.work().send(read="head")
    assert diagnosis(agent.work().send(read="head")) == [("breakpoint_misplaced", None)]


def test_a_marker_after_the_question():
    agent = Agent(marks=("last",)).warmed(0)
    agent.history = [Item("user", "Another question.")]
    assert diagnosis(agent.send(read=0)) == [("breakpoint_misplaced", None)]


@pytest.mark.parametrize(("api", "model"), [("anthropic", ""), ("openai-responses", "gpt-5.6-sol")])
def test_a_shared_document_in_the_same_block_as_the_question(api, model):
    agent = Agent(api, model, tools=[], system=[])
    for question in ("Who wrote it?", "List its themes."):
        agent.history = [Item("user", f"{prose('document', 300)}\n{question}")]
        audit = agent.send(read=0)
    assert diagnosis(audit) == [("breakpoint_misplaced", None)]


def test_explicit_mode_without_markers_on_a_new_gpt():
    agent = Agent("openai-responses", "gpt-6-sol", fields={"prompt_cache_options": {"mode": "explicit"}}).warmed(0)
    assert diagnosis(agent.work().send(read=0)) == [("no_breakpoint", None)]


@pytest.mark.parametrize(("kind", "expected"), [("assistant", "breakpoint_misplaced"), ("call", "unexplained")])
def test_look_back_counts_a_run_of_calls_as_one_position(kind, expected):
    agent = Agent().warmed()
    agent.history += [Item(kind, f'{{"n": {n}}}', f"c{n}", "read") for n in range(25)] + [Item("user", "Go on.")]
    assert diagnosis(agent.send(read="head")) == [(expected, None)]


def test_a_short_prompt_says_how_many_tokens_are_missing():
    audit = Agent(model="claude-haiku-4-5").send(read=0, write=0)
    [culprit] = audit.cache.causes
    assert (audit.cache.verdict, culprit.cause) == ("uncacheable", "below_minimum")
    assert culprit.missing_tokens == 4096 - audit.usage.input_total > 0


def test_a_marker_on_a_short_head_of_a_long_prompt():
    agent = Agent(tools=[], system=["Be brief."], marks=("system",)).work().work()
    assert agent.send(read=0, write=0).cache.verdict == "uncacheable"
    assert diagnosis(agent.work().send(read=0, write=0)) == [("below_minimum", None)]


@pytest.mark.parametrize(
    ("options", "gap_s", "cause"),
    [
        ({}, 301, "expired"),
        ({}, 299, "unexplained"),
        ({"marker": HOUR_MARKER}, 3000, "unexplained"),
        ({"marker": HOUR_MARKER}, 3700, "expired"),
        ({"api": "openai-chat"}, 600, "unexplained"),
        ({"api": "openai-chat"}, 7200, "expired"),
        ({"api": "openai-chat", "fields": {"prompt_cache_retention": "in_memory"}}, 900, "expired"),
        (
            {"api": "openai-responses", "model": "gpt-6-sol", "fields": {"prompt_cache_options": {"ttl": "12h"}}},
            7200,
            "unexplained",
        ),
        ({"api": "gemini"}, 7200, "unexplained"),
    ],
)
def test_lifetime(options, gap_s, cause):
    assert diagnosis(Agent(**options).warmed().work().send(read=0, after_s=gap_s)) == [(cause, None)]


def test_a_downgraded_lifetime_is_called_so():
    agent = Agent(marker=HOUR_MARKER)
    agent.send(read=0, usage={"cache_creation": {"ephemeral_5m_input_tokens": 3000, "ephemeral_1h_input_tokens": 0}})
    [culprit] = agent.work().send(read=0, after_s=400).cache.causes
    assert (culprit.cause, "not granted" in culprit.fix) == ("expired", True)


@pytest.mark.parametrize(("gap_s", "pays"), [(600, True), (7200, False), (10, False)])
def test_whether_the_longer_lifetime_would_have_paid(gap_s, pays):
    agent = Agent().warmed(0)
    for _ in range(4):
        agent.work().send(read="all" if gap_s < 300 else 0, after_s=gap_s)
    assert (sum(audit.cache.longer_lifetime_usd for audit in agent.audits) > 0) == pays


def test_a_new_conversation_the_next_day_is_cold():
    agent = Agent().warmed()
    assert diagnosis(agent.fork(history=[Item("user", "Hello.")]).send(read=0, after_s=86400)) == "cold"


@pytest.mark.parametrize(
    ("api", "fields", "path"),
    [
        ("anthropic", {"tool_choice": {"type": "any"}}, "tool_choice"),
        ("anthropic", {"thinking": {"type": "enabled", "budget_tokens": 2000}}, "thinking"),
        ("anthropic", {"output_config": {"effort": "low"}}, "output_config.effort"),
        ("anthropic", {"speed": "fast"}, "speed"),
        ("openai-chat", {"parallel_tool_calls": False}, "parallel_tool_calls"),
        ("openai-responses", {"reasoning": {"effort": "high"}}, "reasoning.effort"),
        ("gemini", {"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}, "toolConfig"),
    ],
)
def test_parameters(api, fields, path):
    agent = Agent(api).warmed()
    agent.fields = fields
    assert [(c.cause, c.path) for c in agent.work().send(read="head").cache.causes] == [("parameter_changed", path)]


def test_stated_defaults_and_sampling_settings_are_never_blamed():
    agent = Agent().warmed()
    agent.fields = {"tool_choice": {"type": "auto"}, "output_config": {"effort": "high"}, "temperature": 0.2}
    assert diagnosis(agent.work().send(read=0)) == UNEXPLAINED


@pytest.mark.parametrize(("gap_s", "cause"), [(10, "parameter_changed"), (400, "expired")])
def test_a_beta_header_is_blamed_only_when_nothing_else_is(gap_s, cause):
    agent = Agent().warmed()
    agent.headers = {"anthropic-beta": "some-feature"}
    assert diagnosis(agent.work().send(read=0, after_s=gap_s)) == [(cause, None)]


def test_the_first_image():
    agent = Agent().warmed()
    agent.work().history.append(Item("image", "", png(28, 28)))
    assert [culprit.path for culprit in agent.send(read="head").cache.causes] == ["images"]


@pytest.mark.parametrize("api", APIS)
def test_a_model_switch(api):
    agent = Agent(api).warmed()
    agent.model = "claude-opus-5"
    assert ("model_changed", None) in diagnosis(agent.work().send(read=0))


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("anthropic-workspace-id", *({"response_headers": {"anthropic-workspace-id": name}} for name in "ab")),
        ("credential", {"credential": "a"}, {"credential": "b"}),
        ("provider", {"reply": {"provider": "A"}}, {"reply": {"provider": "B"}}),
    ],
)
def test_another_cache(path, before, after):
    agent = Agent("openai-chat")
    agent.send(read=0, **before)
    assert [(c.cause, c.path) for c in agent.work().send(read=0, **after).cache.causes] == [("scope_changed", path)]


def test_another_key_of_the_same_workspace_is_the_same_cache():
    agent, workspace = Agent(), {"anthropic-workspace-id": "w"}
    agent.send(read=0, credential="a", response_headers=workspace)
    assert diagnosis(agent.work().send(read=0, credential="b", response_headers=workspace)) == UNEXPLAINED


def test_another_tenants_first_request_is_cold():
    agent = Agent()
    agent.send(read=0, credential="a")
    assert diagnosis(agent.fork(history=[Item("user", "Hello.")]).send(read=0, credential="b")) == "cold"


def test_a_fork_with_a_cache_key_of_its_own():
    agent = Agent("openai-responses", fields={"prompt_cache_key": "a"}, headers={"session-id": "a"}).warmed()
    audit = agent.fork(fields={"prompt_cache_key": "b"}, headers={"session-id": "b"}).work().send(read=0)
    assert [(c.cause, c.path) for c in audit.cache.causes] == [("scope_changed", "prompt_cache_key")]
    assert (audit.round, audit.parent) == (1, agent.audits[0].conversation)


@pytest.mark.parametrize("after_s", [0.2, -0.2])
def test_parallel_cold_starts_in_whichever_order_they_end(after_s):
    agent = Agent().warmed(0)
    assert diagnosis(agent.fork(history=[Item("user", "Hello.")]).send(read=0, after_s=after_s)) == [
        ("concurrent", None)
    ]


@pytest.mark.parametrize(
    ("model", "hint"), [("gpt-4.1", "prompt_cache_key"), ("qwen3", "template"), ("gemini-2.5-pro", "now and then")]
)
def test_best_effort_caches_miss_for_no_visible_reason(model, hint):
    [culprit] = Agent("openai-chat", model).warmed().work().send(read=0).cache.causes
    assert (culprit.cause, hint in culprit.fix) == ("unexplained", True)


def test_usage_summed_over_a_server_tool_loop_is_no_miss_then_or_afterwards():
    agent = Agent().warmed()
    looped = agent.work().send(usage={"input_tokens": 60_000, "server_tool_use": {"web_search_requests": 3}})
    assert looped.sections["unseen"].total > 55_000 > looped.window.used_tokens
    assert [diagnosis(looped), diagnosis(agent.work().send())] == ["hit", "hit"]


def test_context_editing_on_the_server_and_the_providers_own_diagnosis():
    reply = {
        "context_management": {"applied_edits": [{"cleared_input_tokens": 3000}]},
        "diagnostics": {"cache_miss_reason": {"type": "messages_changed", "cache_missed_input_tokens": 3500}},
    }
    audit = Agent().warmed().work().send(read="head", reply=reply)
    assert diagnosis(audit) == [("history_changed", "cleared")]
    assert (audit.cache.provider_diagnosis.reason, audit.cache.provider_diagnosis.missed_tokens) == (
        "messages_changed",
        3500,
    )


def test_a_server_that_never_reports_caching_is_unknown():
    agent = Agent("openai-chat", "llama3")
    assert [diagnosis(agent.work().send(usage={"prompt_tokens_details": None})) for _ in range(4)] == ["unknown"] * 4


def test_a_local_server_under_claudes_name_that_caches_without_markers():
    agent = Agent(host="localhost", marks=()).warmed()
    assert diagnosis(agent.work().send(read=0)) == UNEXPLAINED


def test_configuration_overrides_the_rules():
    agent = Agent.configured("openai-chat", "house-model", models={"house-*": {"cache_lifetime_s": 20}}).warmed()
    assert diagnosis(agent.work().send(read=0, after_s=30)) == [("expired", None)]


def test_the_request_after_a_warm_up_that_stored_nothing_is_cold():
    agent = Agent("openai-responses", "gpt-6-sol", fields={"generate": False}).warmed(0)
    agent.fields = {}
    assert diagnosis(agent.work().send(read=0)) == "cold"
