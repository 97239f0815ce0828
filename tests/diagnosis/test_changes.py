"""Misses that a change in the prompt explains, and look-alikes that are no miss."""

import json
from dataclasses import replace

import pytest

from cachewatch.audit.auditor import Auditor
from tests.support.agents import APIS, Agent, Item, diagnosis, png, prose, tool, with_line
from tests.support.calls import exchange

every_api = pytest.mark.parametrize("api", APIS)
SYSTEM_PATHS = (
    "system[0].text",
    "messages[0].content",
    "instructions",
    "systemInstruction.parts[0].text",
    "system[0].text",
)
SYSTEM = prose("system", 250)


def results(agent):
    return [item for item in agent.history if item.kind == "result"]


@every_api
def test_a_growing_loop_with_a_frozen_clock_and_clocks_in_results_only_hits(api):
    agent = Agent(api, system=[with_line(SYSTEM, 3, "Now: 2026-11-03 09:42")])
    verdicts = [diagnosis(agent.send(read=0))]
    verdicts += [diagnosis(agent.work(output=f"09:4{n}\n{prose(n, 90)}").send()) for n in range(4)]
    assert verdicts == ["cold", "hit", "hit", "hit", "hit"]
    assert [audit.round for audit in agent.audits] == [1, 2, 3, 4, 5]
    assert agent.audits[-1].resent_tokens == agent.audits[-2].usage.input_total


@every_api
def test_a_clock_is_located_and_costs_the_history_behind_it(api):
    agent = Agent(api, system=[with_line(SYSTEM, 12, "Time: 09:42:17")]).warmed()
    agent.system = [with_line(SYSTEM, 12, "Time: 09:43:27")]
    audit = agent.work().send(read=0)
    [culprit] = audit.cache.causes
    assert (culprit.cause, culprit.kind, culprit.line, culprit.column) == ("system_changed", "timestamp", 12, 7)
    assert (culprit.path, culprit.before, culprit.after) == (
        SYSTEM_PATHS[APIS.index(api)],
        "Time: 09:42:17",
        "Time: 09:43:27",
    )
    assert audit.cache.lost_tokens == pytest.approx(agent.audits[-2].usage.input_total, abs=128)
    assert audit.conversation == agent.audits[0].conversation


@pytest.mark.parametrize(
    ("kind", "changed"),
    [
        ("added", with_line(SYSTEM, 5, SYSTEM.split("\n")[4] + "\nM src/app.py")),
        ("removed", "\n".join(SYSTEM.split("\n")[:4] + SYSTEM.split("\n")[9:])),
        ("edited", with_line(SYSTEM, 5, "Recalled: the user likes tea")),
        ("reordered", "\n".join(SYSTEM.split("\n")[100:] + SYSTEM.split("\n")[:100])),
        ("whitespace", SYSTEM.replace("\n", "\r\n")),
        ("edited", prose("another mode", 250)),
    ],
    ids=["file list", "rules removed", "memory", "shuffled", "line ends", "mode switch"],
)
def test_system_prompt_changes(kind, changed):
    agent = Agent().warmed()
    agent.system = [changed]
    assert diagnosis(agent.work().send(read=0)) == [("system_changed", kind)]


def test_a_system_message_lifted_to_the_top_is_a_break_and_one_left_in_place_is_not():
    agent = Agent().warmed()
    agent.work().history.append(Item("system", "Plan mode is on."))
    assert diagnosis(agent.send()) == "hit"
    agent.system.append("Plan mode is off.")
    [culprit] = agent.work().send(read="head").cache.causes
    assert (culprit.cause, culprit.kind, "gateway" in culprit.fix) == ("system_changed", "added", True)


@every_api
def test_every_culprit_is_named_and_dollars_are_counted_once(api):
    def system(clock, trace):
        return [with_line(with_line(SYSTEM, 20, f"Time: {clock}"), 200, f"trace_id: {trace}")]

    agent = Agent(api, system=system("09:42", "a81f")).warmed()
    agent.system, agent.tools = system("09:43", "07bc"), agent.tools[::-1]
    audit = agent.work().send(read=0)
    assert diagnosis(audit) == [
        ("tools_changed", "reordered"),
        ("system_changed", "timestamp"),
        ("system_changed", "id"),
    ]
    assert sum(culprit.lost_tokens for culprit in audit.cache.causes) == audit.cache.lost_tokens
    assert sum(culprit.lost_usd for culprit in audit.cache.causes) == pytest.approx(audit.cache.lost_usd)


