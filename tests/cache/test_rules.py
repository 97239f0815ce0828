import dataclasses
from datetime import date

import pytest

from cachewatch.cache.rules import Destination, Rulebook, Rules, listed_rules
from cachewatch.config import Config
from tests.support.agents import Agent, diagnosis

SONNET = Destination("claude-sonnet-4-5", host="api.anthropic.com", path="/v1/messages", api="anthropic", marked=True)
OTHER_VALUES = {
    "caching": "boundary",
    "min_tokens": 77,
    "block_tokens": 16,
    "margin_tokens": 0,
    "look_back": None,
    "joins_tool_runs": False,
    "lifetime_s": 42,
    "long_lifetime_s": None,
    "long_write_factor": 3,
    "ignores_markers": True,
    "strips_billing_line": False,
    "drops_thinking": "never",
    "keeps_thinking_if": {"thinking.keep": True},
    "parameters": {"tool_choice": "tools"},
    "defaults": {"output_config.effort": "low"},
    "routing_headers": ["x-shard"],
    "scope_headers": ["x-region"],
    "account_headers": ["x-account"],
    "model_headers": ["x-model"],
    "assumed": True,
    "learns": True,
    "advice": {"mark": "Ask the platform team."},
}


def rules(destination, learnt=(), **settings):
    return Rulebook(Config(**settings)).rules(destination, learnt)


def test_every_listed_rule_has_a_source_and_a_date():
    assert len(listed_rules()) > 20
    assert [rule for rule in listed_rules() if not (rule.source and isinstance(rule.checked, date))] == []


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(Rules)])
def test_the_configuration_overrides_any_one_field_and_leaves_the_rest(name):
    listed, value = rules(SONNET), OTHER_VALUES[name]
    configured = rules(SONNET, cache_rules=[{"model": "sonnet", name: value}])
    expected = getattr(listed, name) | value if isinstance(value, dict) else value
    assert listed != configured == dataclasses.replace(listed, **{name: expected})


@pytest.mark.parametrize(
    ("condition", "fits", "does_not"),
    [
        ("model", "SONNET-4", "opus"),
        ("host", r"anthropic\.com$", "^anthropic"),
        ("path", "/messages", "/chat"),
        ("api", "anthropic", "gemini"),
        ("provider", "^$", "google"),
        ("marked", True, False),
    ],
)
def test_a_rule_applies_only_where_its_condition_holds(condition, fits, does_not):
    lifetimes = [rules(SONNET, cache_rules=[{condition: it, "lifetime_s": 42}]).lifetime_s for it in (fits, does_not)]
    assert lifetimes == [42, 300]


@pytest.mark.parametrize(
    ("destination", "field", "value"),
    [
        (SONNET, "min_tokens", 1024),
        (SONNET._replace(model="claude-opus-4-5"), "min_tokens", 4096),
        (SONNET._replace(model="anthropic/claude-4.5-opus"), "min_tokens", 4096),
        (SONNET, "ignores_markers", False),
        (SONNET._replace(path="/v1/chat/completions"), "ignores_markers", True),
        (SONNET._replace(path="/v1/chat/completions", host="openrouter.ai"), "ignores_markers", False),
        (Destination("gpt-5.6", host="api.openai.com"), "caching", "boundary"),
        (Destination("gpt-5.6", host="chatgpt.com"), "block_tokens", 1024),
        (Destination("gemini-3-pro"), "block_tokens", 4096),
        (Destination("gemini-3-pro", host="us-central1-aiplatform.googleapis.com"), "block_tokens", 2048),
        (Destination("gemini-3-pro", host="openrouter.ai", provider="Google"), "block_tokens", 2048),
        (Destination("homemade"), "caching", "implicit"),
        (Destination("homemade", marked=True), "caching", "explicit"),
        (Destination("homemade", path="/model/application-inference-profile/x/converse"), "caching", "explicit"),
    ],
)
def test_rules_go_by_model_host_path_and_provider(destination, field, value):
    assert getattr(rules(destination), field) == value


