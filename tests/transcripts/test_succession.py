"""A call is judged against the one before it in its thread, wherever and however that was audited."""

import pytest

from cachewatch.config import WhatIf
from cachewatch.whatif.remedies import compare
from tests.support.transcripts import ClaudeSession, audited, outcomes, policy, write


def losses(audits):
    return [audit.cache.lost_tokens for audit in audits]


@pytest.mark.parametrize("copy", ["a", "z"])
def test_a_copied_history_hides_no_miss_of_either_file(tmp_path, copy):
    parent, fork = ClaudeSession("m"), ClaudeSession(copy)
    parent.turn(9000, 0)
    parent.turn(9100, 9000)
    fork.rows, fork.at_s = [row | {"sessionId": copy} for row in parent.rows], parent.at_s
    fork.turn(9200, 0, pause_s=400)
    parent.turn(9300, 0, pause_s=900)
    files = sorted([write(tmp_path / "m.jsonl", parent.rows), write(tmp_path / f"{copy}.jsonl", fork.rows)])
    audits = audited(*files)
    assert (outcomes(audits), losses(audits)) == (["cold", "hit", "expired", "expired"], [0, 0, 9100, 9100])


def test_a_miss_at_the_upgrade_to_recorded_requests_is_seen_and_the_next_has_its_line(tmp_path):
    session = ClaudeSession()
    session.turn(9000, 0)
    session.at_s += 400
    session.recorded_turn(9100, 0, policy("10:00"))
    session.recorded_turn(9200, 0, policy("10:01"))
    audits = audited(write(tmp_path / "s1.jsonl", session.rows))
    assert outcomes(audits) == ["cold", "expired", "system_changed"]
    assert audits[2].cache.causes[0].line == 1
    assert compare(audits[2:], WhatIf()).rounds == 1


@pytest.mark.parametrize("damaged", [1, 2, 3])
def test_a_request_that_cannot_be_rebuilt_hides_no_miss_and_invents_none(tmp_path, damaged):
    session, replies = ClaudeSession(), []
    for size, read in ((9000, 0), (9100, 9000), (9200, 0), (9300, 9200), (9400, 9300)):
        replies.append(session.recorded_turn(size, read, policy("10:00")))
        session.at_s += 200
    replies[damaged]["requestRef"] = "lost"
    audits = audited(write(tmp_path / "s1.jsonl", session.rows))
    assert (outcomes(audits), losses(audits)) == (["cold", "hit", "unexplained", "hit", "hit"], [0, 0, 9100, 0, 0])


def test_a_rewind_into_a_copied_history_is_no_miss(tmp_path):
    parent, fork = ClaudeSession("m"), ClaudeSession("z")
    kept = parent.turn(20_000, 0)
    parent.turn(100_000, 20_000)
    parent.turn(120_000, 100_000)
    fork.rows, fork.at_s = [row | {"sessionId": "z"} for row in parent.rows], parent.at_s
    fork.say(parentUuid=kept["uuid"])
    fork.reply(30_000, 20_000)
    audits = audited(write(tmp_path / "m.jsonl", parent.rows), write(tmp_path / "z.jsonl", fork.rows))
    assert outcomes(audits) == ["cold", "hit", "hit", "hit"]


def test_a_subagent_is_not_judged_against_a_reply_of_its_parent_that_it_replays(tmp_path):
    parent, helper = ClaudeSession(), ClaudeSession(agentId="ab", isSidechain=True)
    replayed = parent.turn(40_000, 0)
    helper.rows, helper.at_s = [replayed | helper.common], parent.at_s
    helper.turn(38_000, 0)
    files = write(tmp_path / "s1.jsonl", parent.rows), write(tmp_path / "s1/subagents/agent-ab.jsonl", helper.rows)
    assert outcomes(audited(*files)) == ["cold", "cold"]