@every_api
@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("reordered", lambda tools: tools[::-1]),
        ("added", lambda tools: [tools[0], tool("late"), *tools[1:]]),
        ("removed", lambda tools: tools[:1]),
        ("key_order", lambda tools: [tools[0] | {"schema": dict(reversed(tools[0]["schema"].items()))}, *tools[1:]]),
        (
            "edited",
            lambda tools: [
                *tools[:2],
                tools[2] | {"description": with_line(tools[2]["description"], 4, "Skills: pdf")},
            ],
        ),
    ],
)
def test_tool_changes(api, kind, change):
    agent = Agent(api).warmed()
    agent.tools = change(agent.tools)
    audit = agent.work().send(read=0)
    assert diagnosis(audit) == [("tools_changed", kind)]
    assert "tools[" in audit.cache.causes[0].path


def test_a_change_inside_a_definition_has_the_path_of_its_member():
    agent = Agent().warmed()
    agent.tools[1] = tool("write") | {"description": with_line(tool("write")["description"], 4, "Skills: pdf")}
    [culprit] = agent.work().send(read=0).cache.causes
    assert (culprit.path, culprit.line) == ("tools[1].description", 4)


def test_a_server_that_comes_and_goes_breaks_twice():
    agent = Agent().warmed()
    full, stored = agent.tools, agent.sent
    agent.tools = full[:2]
    assert diagnosis(agent.work().send(read=0)) == [("tools_changed", "removed")]
    agent.tools = full
    assert diagnosis(agent.work().send(read=stored)) == [("tools_changed", "added")]


def roll(agent):
    del agent.history[1:4]


def truncate(agent):
    results(agent)[0].text = results(agent)[0].text[:200] + " [cut]"


def clear(agent):
    results(agent)[0].text = "[old result cleared]"


def strip(agent):
    agent.history[0].text += "\n"


def reserialize(agent):
    agent.history[2].text = json.dumps(dict(reversed(json.loads(agent.history[2].text).items())))


def renumber(agent):
    for item in agent.history:
        item.id = item.id and item.id[::-1]


def edit(agent):
    results(agent)[0].text = with_line(results(agent)[0].text, 2, "def changed(): pass")


@every_api
@pytest.mark.parametrize(
    ("kind", "rewrite"),
    [
        ("window_rolled", roll),
        ("truncated", truncate),
        ("cleared", clear),
        ("whitespace", strip),
        ("key_order", reserialize),
        ("id", renumber),
        ("edited", edit),
    ],
)
def test_history_rewrites(api, kind, rewrite):
    agent = Agent(api).warmed(4)
    rewrite(agent)
    audit = agent.work().send(read="head")
    assert diagnosis(audit) == [("history_changed", kind)]
    assert audit.conversation == agent.audits[0].conversation


@every_api
@pytest.mark.parametrize("rounds_later", [0, 2])
def test_parallel_results_in_another_order(api, rounds_later):
    agent = Agent(api).warmed(0)
    agent.history += [Item("call", f'{{"path": "{n}"}}', f"c{n}", "read") for n in range(3)]
    agent.history += [Item("result", prose(n, 60), f"c{n}", "read") for n in range(3)]
    agent.send()
    for _ in range(rounds_later):
        agent.work().send()
    agent.history[4:7] = agent.history[4:7][::-1]
    assert diagnosis(agent.work().send(read="head")) == [("history_changed", "reordered")]


@pytest.mark.parametrize("kind", ["user", "system"])
def test_a_trailing_reminder_that_carries_the_marker_and_is_stripped(kind):
    agent = Agent().warmed(0)
    for _ in range(3):
        agent.work().history.append(Item(kind, "<system-reminder>Keep the list current.</system-reminder>"))
        audit = agent.send(read="head")
        agent.history.pop()
    assert diagnosis(audit) == [("history_changed", "removed")]


def test_a_clock_in_a_last_message_that_is_dropped_again_costs_nothing():
    agent = Agent("openai-chat").warmed(0)
    for minute in range(3):
        agent.work().history.append(Item("user", f"Time: 09:4{minute}"))
        audit = agent.send(read=agent.sent - 8)
        agent.history.pop()
    assert (diagnosis(audit), audit.round) == ("hit", 4)


