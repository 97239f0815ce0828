import base64
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.agents import APIS, Agent, Item, png, prose, tool

FILE, RULES = prose("file", 100), prose("rules", 30)
PAGE = (
    "<html><head><style>"
    + "p{margin:0}" * 300
    + "</style></head><body>"
    + "".join(f'<div class="row row-{n}"><p>{line}</p></div>' for n, line in enumerate(prose("page", 20).split("\n")))
    + "</body></html>"
)
BLOB = base64.b64encode(random.Random(1).randbytes(6000)).decode()


def tokens(audit):
    return {kind: amount.tokens for kind, amount in audit.ballast.items() if kind != "unused_tools"}


def result_tokens(audit):
    return audit.sections["tool_results"].total


@pytest.mark.parametrize("api", APIS)
def test_a_healthy_loop_has_only_its_unused_tools(api):
    audit = Agent(api).warmed(6).audits[-1]
    assert {(b.kind, b.tool, b.rounds_carried) for b in audit.ballast_by_tool} == {
        ("unused_tools", name, 7) for name in ("write", "search")
    }
    assert not audit.polling


def test_a_tool_is_used_once_a_reply_calls_it_and_stays_used():
    agent = Agent(tools=[tool("mcp__crm__find"), tool("read")])
    [unused] = agent.send(read=0, reply={"content": [{"type": "tool_use", "name": "read"}]}).ballast_by_tool
    assert (unused.tool, unused.server) == ("mcp__crm__find", "crm")
    assert len(agent.send().ballast_by_tool) == 1


def test_ballast_is_priced_in_the_state_it_was_billed_in():
    first, second = (audit.ballast["unused_tools"] for audit in Agent().warmed(1).audits)
    assert (first.usd / first.tokens, second.usd / second.tokens) == pytest.approx((3.75e-6, 0.3e-6))


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("second_path", ["a.py", "copy-of-a.py"])
def test_the_same_content_again_is_one_duplicate_whatever_the_file_name(api, second_path):
    audit = (
        Agent(api)
        .work(output=FILE, arguments={"path": "a.py"})
        .work(output=FILE, arguments={"path": second_path})
        .send()
    )
    assert tokens(audit) == {"duplicates": pytest.approx(result_tokens(audit) / 2, abs=2)}


def test_other_ranges_of_one_file_are_no_ballast():
    agent = Agent().work(arguments={"path": "a.py", "from": 1}).work(arguments={"path": "a.py", "from": 100})
    assert tokens(agent.send()) == {}


@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"text": text})])
def test_a_block_repeated_inside_different_results(wrap):
    agent = Agent()
    for number in range(3):
        agent.work(output=wrap(f"{prose(number, 60)}\n{RULES}"))
    audit = agent.send()
    assert tokens(audit) == {"duplicates": pytest.approx(result_tokens(audit) * 2 / 9, rel=0.1)}


@pytest.mark.parametrize("api", APIS)
def test_an_older_result_of_the_same_call_is_superseded_and_the_newer_is_no_duplicate(api):
    agent = Agent(api).work(output=FILE, arguments={"path": "a.py"})
    older = result_tokens(agent.send())
    audit = agent.work(output=FILE + "\nmore", arguments={"path": "a.py"}).send()
    assert tokens(audit) == {"superseded": pytest.approx(older, abs=2)}


def test_large_old_results_and_old_images_go_stale_at_their_thresholds():
    agent = Agent.configured(ballast={"stale_after_rounds": 2, "stale_media_after_rounds": 3}).work(
        output=prose("big", 300)
    )
    agent.history.append(Item("image", "", png(280, 560)))
    assert [set(tokens(agent.work(output="ok").send())) for _ in range(3)] == [
        set(),
        {"stale_results"},
        {"stale_results", "stale_media"},
    ]


