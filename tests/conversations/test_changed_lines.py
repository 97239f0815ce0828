import pytest

from cachewatch.conversations.changed_lines import MAX_CHANGED_LINES
from cachewatch.records import ChangedLine
from cachewatch.summary.as_json import audit_fields, encode
from tests.support.agents import Agent, prose, with_line

SYSTEM = prose("system", 250)


def audit_of(was, now):
    agent = Agent(system=[was]).warmed(1)
    agent.system = [now]
    return agent.work().send(read=0)


def test_each_culprit_has_its_own_lines():
    was, now = (with_line(with_line(SYSTEM, 3, f"Time: 10:0{n}"), 90, word) for n, word in enumerate(["Yes.", "No."]))
    assert [(culprit.kind, culprit.changed_lines) for culprit in audit_of(was, now).cache.causes] == [
        ("timestamp", (ChangedLine(3, "Time: 10:00", "Time: 10:01"),)),
        ("edited", (ChangedLine(90, "Yes.", "No."),)),
    ]


@pytest.mark.parametrize("is_added", [True, False])
def test_the_excerpt_of_a_line_that_comes_or_goes_has_no_neighbour(is_added):
    step = 1 if is_added else -1
    [culprit] = audit_of(*(SYSTEM, "Be brief.\n" + SYSTEM)[::step]).cache.causes
    assert (culprit.before, culprit.after) == ("", "Be brief.")[::step]


def test_the_lines_of_a_rewrite_are_bounded_and_stay_out_of_the_history_and_the_json():
    audit = audit_of(SYSTEM, "\n".join([*(f"Word {'abc' * n}" for n in range(20)), SYSTEM]))
    lines = audit.cache.causes[0].changed_lines
    assert len(lines) == MAX_CHANGED_LINES
    assert lines[-1].after.encode() not in encode(audit_fields(audit)) + encode(audit.without_text())