def test_an_image_replaced_by_a_note():
    agent = Agent(history=[Item("user", "Look."), Item("image", "", png(800, 600))]).warmed()
    agent.history[1] = Item("user", "[image removed]")
    [culprit] = agent.work().send(read="head").cache.causes
    assert (culprit.cause, culprit.kind, "images" in culprit.fix) == ("history_changed", "removed", True)


@pytest.mark.parametrize(("model", "client_drops"), [("claude-sonnet-4-6", True), ("claude-sonnet-4-5", False)])
def test_thinking_dropped_by_the_client_or_by_an_older_model(model, client_drops):
    agent = Agent(model=model)
    agent.history.append(Item("thinking", prose("thought", 20)))
    agent.work().warmed()
    agent.history = [item for item in agent.history if item.kind != "thinking" or not client_drops]
    agent.history += [Item("assistant", "Done."), Item("user", "And now the tests.")]
    [culprit] = agent.send(read="head").cache.causes
    assert (culprit.cause, culprit.kind, "thinking" in culprit.fix) == ("history_changed", "removed", True)


def test_a_resume_that_rebuilds_the_opening():
    agent = Agent(
        history=[Item("user", "<system-reminder>SessionStart:startup</system-reminder>"), Item("user", "Go.")]
    ).warmed()
    agent.history[0].text = agent.history[0].text.replace("startup", "resume")
    [culprit] = agent.work().send(read="head").cache.causes
    assert (culprit.cause, culprit.kind, culprit.path) == ("history_changed", "edited", "messages[0].content[0].text")


def test_a_window_that_slides_inside_one_string():
    lines = prose("log", 400).split("\n")
    agent = Agent("openai-chat", history=[Item("user", "\n".join(lines[:300]))])
    agent.send(read=0)
    agent.history[0].text = "\n".join(lines[40:340])
    assert diagnosis(agent.send(read="head")) == [("history_changed", "window_rolled")]


@pytest.mark.parametrize(("host", "expected"), [("", "unexplained"), ("gateway.test", "system_changed")])
def test_the_billing_line_is_blamed_only_where_it_is_not_stripped(host, expected):
    agent = Agent(host=host, system=["x-anthropic-billing-header: cch=aafa1;", SYSTEM]).warmed()
    agent.system[0] = "x-anthropic-billing-header: cch=1a4fd;"
    assert [culprit.cause for culprit in agent.work().send(read=0).cache.causes] == [expected]


def test_a_gateway_seen_to_ignore_the_billing_line_is_believed():
    agent = Agent(host="gateway.test", system=["x-anthropic-billing-header: cch=00001;", SYSTEM]).warmed()
    for number in range(2, 6):
        agent.system[0] = f"x-anthropic-billing-header: cch=0000{number};"
        assert diagnosis(agent.work().send()) == "hit"
    agent.system[0] = "x-anthropic-billing-header: cch=00009;"
    assert diagnosis(agent.work().send(read=0, after_s=400)) == [("expired", None)]


def test_a_change_that_the_provider_read_past_is_no_miss():
    agent = Agent().warmed()
    agent.system = [SYSTEM + " "]
    assert diagnosis(agent.work().send()) == "hit"


def test_string_or_block_content_and_json_spelling_are_no_change():
    agent = Agent().warmed()
    exchange = agent.work().exchange(read=0)
    body = json.loads(exchange.request_body)
    body["messages"][0]["content"] = body["messages"][0]["content"][0]["text"]
    body["messages"] = [dict(reversed(message.items())) for message in body["messages"]]
    respelt = type(exchange)(
        url=exchange.url, request_body=json.dumps(body, indent=2).encode(), response_body=exchange.response_body
    )
    assert diagnosis(agent.auditor.audit(respelt)) == [("unexplained", None)]


@every_api
def test_a_clock_across_one_shot_requests_is_one_finding(api):
    agent = Agent(api)
    for minute in range(4):
        agent.system, agent.history = [f"Time: 09:4{minute}\n{SYSTEM}"], [Item("user", prose(minute, 2))]
        agent.send(read=0)
    assert [diagnosis(audit) for audit in agent.audits] == ["cold"] + [[("system_changed", "timestamp")]] * 3
    assert len({audit.conversation for audit in agent.audits}) == 4
    assert len({audit.cache.causes[0].finding for audit in agent.audits[1:]}) == 1


