"""Which price a name has at a host. Prices are USD per million tokens, from the providers' pages or LiteLLM's list."""

import re

import pytest

from cachewatch.prices import entries
from cachewatch.prices.catalogue import find_listing
from cachewatch.prices.supplement import supplement
from tests.support.agents import Agent
from tests.support.calls import FRIDAY_NOON, QUESTION, audit_of, chat, exchange

ANTHROPIC = "https://api.anthropic.com/v1"
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com/v1beta"
VERTEX = "https://aiplatform.googleapis.com/v1"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
MANTLE = "https://bedrock-mantle.us-east-1.api.aws/v1"
DASHSCOPE = "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
OPENROUTER = "https://openrouter.ai/api/v1"
GATEWAY = "https://gateway.test/v1"
HOUR_S = 3600


def per_million(audit):
    return pytest.approx(audit.cost_usd / audit.usage.input_total * 1e6)


@pytest.mark.parametrize(
    ("model", "prices"), [("claude-opus-5-6", (4, 20, 0.2, 5, 8)), ("claude-sonnet-5-6", (2, 10, 0.1, 2.5, 4))]
)
def test_claude_codes_default_models_have_every_price_and_a_window(model, prices):
    usage = {
        "input_tokens": 1,
        "output_tokens": 10,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 11_000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 10_000},
    }
    audit = Agent(model=model).send(usage=usage)
    assert audit.cost_usd == pytest.approx(sum(usd * 10**place for place, usd in enumerate(prices)) / 1e6)
    assert (audit.window.size_tokens, audit.assumed_from) == (1_000_000, None)


@pytest.mark.parametrize(
    ("base_url", "model", "usd"),
    [
        (ANTHROPIC, "claude-mythos-5", 10),
        (ANTHROPIC, "claude-opus-5-6-20261201", 4),
        (DASHSCOPE, "qwen3-max", 1.2),
        (MANTLE, "openai.gpt-oss-120b", 0.15),
        ("https://api.together.xyz/v1", "zai-org/GLM-4.7", 0.45),
        ("https://api.together.ai/v1", "zai-org/GLM-4.7", 0.45),
        ("https://api.x.ai/v1", "grok-4.20-beta-0309-reasoning", 1.25),
        ("https://api.mistral.ai/v1", "ministral-14b-latest", 0.2),
        (OPENROUTER, "anthropic/claude-opus-5.6", 4),
        (OPENROUTER, "anthropic/claude-opus-5.6:nitro", 4),
        (OPENROUTER, "anthropic/claude-5.6-opus-20261201", 4),
        (GATEWAY, "claude-opus-5-6[1m]", 4),
        (GATEWAY, "anthropic/claude-sonnet-5-6", 2),
        (GATEWAY, "openai/gpt-6-sol", 2),
        (GATEWAY, "openrouter/anthropic/claude-opus-5.5", 4),
        (GATEWAY, "bedrock/us.anthropic.claude-opus-5-5", 4.4),
        (GATEWAY, "vertex_ai/gemini-2.5-pro", 1.25),
        (GATEWAY, "dashscope/qwen3-max", 1.2),
    ],
)
def test_a_listed_model_is_found_however_its_seller_names_it(base_url, model, usd):
    audit = audit_of(chat(base_url, model))
    assert (per_million(audit), audit.assumed_from) == (usd, None)


@pytest.mark.parametrize(
    ("asked", "answered", "usd"),
    [
        ("global.anthropic.claude-opus-5-5", "claude-opus-5-5", 4),
        ("us.anthropic.claude-opus-5-5", "claude-opus-5-5", 4.4),
        ("global.anthropic.claude-opus-5-6", "claude-opus-5-6", 4),
        ("eu.anthropic.claude-opus-5-6", "claude-opus-5-6", 4.4),
        ("us.anthropic.claude-opus-5-99", "claude-opus-5-99", 4.4),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "claude-sonnet-4-20250514", 3),
        ("us.deepseek.v3.2", "", 0.62),
        ("us.openai.gpt-daybreak-blue-6-sol", "", 2.2),
        ("global.openai.gpt-daybreak-blue-6-sol", "", 2),
    ],
)
def test_on_bedrock_the_profile_that_was_asked_for_sets_the_price(asked, answered, usd):
    request = {"anthropic_version": "bedrock-2023-05-31", "messages": QUESTION}
    answer = {"type": "message", "model": answered, "usage": {"input_tokens": 1000, "output_tokens": 0}}
    assert per_million(audit_of(exchange(f"{BEDROCK}/model/{asked}/invoke", request, answer))) == usd


@pytest.mark.parametrize(("host", "usd"), [("aiplatform", 4), ("us-east5-aiplatform", 4.4)])
def test_on_vertex_a_regional_endpoint_costs_a_tenth_more(host, usd):
    url = f"https://{host}.googleapis.com/v1/projects/p/locations/l/publishers/anthropic/models/claude-opus-5-6:rawPredict"
    answer = {"usage": {"input_tokens": 1000, "output_tokens": 0}}
    assert per_million(audit_of(exchange(url, {"messages": QUESTION}, answer))) == usd


