import json

import pytest

from tests.support.transcripts import SECRET, ClaudeSession, audited, counts, outcomes, policy, skipped, write


@pytest.fixture
def session():
    return ClaudeSession()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "s1.jsonl"


def test_the_rows_of_one_reply_are_one_call_with_the_largest_output(session, file):
    session.turn(9000, 0, output=2)
    session.reply(9000, 0, [{"type": "tool_use", "id": "t1", "name": "Read", "input": {}}], output=80)
    session.say([{"type": "tool_result", "tool_use_id": "t1", "content": SECRET * 500}])
    session.reply(0, 0, message={"model": "<synthetic>"})
    session.reply(11_000, 9000)
    audits = audited(write(file, session.rows + session.rows))
    assert (counts(audits), outcomes(audits)) == ([(9000, 0, 80), (11_000, 9000, 20)], ["cold", "hit"])
    assert [(tool.name, tool.result_tokens) for tool in audits[1].tools] == [("Read", pytest.approx(2000, abs=20))]
    assert (audits[1].app, audits[1].client, audits[1].tags) == ("claude-code", "claude-code", {"project": "shop"})


def test_the_transcript_explains_what_it_can(session, file):
    session.turn(9000, 0)
    session.turn(9100, 0, pause_s=400)
    session.add("attachment", attachment={"type": "deferred_tools_delta", "addedNames": ["mcp__shop__sell"]})
    session.turn(9200, 0)
    session.common["version"] = "2.1.101"
    session.turn(9300, 0)
    session.turn(9400, 0, message={"diagnostics": {"cache_miss_reason": {"type": "messages_changed"}}})
    session.turn(9500, 0)
    session.add("system", subtype="compact_boundary", compactMetadata={"trigger": "manual"})
    session.turn(9010, 8000)
    session.turn(9600, 0, effort="low")
    audits = audited(write(file, session.rows))
    assert outcomes(audits) == [
        *("cold", "expired", "tools_changed", "system_changed"),
        *("history_changed", "unexplained", "compacted", "parameter_changed"),
    ]
    assert "Update Claude Code" in audits[3].cache.causes[0].fix
    assert "cachewatch run" in audits[5].cache.causes[0].fix
    assert audits[6].window.event.trigger == "manual"


def test_parallel_subagents_in_the_same_file_are_conversations_of_the_run(session, file):
    session.turn(20_000, 0)
    first, second = (session.say(isSidechain=True, parentUuid=None) for _ in range(2))
    first = session.reply(5000, 0, isSidechain=True, parentUuid=first["uuid"])
    session.reply(9000, 0, isSidechain=True, parentUuid=second["uuid"])
    session.reply(5100, 5000, isSidechain=True, parentUuid=first["uuid"])
    main, *others = audited(write(file, session.rows))
    assert [(audit.round, audit.cache.verdict) for audit in others] == [(1, "cold"), (1, "cold"), (2, "hit")]
    assert {(audit.parent, audit.run) for audit in others} == {(main.conversation, main.run)}


def test_a_recorded_request_gives_the_line_that_changed(session, file):
    session.recorded_turn(4000, 0, policy("10:00"))
    session.recorded_turn(4030, 4000, policy("10:00"))
    session.recorded_turn(4060, 0, policy("10:07"))
    audits = audited(write(file, session.rows))
    culprit = audits[2].cache.causes[0]
    assert outcomes(audits) == ["cold", "hit", "system_changed"]
    assert (culprit.kind, culprit.place, "10:07" in culprit.after) == ("timestamp", "system[0].text line 1", True)


def test_a_request_with_a_part_missing_is_judged_by_its_usage_and_counted(session, file):
    session.recorded_turn(4000, 0, policy("10:00"))
    write(file, [row for row in session.rows if row["type"] != "api-request-shape"])
    assert counts(audited(file)) == [(4000, 0, 20)]
    assert list(skipped(file).values()) == [1]


