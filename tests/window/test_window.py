import pytest

from tests.support.agents import Agent, Item, png, prose


def test_the_window_fills_turns_yellow_then_red_and_counts_the_rounds_left():
    agent = Agent.configured(models={"claude-*": {"context_window": 12_000}}).warmed(7)
    windows = [audit.window for audit in agent.audits]
    assert [window.state for window in windows] == ["ok"] * 4 + ["near"] * 2 + ["full"] * 2
    middle, used = windows[3], agent.audits[3].usage.input_total
    assert (middle.used_tokens, middle.free_tokens, middle.percent) == (used, 12_000 - used, round(used / 120, 1))
    assert middle.rounds_left == (12_000 - used) // (used - agent.audits[2].usage.input_total) == 3
    assert [size for _, size in middle.sections] == sorted((size for _, size in middle.sections), reverse=True)


@pytest.mark.parametrize(("model", "size"), [("claude-sonnet-4-5", 200_000), ("unheard-of", None)])
def test_the_size_comes_from_the_price_data(model, size):
    assert Agent(model=model).send().window.size_tokens == size


@pytest.mark.parametrize("kind", ["window_rolled", "cleared"])
def test_making_room_has_its_tokens_freed_and_its_cache_cost(kind):
    agent = Agent().warmed(4)
    if kind == "cleared":
        agent.history[3].text = "[cleared]"
    else:
        del agent.history[1:4]
    audit = agent.work().send(read="head")
    event = audit.window.event
    assert (event.kind, event.tokens_freed) == (kind, pytest.approx(1100, rel=0.15))
    assert event.cache_cost_usd == pytest.approx(audit.cache.lost_usd)


def test_an_instruction_is_noted_as_buried_only_in_the_middle_of_a_long_prompt():
    agent = Agent(system=[prose("system", 700)])
    assert agent.send().position.notes == ()
    position = agent.work(output=prose("long", 1000)).send().position
    assert position.middle[0] < position.instruction[0] < position.instruction[1] < position.middle[1]
    assert [note.startswith("Heuristic: the latest user instruction") for note in position.notes] == [True]
    agent.history.append(Item("user", "So, again: fix it."))
    assert agent.send().position.notes == ()


def test_a_stack_of_documents_in_the_middle():
    documents = [Item("user", f"<document>{prose(n, 100)}</document>") for n in range(20)]
    position = Agent(history=[*documents, Item("user", "Which one?")]).send().position
    assert len(position.injected) == 1
    assert ["documents in a row" in note for note in position.notes] == [True]


def test_evicting_an_image_is_clearing():
    agent = Agent(history=[Item("user", "Look."), Item("image", "", png(800, 600))]).warmed()
    agent.history[1] = Item("user", "[image removed]")
    audit = agent.work().send(read="head")
    event = audit.window.event
    assert (event.kind, event.tokens_freed > 300, event.cache_cost_usd) == ("cleared", True, audit.cache.lost_usd)