def test_what_is_configured_beats_what_was_learnt_which_beats_what_is_listed():
    local, learnt = Destination("homemade"), (("block_tokens", 2048),)
    assert rules(local).block_tokens == 128
    assert rules(local, learnt).block_tokens == 2048
    assert rules(local, learnt, cache_rules=[{"block_tokens": 16}]).block_tokens == 16
    assert rules(local, learnt, cache_rules=[{"learns": False}]).block_tokens == 128


@pytest.mark.parametrize(("cache_rules", "cause"), [([], "unexplained"), ([{"lifetime_s": 60}], "expired")])
def test_a_configured_lifetime_explains_a_miss(cache_rules, cause):
    agent = Agent.configured(cache_rules=cache_rules).warmed()
    assert diagnosis(agent.work().send(read=0, after_s=100)) == [(cause, None)]


@pytest.mark.parametrize(
    ("model", "header", "cause"),
    [
        ("grok-4", "x-grok-conv-id", "scope_changed"),
        ("homemade", "x-shard", "scope_changed"),
        ("grok-4", "x-shard", "unexplained"),
    ],
)
def test_a_routing_header_that_changes_is_named(model, header, cause):
    agent = Agent.configured("openai-chat", model, cache_rules=[{"model": "homemade", "routing_headers": ["x-shard"]}])
    agent.host, agent.headers = "llm.test", {header: "one"}
    agent.warmed().headers = {header: "two"}
    assert diagnosis(agent.work().send(read=0)) == [(cause, None)]


def test_a_routing_header_that_changes_and_loses_nothing_is_a_hit():
    agent = Agent("openai-chat", "grok-4", host="llm.test", headers={"x-grok-conv-id": "one"}).warmed()
    agent.headers = {"x-grok-conv-id": "two"}
    assert diagnosis(agent.work().send()) == "hit"


@pytest.mark.parametrize(("read", "expected"), [(0, [("parameter_changed", None)]), ("all", "hit")])
def test_a_vendors_own_parameter_is_blamed_only_for_a_loss(read, expected):
    agent = Agent("openai-chat", "qwen3", host="llm.test", fields={"chat_template_kwargs": {"enable_thinking": True}})
    agent.warmed().fields = {"chat_template_kwargs": {"enable_thinking": False}}
    assert diagnosis(agent.work().send(read=read)) == expected


def test_an_endpoint_that_ignores_markers_is_named():
    agent = Agent("openai-chat", "claude-sonnet-4-5", host="api.anthropic.com")
    agent.send(read=0)
    [culprit] = agent.work().send(read=0).cache.causes
    assert (culprit.cause, "/v1/messages" in culprit.fix) == ("no_breakpoint", True)


def test_a_gateways_header_gives_the_real_model_with_its_rules_and_prices():
    agent = Agent(model="smart", host="gateway.test")
    headers = {"x-litellm-model-name": "claude-sonnet-4-5"}
    first, direct = agent.send(read=0, response_headers=headers), Agent().send(read=0)
    assert (first.model, first.input_usd) == ("claude-sonnet-4-5", pytest.approx(direct.input_usd))
    assert diagnosis(agent.work().send(response_headers=headers)) == "hit"
    fallen_back = agent.work().send(read=0, response_headers={"x-litellm-model-name": "claude-sonnet-4-6"})
    assert diagnosis(fallen_back) == [("model_changed", None)]


@pytest.mark.parametrize(
    ("model", "effort", "cause"),
    [
        ("claude-opus-5-5", "high", "parameter_changed"),
        ("claude-opus-5-5", "medium", "unexplained"),
        ("claude-sonnet-4-6", "medium", "parameter_changed"),
        ("claude-sonnet-4-6", "high", "unexplained"),
    ],
)
def test_stating_the_models_own_default_effort_is_no_change(model, effort, cause):
    agent = Agent(model=model).warmed()
    agent.fields = {"output_config": {"effort": effort}}
    assert diagnosis(agent.work().send(read="head")) == [(cause, None)]


def test_a_configured_rule_may_name_a_model_by_its_alias():
    rulebook = Rulebook(Config(cache_rules=[{"model": "^fast$", "min_tokens": 77}]))
    assert rulebook.rules(Destination("gpt-5", requested_model="fast")).min_tokens == 77
    assert rulebook.rules(Destination("gpt-5", requested_model="slow")).min_tokens == 1024