@pytest.mark.parametrize(
    ("traffic", "factor"), [("ON_DEMAND", 1), ("ON_DEMAND_FLEX", 0.5), ("ON_DEMAND_PRIORITY", 1.8)]
)
@pytest.mark.parametrize(("model", "usd"), [("gemini-2.5-pro", 1.25), ("gemini-3.1-pro-preview", 2)])
def test_vertex_names_its_tier_as_a_type_of_traffic(model, usd, traffic, factor):
    url = f"{VERTEX}/projects/p/locations/global/publishers/google/models/{model}:generateContent"
    answer = {"usageMetadata": {"promptTokenCount": 1000, "trafficType": traffic}}
    audit = audit_of(exchange(url, {"contents": "hi"}, answer))
    assert (per_million(audit), audit.window.size_tokens) == (usd * factor, 1_048_576)


@pytest.mark.parametrize(("tier", "usd"), [("default", 2), ("flex", 1), ("priority", 4)])
def test_openais_service_tiers(tier, usd):
    assert per_million(audit_of(chat(OPENAI, "gpt-6-sol", reply={"service_tier": tier}))) == usd


@pytest.mark.parametrize(("model", "usd"), [("claude-opus-5-5", 8), ("claude-opus-5-6", 8)])
def test_fast_mode_doubles_the_price_once_whichever_list_has_the_model(model, usd):
    answer = {"usage": {"input_tokens": 1000, "output_tokens": 0, "speed": "fast"}}
    call = exchange(f"{ANTHROPIC}/messages", {"model": model, "messages": QUESTION}, answer)
    assert per_million(audit_of(call)) == usd


@pytest.mark.parametrize(
    ("base_url", "model", "tokens", "usd"),
    [
        (DASHSCOPE, "qwen3-max", 32_000, 1.2),
        (DASHSCOPE, "qwen3-max", 32_001, 2.4),
        (DASHSCOPE, "qwen3-max", 200_000, 3),
        (OPENAI, "gpt-6-sol", 300_000, 4),
        (GATEWAY, "claude-haiku-5-5", 100_000, 0.1),
        (GATEWAY, "claude-haiku-5-5", 100_001, 0.5),
    ],
)
def test_a_long_prompt_has_its_tiers_price_throughout(base_url, model, tokens, usd):
    assert per_million(audit_of(chat(base_url, model, {"prompt_tokens": tokens}))) == usd


def test_deepseeks_peak_hours_are_on_weekdays_only():
    friday_morning, saturday_morning = FRIDAY_NOON - 4 * HOUR_S, FRIDAY_NOON + 20 * HOUR_S
    off_peak, peak, weekend = (
        audit_of(chat("https://api.deepseek.com", "deepseek-v4-pro", time=time)).cost_usd
        for time in (FRIDAY_NOON, friday_morning, saturday_morning)
    )
    assert (peak, weekend) == pytest.approx((2 * off_peak, off_peak))


@pytest.mark.parametrize(
    ("base_url", "model"),
    [
        ("http://localhost:8000/v1", "gpt-oss-120b"),
        ("http://localhost:8000/v1", "qwen3-max"),
        (GATEWAY, "deepseek/deepseek-r1"),
        (OPENROUTER, "openai/gpt-4.1:free"),
        (ANTHROPIC, "claude-opus-99"),
        (ANTHROPIC, "claude-novella-5"),
    ],
)
def test_no_price_is_made_up_for_an_open_model_a_free_one_or_an_unknown_line(base_url, model):
    audit = audit_of(chat(base_url, model))
    assert (audit.cost_usd, audit.assumed_from) == (None, None)


def test_a_flood_of_made_up_versions_leaves_room_for_a_listed_model(monkeypatch):
    monkeypatch.setattr(entries, "_looked_up", {})
    monkeypatch.setattr(entries, "MAX_LOOKUPS", 400)
    monkeypatch.setattr(entries, "MAX_LOOKUPS_FOR_GUESSES", 200)
    look_up = find_listing.__wrapped__
    for number in range(20):
        assert look_up(GATEWAY, f"flood{chr(ord('a') + number)}-9.9", "") is None
    assert look_up(OPENAI, "gpt-4.1", "").entry.listed_name == "gpt-4.1"
    for number in range(400):
        look_up(GATEWAY, f"flood-{'x' * number}", "")
    assert len(entries._looked_up) == 400


def test_every_row_of_the_supplement_is_in_a_sane_order():
    """A slip in a row of bare numbers would put a price in the wrong column."""
    for price_list in supplement().lists:
        re.compile(price_list.url)
        for model, row in price_list.models.items():
            assert model == model.lower()
            for usd in (row.usd, *row.above.values()):
                plain, output, *cached = usd
                assert 0 < plain <= output, model
                assert all(read < plain for read in cached[:1]), model
                assert all(write >= plain for write in cached[1:]), model
            assert all(usd[0] > row.usd[0] for usd in row.above.values()), model