@pytest.mark.parametrize("origin", [{"requestSessionId": "s1"}, {"forkedFrom": {"sessionId": "s1"}}])
def test_a_fork_does_not_count_its_copies_and_should_read_its_parent(session, file, tmp_path, origin):
    session.turn(9000, 0)
    fork = ClaudeSession("s2")
    fork.rows, fork.at_s = [row | {"sessionId": "s2"} | origin for row in session.rows], 10
    fork.turn(9100, 0)
    fork_file = write(tmp_path / "s2.jsonl", fork.rows)
    assert len(audited(fork_file)) == 1
    assert outcomes(audited(fork_file, write(file, session.rows))) == ["cold", "unexplained"]


def test_a_bad_row_costs_only_itself_and_is_counted(session, file):
    session.say("Half of a character: \ud83d")
    session.reply(9000, 0)
    session.add("invented-tomorrow")
    session.add("assistant", message="no object")
    session.reply(9050, 0, message={"usage": {"input_tokens": "9050"}})
    last = session.turn(9100, 9000)
    write(file, session.rows)
    file.write_text(file.read_text() + "\n" + json.dumps(last)[:90])
    assert outcomes(audited(file)) == ["cold", "hit"]
    assert skipped(file) == {"could not be read": 2, "of an unknown kind": 1, "with a reply but no usage": 1}


@pytest.mark.parametrize("size", [112_000, 101_000])
@pytest.mark.parametrize(("read", "expected"), [(100_000, ("hit", 0)), (0, ("unexplained", 100_000))])
def test_after_a_rewind_only_what_was_kept_should_be_read(session, file, size, read, expected):
    kept = session.turn(100_000, 0)
    session.turn(109_000, 100_000)
    session.turn(135_000, 109_000)
    session.say(parentUuid=kept["uuid"])
    session.reply(size, read)
    session.turn(size + 500, size)
    *_, rewound, following = audited(write(file, session.rows))
    assert (*outcomes([rewound]), rewound.cache.lost_tokens) == expected
    assert outcomes([following]) == ["hit"]


def test_a_broken_chain_of_rows_is_no_rewind(session, file):
    session.turn(9000, 0)
    session.turn(9500, 9000)
    session.say(parentUuid="of a damaged row")
    session.reply(9900, 0)
    assert audited(write(file, session.rows))[-1].cache.lost_tokens == 9500


def test_a_request_is_as_late_as_its_last_retry(session, file):
    session.turn(9000, 0)
    session.say()
    session.at_s += 400
    session.add("system", subtype="api_error")
    session.reply(9100, 0)
    assert outcomes(audited(write(file, session.rows))) == ["cold", "expired"]


def test_a_return_to_another_branch_should_read_what_both_have(session, file):
    shared = session.turn(100_000, 0)
    first_branch = session.turn(109_000, 100_000)
    session.say(parentUuid=shared["uuid"])
    session.reply(104_000, 100_000)
    session.at_s += 400
    session.say(parentUuid=first_branch["uuid"])
    session.reply(110_000, 0)
    returned = audited(write(file, session.rows))[-1]
    assert (*outcomes([returned]), returned.cache.lost_tokens) == ("expired", 100_000)


def test_an_edited_first_prompt_starts_afresh_without_the_abandoned_result(session, file):
    session.say()
    session.reply(9000, 0, [{"type": "tool_use", "id": "t1", "name": "Read", "input": {}}])
    session.say([{"type": "tool_result", "tool_use_id": "t1", "content": SECRET * 500}])
    session.say(parentUuid=None)
    session.reply(9100, 4000)
    edited = audited(write(file, session.rows))[-1]
    assert (outcomes([edited]), edited.tools) == (["hit"], ())


def test_a_switch_to_fast_mode_explains_a_miss(file):
    session = ClaudeSession()
    for size, speed in [(9000, "standard"), (9100, "fast"), (9200, "fast")]:
        session.turn(size, 0)
        next(row for row in reversed(session.rows) if row["type"] == "assistant")["message"]["usage"]["speed"] = speed
    assert outcomes(audited(write(file, session.rows))) == ["cold", "parameter_changed", "unexplained"]
