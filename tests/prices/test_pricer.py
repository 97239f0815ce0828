import pytest

from tests.support.agents import Agent

HOUR_MARKER = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def claude(uncached=0, read=0, written=0, **more):
    counts = {"input_tokens": uncached, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return counts | {"output_tokens": 0} | more


@pytest.mark.parametrize(
    ("options", "usage", "per_million"),
    [
        ({}, claude(1000, 10_000, 2000, output_tokens=100), 1000 * 3 + 10_000 * 0.3 + 2000 * 3.75 + 100 * 15),
        ({}, claude(written=5000, cache_creation={"ephemeral_1h_input_tokens": 3000}), 3000 * 6 + 2000 * 3.75),
        ({"marker": HOUR_MARKER}, claude(written=5000), 5000 * 6),
        ({}, claude(1000, 200_000), 1000 * 6 + 200_000 * 0.6),
        ({}, claude(1000, 199_000), 1000 * 3 + 199_000 * 0.3),
        ({"model": "claude-opus-5-5"}, claude(1000, 10_000), 1000 * 4 + 10_000 * 0.2),
        ({"model": "claude-opus-5-5"}, claude(5000, speed="fast"), 5000 * 8),
        ({"model": "claude-opus-5-5"}, claude(5000, inference_geo="us"), 5000 * 4.4),
        ({"host": "gateway.test"}, claude(5000), 5000 * 3),
        ({}, claude(300_000, server_tool_use={"web_search_requests": 2}), 300_000 * 3 + 20_000),
        (
            {},
            claude(
                5000,
                iterations=[
                    claude(9000, type="compaction"),
                    claude(100, type="advisor_message", model="claude-opus-5"),
                ],
            ),
            5000 * 3 + 9000 * 3 + 100 * 5,
        ),
        (
            {"api": "openai-responses", "model": "gpt-6-sol", "fields": {"prompt_cache_options": {"ttl": "12h"}}},
            {
                "input_tokens": 5000,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 5000},
                "output_tokens": 0,
            },
            5000 * 5,
        ),
    ],
)
def test_cost(options, usage, per_million):
    assert Agent(**options).send(usage=usage).cost_usd == pytest.approx(per_million / 1e6)


def test_lost_dollars_are_the_billed_price_less_the_price_of_a_read():
    agent = Agent().warmed()
    cache = agent.work().send(read=0).cache
    assert cache.lost_usd == pytest.approx(cache.lost_tokens * (3.75 - 0.3) / 1e6)


@pytest.mark.parametrize(("model", "host"), [("claude-unheard-of", ""), ("deepseek-r1", "localhost")])
def test_an_unknown_or_self_hosted_model_has_no_dollars_anywhere(model, host):
    audit = Agent(model=model, host=host).warmed().work().send(read=0)
    amounts = [*audit.sections.values(), *audit.ballast.values(), *audit.tools]
    assert {audit.cost_usd, audit.cache.lost_usd, audit.cache.causes[0].lost_usd, *(a.usd for a in amounts)} == {None}


@pytest.mark.parametrize(("tokens", "per_token"), [(5000, 1.0), (50_000, 2.0)])
def test_a_configured_price_wins_and_has_tiers(tokens, per_token):
    price = {"input": 1, "output": 0, "above": {10_000: {"input": 2, "output": 0}}}
    agent = Agent.configured(models={"Claude-Sonnet-*": {"price": price}})
    assert agent.send(usage=claude(tokens)).cost_usd == pytest.approx(tokens * per_token / 1e6)


def test_an_aggregators_own_charge_wins_over_the_list():
    usage = {"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_prompt_cost": 0.4}}
    audit = Agent("openai-chat", "openai/gpt-4.1", host="openrouter.ai").send(usage=usage)
    assert (audit.cost_usd, audit.input_usd) == (0.5, pytest.approx(0.4))
