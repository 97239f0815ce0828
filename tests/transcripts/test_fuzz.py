"""Any value in any place of a transcript costs a row at most, and fails no audit."""

import copy
import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cachewatch.audit.auditor import Auditor
from cachewatch.history.codec import pack
from cachewatch.transcripts.auditing import audit_transcripts
from cachewatch.transcripts.formats import recognise
from tests.support import transcripts as make

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "40"))
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    10**11,
    10**30,
    1e308,
    "",
    "x",
    "\ud83d",
    "0001-01-01",
    [],
    [None],
    [[]],
    {},
    {"a": []},
]


def claude_rows():
    session = make.ClaudeSession()
    session.turn(3000, 0, content=[{"type": "tool_use", "id": "t", "name": "Read", "input": {}}], effort="low")
    session.say([{"type": "tool_result", "tool_use_id": "t", "content": "x"}])
    session.reply(3100, 0)
    session.recorded_turn(4000, 0, "Be brief.")
    session.recorded_turn(4100, 0, "Be kind.")
    return session.rows


def opencode_rows():
    return [{"info": {"id": "ses_1"}, "messages": [make.opencode_reply(at_s, 9000 + at_s, 0) for at_s in (0, 5)]}]


SAMPLES = {
    "claude-code": claude_rows(),
    "codex": [
        make.codex_row(0, "session_meta", id="02", cwd="/shop"),
        *make.codex_turn(0, "03", 9000, 0, total=9000),
        *make.codex_turn(9, "04", 9900, 0, effort="high"),
    ],
    "gemini-cli": [make.gemini_header(), *make.gemini_turn(0, 9000, 0), {"$patch": {}}, *make.gemini_turn(5, 9100, 0)],
    "opencode": opencode_rows(),
}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("client", SAMPLES)
@settings(max_examples=EXAMPLES, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(changes=st.lists(st.tuples(st.integers(0, 9999), st.sampled_from(ODD_VALUES)), min_size=1, max_size=6))
def test_odd_values_fail_nothing(client, changes, tmp_path):
    rows = copy.deepcopy(SAMPLES[client])
    everywhere = list(places(rows))
    for number, value in changes:
        parent, key = everywhere[number % len(everywhere)]
        parent[key] = value
    if source := recognise(make.write(tmp_path / "transcript.jsonl", rows)):
        for audit in audit_transcripts([source], Auditor(), lambda _: None):
            assert audit.result != "failed", audit.reason
            assert pack(audit)