def test_a_clock_in_a_prompt_that_is_one_long_user_line():
    agent, document = Agent("openai-chat", tools=[], system=[]), SYSTEM.replace("\n", " ")
    for minute in range(2):
        agent.history = [Item("user", f"Time: 09:4{minute}. {document} Question: {prose(minute, 1)}")]
        audit = agent.send(read=0)
    assert diagnosis(audit) == [("history_changed", "timestamp")]


@every_api
@pytest.mark.parametrize("other", [{"system": [prose("other", 250)]}, {"tools": [tool("read")]}, {"model": "x"}])
def test_another_agent_is_cold(api, other):
    agent = Agent(api).warmed()
    assert diagnosis(agent.fork(history=[Item("user", "Hello.")], **other).send(read=0, write=0)) == "cold"


def test_tables_with_other_figures_are_other_content():
    agent = Agent("openai-chat", tools=[], system=[])
    for sheet in (3, 7):
        agent.history = [Item("user", "\n".join(f"row {row} of the sheet holds {row * sheet}" for row in range(400)))]
        audit = agent.send(read=0)
    assert diagnosis(audit) == "cold"


def test_one_fault_in_very_many_blocks_is_one_culprit_and_hides_no_other():
    agent = Agent(tools=[tool(f"t{n}", 1) for n in range(60)], system=[f"Time: 09:42\n{SYSTEM}"])
    for _ in range(60):
        agent.work(output="Done.\n" * 30)
    agent.send(read=0)
    agent.tools = [each | {"schema": dict(reversed(each["schema"].items()))} for each in agent.tools]
    agent.system = [f"Time: 09:43\n{SYSTEM}"]
    for result in results(agent):
        result.text = result.text.strip()
    assert [kind for _, kind in diagnosis(agent.work().send(read=0))] == ["key_order", "timestamp", "whitespace"]


def test_a_list_of_ages_in_the_system_prompt():
    agent = Agent()
    for now in range(2):
        agent.system = [SYSTEM + "".join(f"\nNote {n} saved {now + n + 2} minutes ago" for n in range(20))]
        audit = agent.work().send(read=0)
    assert diagnosis(audit) == [("system_changed", "counter")]


def test_shuffled_sentences_in_a_prompt_of_one_line():
    lines = SYSTEM.split("\n")
    agent = Agent(system=[" ".join(lines)]).warmed(0)
    agent.system = [" ".join(lines[100:] + lines[:100])]
    assert diagnosis(agent.work().send(read=0)) == [("system_changed", "reordered")]


def test_a_change_at_the_very_end_of_the_marked_block():
    agent = Agent().warmed()
    agent.history[-1].text += "\n"
    assert diagnosis(agent.work().send(read=agent.audits[-2].usage.input_total)) == [("history_changed", "whitespace")]


@pytest.mark.parametrize(("marks", "more"), [(("system", "last"), []), (("last",), [("breakpoint_misplaced", None)])])
def test_a_clock_on_the_last_line_of_one_shots_and_a_marker_that_would_still_miss(marks, more):
    agent = Agent(marks=marks)
    for minute in range(2):
        agent.system, agent.history = [f"{SYSTEM}\nTime: 09:4{minute}"], [Item("user", prose(minute, 2))]
        audit = agent.send(read=0)
    assert diagnosis(audit) == [("system_changed", "timestamp"), *more]


@every_api
def test_requests_to_summarise_other_documents_are_no_miss(api):
    agent = Agent(api)
    for number in range(2):
        agent.history = [Item("user", prose(number, 300)), Item("user", "Summarize the text above.")]
        audit = agent.send(read="head")
    assert diagnosis(audit) == "hit"
    assert diagnosis(agent.fork(tools=[], system=[prose("other", 200)]).send(read=0)) == "cold"


@pytest.mark.parametrize(("order", "expected"), [((2, 0, 1, 7), "hit"), ((2, 0, 1, 3), "miss")])
def test_retrieved_documents_are_out_of_order_only_if_they_are_the_same_ones(order, expected):
    agent = Agent("openai-chat")
    for numbers in ((0, 1, 2, 3), order):
        agent.history = [*(Item("user", prose(n, 60)) for n in numbers), Item("user", prose(str(numbers), 1))]
        audit = agent.send(read="head")
    assert audit.cache.verdict == expected


