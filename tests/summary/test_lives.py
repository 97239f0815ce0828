"""Which findings can be fixed. tests/history/test_findings.py follows whole lives."""

import pytest

from cachewatch.history.codec import pack, unpack
from cachewatch.summary.lives import MAX_COUNTED, Life
from tests.support.audits import culprit, miss


def seen_in(*conversations, cause="model_changed", kind=None):
    life = Life("f", "app", "title", cause, kind, "anthropic")
    for number, conversation in enumerate(conversations, 2):
        life.see(miss(conversation=conversation, round=number), [culprit()], is_loss=True)
    return life


@pytest.mark.parametrize("cause", ["model_changed", "tools_changed", "system_changed", "concurrent"])
@pytest.mark.parametrize("conversations", ["a", "aa"])
def test_a_one_off_is_never_fixed_and_promises_no_fix(cause, conversations):
    life = seen_in(*conversations, cause=cause)
    life.miss(500)
    assert (life.is_fixed, life.is_mending, life.is_watched) == (False, False, True)
    assert life.story.endswith("It may have been a one-off, so that shows no fix.")
    life.miss(MAX_COUNTED)
    assert (life.is_fixed, life.is_watched) == (False, False)


@pytest.mark.parametrize(
    ("cause", "conversations"),
    [("model_changed", "ab"), ("model_changed", "aaa"), ("expired", "a"), ("no_breakpoint", "a")],
)
def test_a_habit_or_a_standing_fault_is_fixed(cause, conversations):
    life = seen_in(*conversations, cause=cause)
    life.miss(30)
    assert life.is_fixed


def test_a_clock_is_a_habit_from_its_second_tick():
    assert [seen_in(*ticks, cause="system_changed", kind="timestamp").is_one_off for ticks in ("a", "aa")] == [
        True,
        False,
    ]


def test_a_one_off_that_comes_again_was_rare_and_has_not_reopened():
    life = seen_in("a")
    life.miss(50)
    life.see(miss(conversation="b", round=2), [culprit()], is_loss=True)
    assert (life.reopened, life.needed) == (0, 150)


def test_a_one_off_that_was_stored_as_fixed_is_open():
    life = seen_in("a")
    life.is_fixed = True
    assert not unpack(pack(life), Life).is_fixed