@pytest.mark.parametrize(
    "output", [PAGE, json.dumps({"body": PAGE}), f"Screenshot: {BLOB}"], ids=["html", "html in json", "base64"]
)
def test_markup_is_the_excess_over_the_text(output):
    audit = Agent().work(output=output).send()
    assert 0.75 * result_tokens(audit) < tokens(audit)["markup"] <= result_tokens(audit)


@pytest.mark.parametrize(
    "output", ["=" * 9000, f'import React from "react";\nexport default () => {PAGE}'], ids=["rule", "source"]
)
def test_look_alikes_are_no_markup(output):
    assert tokens(Agent().work(output=output + "\n" + FILE).send()) == {}


@pytest.mark.parametrize(("same_call", "expected"), [(True, [False, False, True, True]), (False, [False] * 4)])
def test_polling_repeats_a_call_that_adds_almost_nothing(same_call, expected):
    agent = Agent().warmed(1)
    assert [agent.work("wait", "running", {"job": 1 if same_call else n}).send().polling for n in range(4)] == expected


def test_each_output_is_reported_once_with_its_tool():
    uses = [use for audit in Agent().warmed(3).audits for use in audit.tools if use.name == "read"]
    assert [(use.new_calls, len(use.new_outputs)) for use in uses] == [(0, 0), (1, 1), (1, 1), (1, 1)]
    assert sum(size for use in uses for size in use.new_outputs) == pytest.approx(uses[-1].result_tokens, rel=0.1)


STEPS = st.lists(
    st.tuples(
        st.sampled_from([FILE, PAGE, BLOB, RULES, f"{RULES}\n{PAGE}\n{BLOB}", "ok"]), st.integers(0, 2), st.booleans()
    ),
    min_size=1,
    max_size=7,
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(STEPS, st.sampled_from(APIS))
def test_ballast_never_exceeds_the_prompt_and_no_token_is_in_two_kinds(steps, api):
    """Every old result is stale here, so a token in two kinds would push a tool past its own size."""
    agent = Agent.configured(api, ballast={"stale_after_rounds": 1, "stale_min_tokens": 1})
    for output, call, drop_oldest in steps:
        if drop_oldest and len(agent.history) > 4:
            del agent.history[1:4]
        audit = agent.work(f"tool{call}", output, {"call": call}).send(read="head")
        assert sum(amount.tokens for amount in audit.ballast.values()) <= audit.usage.input_total
        assert sum(amount.usd for amount in audit.ballast.values()) <= audit.input_usd
        for use in audit.tools:
            claimed = sum(ballast.tokens for ballast in audit.ballast_by_tool if ballast.tool == use.name)
            assert claimed <= use.definition_tokens + use.result_tokens


def test_a_repeated_answer_of_several_equal_blocks_is_all_duplicates_but_one():
    agent = Agent()
    for _ in range(40):
        agent.work(output=RULES, arguments={"job": 1})
        agent.history.append(agent.history[-1])
    audit = agent.send()
    assert tokens(audit) == {"duplicates": pytest.approx(result_tokens(audit) * 79 / 80, rel=0.01)}


def test_a_call_counts_once_whether_a_reply_or_the_history_shows_it():
    agent = Agent()
    agent.send(read=0, reply={"content": [{"type": "tool_use", "name": "read"}]})
    agent.work("read").work("search").send(reply={"content": [{"type": "tool_use", "name": "write"}]})
    calls = [{use.name: use.new_calls for use in audit.tools if use.new_calls} for audit in agent.audits]
    assert calls == [{"read": 1}, {"search": 1, "write": 1}]


def test_the_providers_own_results_are_no_ballast():
    agent = Agent(tools=[])
    found = [{"type": "web_search_result", "encrypted_content": BLOB}]
    search = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "rivers"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": found},
    ]
    turns = ("user", "Search."), ("assistant", search), ("user", "More.")
    agent.fields = {"messages": [{"role": role, "content": content} for role, content in turns]}
    audit = agent.send(read=0)
    assert audit.ballast == {}
    assert result_tokens(audit) == audit.tools[0].result_tokens > 1000
