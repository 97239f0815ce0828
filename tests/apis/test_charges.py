"""A cost that the reply states."""

import pytest

from cachewatch.audit.auditor import Auditor
from tests.support.calls import QUESTION, audit_of, chat, exchange

GATEWAY = "https://gateway.test/v1"
LISTED, LISTED_USD = "gpt-6-sol", 0.002


@pytest.mark.parametrize("model", [LISTED, "house-model"])
@pytest.mark.parametrize(
    "stated",
    [
        {"usage": {"cost": 0.25, "is_byok": False}},
        {"usage": {"cost": 0.25}},
        {"usage": {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.24}}},
        {"usage": {"cost": {"total_cost": 0.25}}},
        {"usage": {"cost_in_usd_ticks": 2_500_000_000}},
        {"usage": {"estimated_cost": 0.25}},
        {"reply": {"cost": {"usd": 0.25, "diem": 0}}},
        {"response_headers": {"x-litellm-response-cost": "0.25"}},
        {"response_headers": {"x-litellm-response-cost": "0.25"}, "usage": {"cost": 0.1}},
    ],
    ids=["openrouter", "gateway", "own key", "perplexity", "xai", "deepinfra", "venice", "header", "header and body"],
)
def test_it_wins_whether_or_not_the_model_is_listed(model, stated):
    assert audit_of(chat(GATEWAY, model, **stated)).cost_usd == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("path", "request_body", "key", "usage"),
    [
        ("messages", {"messages": QUESTION}, "usage", {"input_tokens": 9}),
        ("responses", {"input": "hi"}, "usage", {"input_tokens": 9}),
        ("interactions", {"input": "hi"}, "usage", {"total_input_tokens": 9}),
        ("models/m:generateContent", {"contents": "hi"}, "usageMetadata", {"promptTokenCount": 9}),
        ("model/m/converse", {"messages": QUESTION}, "usage", {"inputTokens": 9}),
    ],
)
def test_it_is_read_in_every_api(path, request_body, key, usage):
    assert audit_of(exchange(f"{GATEWAY}/{path}", request_body, {key: usage | {"cost": 0.25}})).cost_usd == 0.25


@pytest.mark.parametrize(
    "stated",
    [
        *({"usage": {"cost": cost}} for cost in (0, -1, True, "0.5", None, [1], 1e300, 10**400)),
        {"usage": {"cost": 0.01, "is_byok": True}},
        *({"response_headers": {"x-litellm-response-cost": cost}} for cost in ("0.0", "None", "nan", "inf", "-1")),
    ],
)
def test_a_placeholder_a_mere_fee_or_nonsense_leaves_the_listed_price(stated):
    assert audit_of(chat(GATEWAY, LISTED, **stated)).cost_usd == pytest.approx(LISTED_USD)


def test_an_aggregators_zero_means_free():
    audit = audit_of(chat(GATEWAY, LISTED, {"cost": 0, "is_byok": False}))
    assert (audit.cost_usd, audit.input_usd) == (0, 0)


def test_a_discount_reaches_the_sections():
    listed_usd = (1000 * 2 + 100 * 10) / 1e6
    audit = audit_of(chat(GATEWAY, LISTED, {"completion_tokens": 100, "cost": listed_usd / 2}))
    assert audit.input_usd == pytest.approx(0.001)
    assert sum(section.usd for section in audit.sections.values()) == pytest.approx(0.001)


def test_a_fee_per_request_is_no_part_of_the_prompts_price():
    cost = {"input_tokens_cost": 0.001, "output_tokens_cost": 0, "request_cost": 0.005, "total_cost": 0.006}
    audit = audit_of(chat("https://api.perplexity.ai", "sonar", {"cost": cost}))
    assert (audit.input_usd, audit.cost_usd) == pytest.approx((0.001, 0.006))


def test_a_gateways_margin_is_shared_between_prompt_and_output():
    costs = {"": "0.012", "-original": "0.01", "-output": "0.0025"}
    headers = {f"x-litellm-response-cost{part}": usd for part, usd in costs.items()}
    assert audit_of(chat(GATEWAY, LISTED, response_headers=headers)).input_usd == pytest.approx(0.009)


def test_without_listed_rates_no_part_of_the_prompt_has_dollars():
    audit = audit_of(chat(GATEWAY, "house-model", {"cost": 0.25}))
    assert {audit.input_usd, *(section.usd for section in audit.sections.values())} == {None}


def test_a_configured_price_wins_over_it():
    audit = audit_of(chat(GATEWAY, LISTED, {"cost": 0.25}), models={LISTED: {"price": {"input": 7, "output": 7}}})
    assert audit.cost_usd == pytest.approx(0.007)


def test_it_counts_for_a_request_that_could_not_be_read():
    from_header = {"x-litellm-response-cost": "0.25"}
    answer = {"usage": {"prompt_tokens": 9}}
    audit = Auditor().audit(exchange(f"{GATEWAY}/chat/completions", b"{broken", answer, response_headers=from_header))
    assert (audit.result, audit.cost_usd) == ("unparsed", 0.25)