@pytest.mark.parametrize("headers", [{}, {"x-session-id": "s"}])
def test_an_edited_last_message_is_no_miss(headers):
    agent = Agent(headers=headers).warmed()
    stored = agent.sent
    agent.history += [Item("assistant", prose("answer", 100)), Item("user", prose("first try", 60))]
    agent.send()
    agent.history[-1] = Item("user", prose("second try", 60))
    audit = agent.send(read=stored)
    assert (diagnosis(audit), audit.resent_tokens < agent.sent - 500) == ("hit", True)


def test_a_late_clock_that_leaves_less_than_the_minimum_before_it():
    agent = Agent("openai-chat", tools=[], history=[Item("user", prose("task", 15))])
    for minute in range(2):
        agent.system = [f"{prose('system', 78)}\nTime: 09:4{minute}"]
        audit = agent.send(read=0)
        agent.work()
    assert diagnosis(audit) == [("system_changed", "timestamp")]


@pytest.mark.parametrize("read", ["head", 0])
def test_older_entries_that_are_gone_are_the_fault_of_a_change_only_if_the_latest_ones_were_not(read):
    agent = Agent().warmed(rounds=6)
    agent.history[-7] = replace(agent.history[-7], text=with_line(agent.history[-7].text, 3, "Another line."))
    lost = {culprit.cause: culprit.lost_tokens for culprit in agent.work().send(read=read).cache.causes}
    ahead_of_the_change = agent.audits[-5].usage.input_total
    assert lost.get("unexplained", 0) == pytest.approx(0 if read else ahead_of_the_change, abs=10)
    assert lost["history_changed"] > 0


def test_an_effort_that_is_the_default_of_only_one_model_has_not_changed_with_the_model():
    agent = Agent(model="claude-opus-5-6", fields={"output_config": {"effort": "high"}}).warmed()
    agent.model = "claude-sonnet-5-6"
    assert [culprit.cause for culprit in agent.work().send(read=0).cache.causes] == ["model_changed"]


def test_items_that_the_server_holds_lie_where_they_are_named_and_not_ahead_of_a_clock():
    auditor, items = Auditor(), [{"role": "user", "content": "Find the rule."}]
    for number in range(4):
        system = with_line(prose("system", 250), 1, f"Now: 2026-11-03T10:0{number}:00Z")
        request = {
            "model": "gpt-5",
            "tools": [{"type": "function", "name": "f"}],
            "instructions": system,
            "input": items,
        }
        usage = {"input_tokens": 3000 + 1500 * number, "input_tokens_details": {"cached_tokens": 0}}
        audit = auditor.audit(exchange("https://api.openai.com/v1/responses", request, {"usage": usage}))
        items += [{"type": "item_reference", "id": f"msg_{number}"}, {"role": "user", "content": f"Go on, {number}."}]
    assert [culprit.kind for culprit in audit.cache.causes] == ["timestamp"]
    assert audit.sections["unseen"].uncached == pytest.approx(4500, rel=0.1)


def test_stored_reasoning_that_the_server_drops_is_no_overflow():
    auditor, items = Auditor(), [{"role": "user", "content": "Find the rule."}]

    def send(tokens, read):
        request = {"model": "gpt-5", "instructions": prose("system", 250), "input": items}
        usage = {"input_tokens": tokens, "input_tokens_details": {"cached_tokens": read}}
        usage |= {"output_tokens": 3020, "output_tokens_details": {"reasoning_tokens": 3000}}
        return auditor.audit(exchange("https://api.openai.com/v1/responses", request, {"usage": usage}))

    first = send(3000, 0)
    items += [
        {"type": "item_reference", "id": "rs_1"},
        {"type": "function_call", "call_id": "c1", "name": "read", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": prose("result", 100)},
    ]
    send(7200, 2944)
    items += [{"type": "item_reference", "id": "msg_2"}, {"role": "user", "content": "Thanks, and now?"}]
    last = send(4260, 2944)
    assert [(culprit.cause, culprit.kind) for culprit in last.cache.causes] == [("history_changed", "removed")]
    assert last.sections["system"].total == pytest.approx(first.sections["system"].total, rel=0.05)
