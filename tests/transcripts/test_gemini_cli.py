import json

import pytest

from tests.support.transcripts import audited, counts, gemini_header, gemini_turn, outcomes, write


@pytest.mark.parametrize("indent", [None, 2])
def test_the_older_file_is_one_object_and_thoughts_are_output(tmp_path, indent):
    path = tmp_path / "session.json"
    messages = gemini_turn(0, 9000, 0) + gemini_turn(5, 9100, 8960)
    path.write_text(json.dumps(gemini_header() | {"messages": messages}, indent=indent))
    assert counts(audited(path)) == [(9000, 0, 35), (9100, 8960, 35)]


def test_a_repeated_or_rewound_call_counts_once(tmp_path):
    prompt, reply = gemini_turn(0, 9000, 0)
    without_tokens = {key: value for key, value in reply.items() if key != "tokens"}
    rows = [gemini_header(), prompt, reply, reply, {"$set": {"messages": [prompt, without_tokens]}}]
    rows += [{"$rewindTo": prompt["id"]}, gemini_header(), *gemini_turn(5, 9100, 8960)]
    assert counts(audited(write(tmp_path / "session.jsonl", rows))) == [(9000, 0, 35), (9100, 8960, 35)]


def test_patches_explain_a_resume_and_a_compaction(tmp_path):
    rewritten = {"$patch": {"updates": [{"id": "prompt-19000", "content": [{"text": "Another day"}]}]}}
    rows = [gemini_header(), *gemini_turn(0, 19_000, 0), rewritten, *gemini_turn(5, 19_100, 0)]
    rows += [rewritten, *gemini_turn(9, 19_200, 0), {"$patch": {"removeIds": ["x"]}}, *gemini_turn(15, 18_000, 0)]
    audits = audited(write(tmp_path / "session.jsonl", rows))
    assert outcomes(audits) == ["cold", "history_changed", "unexplained", "compacted"]


@pytest.mark.parametrize(("has_called", "cause"), [(True, "history_changed"), (False, "unexplained")])
def test_a_resume_explains_a_miss_if_a_turn_had_a_signature_to_lose(tmp_path, has_called, cause):
    opening, reply = gemini_turn(0, 19_000, 0)
    if has_called:
        reply["toolCalls"] = [{"id": "c", "name": "read", "result": "A file."}]
    rows = [gemini_header(), opening, reply, {"$set": {"sessionId": "g1"}}, *gemini_turn(5, 19_100, 9000)]
    audits = audited(write(tmp_path / "session.jsonl", rows + gemini_turn(9, 19_200, 0)))
    assert outcomes(audits) == ["cold", cause, "unexplained"]


def test_a_subagent_belongs_to_the_session_of_its_folder(tmp_path):
    (tmp_path / ".project_root").write_text("/home/ada/shop")
    main = write(tmp_path / "chats/session.jsonl", [gemini_header(), *gemini_turn(0, 9000, 0)])
    helper = write(tmp_path / "chats/g1/g2.jsonl", [gemini_header("g2", "subagent"), *gemini_turn(5, 7000, 0)])
    first, second = audited(helper, main)
    assert (second.parent, second.run, second.tags) == (first.conversation, first.run, {"project": "shop"})


def test_messages_that_were_rewound_need_not_be_read(tmp_path):
    rows = [gemini_header(), *gemini_turn(0, 100_000, 0), *gemini_turn(5, 115_000, 99_900)]
    rows.append({"$rewindTo": "prompt-115000"})
    for read, lost in ((99_900, 0), (0, pytest.approx(100_000, rel=0.02))):
        audits = audited(write(tmp_path / "session.jsonl", rows + gemini_turn(10, 112_000, read)))
        assert audits[-1].cache.lost_tokens == lost


def removing(*ids):
    return {"$patch": {"removeIds": list(ids)}}


@pytest.mark.parametrize(("read", "outcome"), [(18_944, "hit"), (0, "unexplained")])
@pytest.mark.parametrize("removed", [["notice"], ["prompt-30000", "reply-30000", "notice"]])
def test_a_notice_or_a_cancelled_turn_that_is_removed_is_no_compaction(tmp_path, removed, read, outcome):
    cancelled = gemini_turn(5, 30_000, 18_944) if "reply-30000" in removed else []
    rows = [gemini_header(), *gemini_turn(0, 19_000, 0), *cancelled, {"id": "notice", "type": "info"}]
    rows += [removing(*removed), *gemini_turn(9, 19_100, read)]
    assert outcomes(audited(write(tmp_path / "session.jsonl", rows)))[-1] == outcome


def test_a_summary_that_replaces_replies_is_a_compaction(tmp_path):
    summary = [{"id": "summary", "type": "user", "content": "So far"}, {"id": "thanks", "type": "gemini"}]
    rows = [gemini_header(), *gemini_turn(0, 19_000, 0), *gemini_turn(5, 20_000, 18_944), *summary]
    rows += [removing("prompt-20000", "reply-20000"), *gemini_turn(9, 19_500, 0)]
    assert outcomes(audited(write(tmp_path / "session.jsonl", rows)))[-1] == "compacted"


def test_a_first_message_that_is_dropped_explains_the_miss(tmp_path):
    rows = [gemini_header(), *gemini_turn(0, 19_000, 0), removing("prompt-19000"), *gemini_turn(5, 18_900, 12_288)]
    assert outcomes(audited(write(tmp_path / "session.jsonl", rows))) == ["cold", "history_changed"]


def test_results_that_are_shortened_explain_the_miss_and_a_merged_prompt_is_no_resume(tmp_path):
    def answer(chars):
        return {"id": "answer", "type": "user", "content": [{"functionResponse": {"id": "c", "response": "x" * chars}}]}

    opening, asking = gemini_turn(0, 19_000, 0)
    merged = opening | {"content": [*opening["content"], {"text": "More"}]}
    rows = [gemini_header(), opening, asking | {"toolCalls": [{"id": "c", "name": "read"}]}, answer(40_000)]
    rows += [*gemini_turn(5, 29_000, 18_944), *gemini_turn(9, 40_000, 28_928)]
    shortened = [{"$patch": {"updates": [answer(2000)]}}, *gemini_turn(15, 30_600, 18_944)]
    only_merged = [{"$patch": {"updates": [merged]}}, *gemini_turn(15, 40_100, 0)]
    for ending, kinds in ((shortened, [("history_changed", "truncated")]), (only_merged, [("unexplained", None)])):
        last = audited(write(tmp_path / "session.jsonl", rows + ending))[-1]
        assert [(culprit.cause, culprit.kind) for culprit in last.cache.causes] == kinds
