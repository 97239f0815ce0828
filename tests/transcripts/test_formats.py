"""What holds for every format: a newer version, and damage."""

import json

import pytest

from cachewatch.audit.auditor import Auditor
from cachewatch.transcripts.auditing import audit_transcripts
from cachewatch.transcripts.formats import recognise
from tests.support import transcripts as make
from tests.support.transcripts import audited, skipped, write


def claude_rows():
    session = make.ClaudeSession()
    session.turn(9000, 0)
    return session.rows


@pytest.mark.parametrize(
    "rows",
    [claude_rows(), make.codex_turn(0, "t1", 9000, 0), [make.gemini_header(), *make.gemini_turn(0, 9000, 0)]],
    ids=["claude-code", "codex", "gemini-cli"],
)
def test_rows_of_new_kinds_at_the_start_cost_only_themselves(tmp_path, rows):
    file = write(tmp_path / "s.jsonl", [{"type": "invented-tomorrow", "payload": {}}] * 20 + rows)
    assert (len(audited(file)), skipped(file)) == (1, {"of an unknown kind": 20})


def test_a_message_of_a_new_kind_is_counted(tmp_path):
    prompt, reply = make.gemini_turn(0, 9000, 0)
    rows = [make.gemini_header(), prompt, reply | {"type": "invented-tomorrow"}, {"id": "notice", "type": "info"}]
    assert skipped(write(tmp_path / "s.jsonl", rows)) == {"of an unknown kind": 1}


@pytest.mark.parametrize(
    "whole",
    [
        make.gemini_header() | {"messages": make.gemini_turn(0, 9000, 0)},
        {"info": {"id": "ses_1"}, "messages": [make.opencode_reply(0, 9000, 0)]},
    ],
    ids=["gemini-cli", "opencode"],
)
def test_a_document_that_is_cut_short_is_named_and_not_taken_for_one_row(tmp_path, whole):
    file, notes = tmp_path / "cut.json", []
    file.write_text(json.dumps(whole, indent=2)[:-20])
    assert list(audit_transcripts([recognise(file)], Auditor(), notes.append)) == []
    assert notes == [f"Cannot read {file}: it is not valid JSON; it may be cut short, or still being written."]
