import gzip

from tests.support.transcripts import TIERS_LISTED_S, audited, codex_row, codex_turn, counts, outcomes, write


def meta(thread="02", **more):
    return codex_row(0, "session_meta", id=thread, cwd="C:\\work\\shop", **more)


def test_a_call_counts_once_in_either_format(tmp_path):
    older = [meta(), *codex_turn(0, "03", 9000, 0, total=9000), *codex_turn(9, "04", 9900, 8960, total=18_900)]
    newer = [meta(), *codex_turn(0, "03", 9000, 0), *codex_turn(9, "04", 9900, 8960)]
    for rows in (older, newer):
        audits = audited(write(tmp_path / "rollout.jsonl", rows))
        assert (counts(audits), outcomes(audits)) == ([(9000, 0, 30), (9900, 8960, 30)], ["cold", "hit"])
        assert [(tool.name, len(tool.new_outputs)) for tool in audits[1].tools] == [("exec", 1)]
        assert audits[0].tags == {"project": "shop"}


def test_a_switch_of_effort_or_model_explains_a_miss(tmp_path):
    rows = [meta(), *codex_turn(0, "03", 9000, 0), *codex_turn(9, "04", 9900, 0, effort="high")]
    rows += codex_turn(20, "05", 10_800, 0, model="gpt-5.4", effort="high")
    assert outcomes(audited(write(tmp_path / "rollout.jsonl", rows))) == ["cold", "parameter_changed", "model_changed"]


def test_an_older_fork_replays_its_parent_at_no_cost(tmp_path):
    inherited = [meta(), *codex_turn(0, "03", 9000, 0, total=9000)]
    rows = [meta("05", forked_from_id="02"), *inherited, *codex_turn(9, "06", 9900, 0, total=18_900)]
    fork = write(tmp_path / "fork.jsonl", rows)
    assert counts(audited(fork)) == [(9900, 0, 30)]
    assert outcomes(audited(fork, write(tmp_path / "parent.jsonl", inherited))) == ["cold", "unexplained"]


def test_the_call_that_compacts_before_a_switch_goes_to_the_old_model(tmp_path):
    usage = {"input_tokens": 9100, "cached_input_tokens": 8960, "output_tokens": 9}
    rows = [meta(), *codex_turn(0, "03", 9000, 0)]
    rows.append(codex_row(5, "token_usage_record", response_id="resp_c", model="gpt-5.4", usage=usage))
    rows += [codex_row(6, "compacted", compaction_response_id="resp_c"), *codex_turn(9, "04", 8000, 0, model="gpt-5.4")]
    audits = audited(write(tmp_path / "rollout.jsonl", rows))
    assert [audit.model for audit in audits] == ["gpt-5.5", "gpt-5.5", "gpt-5.4"]
    assert outcomes(audits) == ["cold", "hit", "compacted"]


def test_a_compressed_file_is_read(tmp_path):
    path = write(tmp_path / "rollout.jsonl", [meta(), *codex_turn(0, "03", 9000, 0)])
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert counts(audited(path)) == [(9000, 0, 30)]


def test_an_older_version_may_resume_a_newer_thread(tmp_path):
    rows = [meta(), *codex_turn(0, "03", 9000, 0), *codex_turn(9, "04", 9900, 8960, total=18_900)]
    rows += codex_turn(20, "05", 10_800, 9856)
    assert [size for size, _, _ in counts(audited(write(tmp_path / "rollout.jsonl", rows)))] == [9000, 9900, 10_800]


def test_turns_that_were_rolled_back_need_not_be_read(tmp_path):
    rows = [meta(), *codex_turn(0, "03", 100_000, 0), *codex_turn(9, "04", 109_000, 99_968)]
    rows += [
        *codex_turn(20, "05", 115_000, 108_928),
        codex_row(30, "event_msg", type="thread_rolled_back", num_turns=2),
    ]
    for read, lost in ((99_968, 0), (0, 99_968)):
        audits = audited(write(tmp_path / "rollout.jsonl", rows + codex_turn(40, "06", 112_000, read)))
        assert audits[-1].cache.lost_tokens == lost


def test_the_notice_of_an_interruption_is_no_turn(tmp_path):
    notice = [{"type": "input_text", "text": "<turn_aborted>The user stopped it.</turn_aborted>"}]
    rows = [meta(), *codex_turn(0, "03", 100_000, 0), *codex_turn(9, "04", 115_000, 99_968)]
    rows.append(codex_row(20, "response_item", type="message", role="user", content=notice))
    rows.append(codex_row(30, "event_msg", type="thread_rolled_back", num_turns=1))
    audits = audited(write(tmp_path / "rollout.jsonl", rows + codex_turn(40, "05", 112_000, 99_968)))
    assert outcomes(audits) == ["cold", "hit", "hit"]


def tool_calls(audits):
    return sum(tool.new_calls for audit in audits for tool in audit.tools)


def test_a_subagent_does_not_count_the_tool_calls_that_it_copies(tmp_path):
    of_parent = codex_turn(0, "03", 9000, 0)
    copied = [row for row in of_parent if row["type"] == "response_item"]
    rows = [meta("05", forked_from_id="02", parent_thread_id="02"), *copied, *codex_turn(9, "06", 9900, 0)]
    files = write(tmp_path / "parent.jsonl", [meta(), *of_parent]), write(tmp_path / "subagent.jsonl", rows)
    assert tool_calls(audited(*files)) == 2


def test_a_tool_call_counts_once_where_the_next_prompt_is_far_smaller(tmp_path):
    rows = [meta(), *codex_turn(0, "03", 90_000, 0), *codex_turn(9, "04", 9000, 0)]
    assert tool_calls(audited(write(tmp_path / "rollout.jsonl", rows))) == 2


def test_the_fast_tier_is_priced_for_as_long_as_it_is_set(tmp_path):
    rows = [meta()]
    for number, settings in enumerate([{}, {"service_tier": "priority"}, {}]):
        at_s = TIERS_LISTED_S + 9 * number
        rows.append(codex_row(at_s, "event_msg", type="thread_settings_applied", thread_settings=settings))
        rows += codex_turn(at_s, f"0{3 + number}", 9000, 0, model="gpt-5.4")
    usual, fast, again = (audit.cost_usd for audit in audited(write(tmp_path / "rollout.jsonl", rows)))
    assert (fast, again) == (2 * usual, usual)
