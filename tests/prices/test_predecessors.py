"""A model that no list has yet. The versions here are missing from the pinned release of genai-prices."""

import pytest

from cachewatch.cache.rules import Destination, Rulebook
from cachewatch.config import Config
from cachewatch.prices.names import earlier_names, version_of
from tests.support.agents import Agent, prose
from tests.support.calls import audit_of, chat

GATEWAY = "https://gateway.test/v1"


@pytest.mark.parametrize(
    ("model", "predecessor", "usd", "window"),
    [
        ("claude-sonnet-4-9", "claude-sonnet-4-6", 3, 1_000_000),
        ("claude-haiku-4-9-20270101", "claude-haiku-4-5", 1, 200_000),
        ("claude-opus-4-10", "claude-opus-4-8", 5, 1_000_000),
        ("gpt-5.9-mini", "gpt-5.4-mini", 0.75, 400_000),
        ("gpt-5.9-terra-2027-03-01", "gpt-5.6-terra", 2, 1_050_000),
        ("gemini-3.9-flash-lite", "gemini-3.5-flash-lite", 0.3, 1_000_000),
        ("gemini-3.8-flash-lite", "gemini-3.5-flash-lite", 0.3, 1_000_000),
        ("gemini-3.9-pro", "gemini-3.1-pro-preview", 2, 1_048_576),
    ],
)
def test_it_has_the_price_and_window_of_the_latest_version_of_its_own_line(model, predecessor, usd, window):
    audit = audit_of(chat(GATEWAY, model))
    assert (audit.model, audit.assumed_from, audit.window.size_tokens) == (model, predecessor, window)
    assert audit.cost_usd == pytest.approx(1000 * usd / 1e6)


def test_the_answers_line_wins_over_an_alias_that_is_listed():
    audit = audit_of(chat(GATEWAY, "claude-haiku-4-5", reply={"model": "claude-sonnet-4-9"}))
    assert audit.assumed_from == "claude-sonnet-4-6"


def test_a_configured_price_is_no_assumption():
    audit = audit_of(chat(GATEWAY, "claude-haiku-4-9"), models={"claude-*": {"price": {"input": 7, "output": 7}}})
    assert (audit.cost_usd, audit.assumed_from) == (pytest.approx(0.007), None)


@pytest.mark.parametrize(
    ("model", "needs"), [("claude-haiku-4-5", "needs"), ("claude-haiku-4-9", "is assumed to need")]
)
def test_it_has_its_predecessors_minimum_and_says_that_this_is_assumed(model, needs):
    agent = Agent(model=model, system=[prose("short", 150)])
    agent.send(read=0, write=0)
    [note] = agent.work(output="done").send(read=0, write=0).cache.causes
    assert f"of the 4,096 that {model} {needs}" in note.detail


def test_rules_that_cover_its_own_name_replace_those_of_a_predecessor_of_an_earlier_kind():
    own = Destination("gpt-6.5-codex", api="openai-chat")
    rules = Rulebook(Config()).rules(own._replace(predecessor="gpt-5.5-codex"))
    assert (rules.caching, rules.margin_tokens, rules.long_lifetime_s) == ("boundary", 512, None)


@pytest.mark.parametrize(
    ("model", "version"),
    [
        ("claude-opus-4-1-20250805", (4, 1)),
        ("claude-opus-4-20250514", (4, 0)),
        ("gpt-5.4-mini-2026-03-17", (5, 4)),
        ("llama-3-70b", (3, 0)),
        ("gpt-4o", None),
        ("gpt-oss-120b", None),
    ],
)
def test_a_date_or_a_size_is_no_version(model, version):
    assert version_of(model) == version


@pytest.mark.parametrize(("model", "first"), [("claude-opus-6", "claude-opus-5-9"), ("gpt-7", "gpt-6.9")])
def test_a_whole_version_looks_back_in_its_makers_spelling(model, first):
    assert next(earlier_names(model)) == first
