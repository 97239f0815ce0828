import pytest

from cachewatch.tokens.families import family_of
from tests.support.agents import APIS, Agent, Item, png, prose


@pytest.mark.parametrize("api", APIS)
def test_states_are_laid_along_the_sections_and_add_up(api):
    audit = Agent(api).warmed(2).audits[-1]
    sections = audit.sections
    assert list(sections) == ["tools", "system", "user", "assistant", "tool_results"]
    assert audit.input_tokens == audit.usage.input_total
    assert sum(section.read for section in sections.values()) == audit.usage.cache_read
    assert sum(section.written for section in sections.values()) == audit.usage.cache_write
    assert sections["system"].read == sections["system"].total
    assert sum(section.usd for section in sections.values()) == pytest.approx(audit.input_usd)


def test_reminders_and_later_system_messages_are_injected():
    history = [
        Item("user", "<system-reminder>Be careful.</system-reminder>"),
        Item("user", "Go."),
        Item("system", prose(1, 20)),
    ]
    sections = Agent(history=history).send(read=0).sections
    assert sections["injected"].total > 20 * sections["user"].total


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        ("claude-sonnet-4-5", (280, 560), 200),
        ("claude-sonnet-4-5", (4000, 4000), 1568),
        ("claude-opus-4-7", (4000, 4000), 4784),
        ("gpt-4o", (1024, 1024), 765),
        ("gpt-4o", (2048, 4096), 1105),
        ("gpt-4.1-mini", (320, 320), 162),
        ("gemini-3.5-flash", (50, 50), 1120),
    ],
)
def test_image_rules(model, size, tokens):
    assert family_of(model).image(*size, False) == tokens


def test_an_image_counts_by_its_dimensions_not_its_bytes():
    def estimate(*images):
        return (
            Agent(history=[Item("user", "Look."), *(Item("image", "", data) for data in images)])
            .send()
            .estimated_input_tokens
        )

    assert estimate(png(280, 560, padding=1_000_000)) - estimate() == 200


def test_deferred_tools_are_no_part_of_the_prompt():
    deferred = {"name": "later", "description": prose(1, 500), "input_schema": {}, "defer_loading": True}
    assert "tools" not in Agent(fields={"tools": [deferred]}).send(read=0).sections


def test_resent_sections_keep_their_size_when_new_text_tokenizes_differently():
    agent = Agent().warmed(1)
    later = agent.work(output="3.14, " * 250 + prose("rest", 100)).send()
    assert later.sections["system"].total == pytest.approx(agent.audits[0].sections["system"].total, abs=2)
