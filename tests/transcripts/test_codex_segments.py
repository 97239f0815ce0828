"""Current versions of Codex start a new file where the user goes back."""

import pytest

from tests.support.transcripts import audited, codex_row, codex_turn, outcomes, write

ROWS_OF_TWO_TURNS = 1 + 2 * len(codex_turn(0, "", 0, 0))


def segment(folder, day, name, rows, at_s=0, **meta):
    rows = [codex_row(at_s, "session_meta", **{"id": "02"} | meta), *rows]
    path = folder / f"sessions/2026/12/{day}/rollout-2026-12-{day}T10-00-00-{name}.jsonl"
    return write(path, [row | {"ordinal": ordinal} for ordinal, row in enumerate(rows)])


def first_segment(folder, *more):
    turns = codex_turn(0, "03", 9000, 0), codex_turn(9, "04", 12_032, 8960), codex_turn(20, "05", 30_000, 12_032)
    return segment(folder, 20, "02", [row for turn in (*turns, more) for row in turn])


def after_two_turns(folder, rows, name="02_0a", day=21, at_s=40, **meta):
    base = {"thread_id": "02", "end_ordinal_exclusive": ROWS_OF_TWO_TURNS}
    return segment(folder, day, name, rows, at_s, history_base=base, **meta)


@pytest.mark.parametrize("size", [12_500, 32_000])
@pytest.mark.parametrize(("read", "outcome"), [(12_032, "hit"), (0, "unexplained")])
@pytest.mark.parametrize("meta", [{}, {"name": "06", "id": "06", "forked_from_id": "02"}], ids=["rewind", "fork"])
def test_the_first_call_should_read_only_what_was_kept(tmp_path, size, read, outcome, meta):
    audits = audited(first_segment(tmp_path), after_two_turns(tmp_path, codex_turn(40, "07", size, read), **meta))
    assert outcomes(audits) == ["cold", "hit", "hit", outcome]
    assert audits[-1].cache.lost_tokens == 12_032 - read


def test_a_segment_can_be_the_base_of_the_next(tmp_path):
    second = after_two_turns(tmp_path, [*codex_turn(40, "06", 12_800, 12_032), *codex_turn(50, "07", 20_000, 12_800)])
    base = {"thread_id": "0a", "end_ordinal_exclusive": ROWS_OF_TWO_TURNS // 2 + 1}
    third = segment(tmp_path, 22, "02_0b", codex_turn(60, "08", 13_000, 0), 60, history_base=base)
    assert audited(first_segment(tmp_path), second, third)[-1].cache.lost_tokens == 12_800


def test_going_back_behind_a_compaction_is_not_judged_against_the_summary(tmp_path):
    first = first_segment(tmp_path, codex_row(25, "compacted"), *codex_turn(30, "06", 7000, 0))
    audits = audited(first, after_two_turns(tmp_path, codex_turn(40, "07", 12_500, 0)))
    assert outcomes(audits)[-2:] == ["compacted", "cold"]


def test_going_back_to_the_start_is_neither_a_miss_nor_a_compaction(tmp_path):
    again = segment(tmp_path, 21, "02_0a", codex_turn(40, "06", 9100, 0), 40)
    assert outcomes(audited(first_segment(tmp_path), again))[-1] == "cold"


@pytest.mark.parametrize(
    ("between", "last"),
    [
        ({"name": "02_0a"}, {"name": "02_0b"}),
        ({"name": "0a", "id": "0a", "forked_from_id": "02"}, {"name": "0b", "id": "0b", "forked_from_id": "0a"}),
    ],
    ids=["rewinds", "forks"],
)
def test_a_base_without_calls_leads_on_to_its_own(tmp_path, between, last):
    empty, base = after_two_turns(tmp_path, [], **between), {"thread_id": "0a", "end_ordinal_exclusive": 1}
    third = segment(tmp_path, 22, rows=codex_turn(60, "0c", 13_000, 0), at_s=60, history_base=base, **last)
    assert audited(first_segment(tmp_path), empty, third)[-1].cache.lost_tokens == 12_032
