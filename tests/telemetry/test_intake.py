import json

from tests.support.telemetry import HOLD_S, PRIVATE, calls_in, chat, content, intake, span


def ids(calls):
    return [call.reply.id for call in calls]


def test_a_call_is_held_for_its_other_accounts():
    taken = intake()
    taken.add([span(0, chat(0))], 0)
    assert list(taken.due(HOLD_S - 1)) == []
    taken.add([span(0, chat(0) | content(0), scope="slower", span_id="b")], HOLD_S - 1)
    assert [bool(call.request) for call in taken.due(HOLD_S)] == [True]


def test_a_batch_that_was_retried_goes_ahead_of_the_later_rounds_that_overtook_it():
    taken = intake()
    taken.add([span(3, chat(3)), span(2, chat(2)), span(4, chat(4), resource={"service.name": "another"})], 0)
    taken.add([span(1, chat(1))], 4)
    assert ids(taken.due(HOLD_S)) == ["msg_4"]
    assert ids(taken.due(HOLD_S + 4)) == ["msg_1", "msg_2", "msg_3"]


def test_no_call_waits_for_more_than_two_holds():
    taken = intake()
    taken.add([span(9, chat(9))], 0)
    taken.add([span(1, chat(1))], 2 * HOLD_S - 1)
    assert ids(taken.due(2 * HOLD_S)) == ["msg_9"]


def test_the_earliest_calls_leave_early_to_make_room():
    taken = intake(memory_bytes=50_000)
    taken.add([span(number, chat(number) | content(0)) for number in reversed(range(5))], 0)
    assert taken.is_full
    assert ids(taken.due(0)) == ["msg_0", "msg_1", "msg_2", "msg_3"]
    assert (taken.is_full, taken.held_calls) == (False, 1)


def test_labels_come_from_an_ancestor_that_arrives_later_and_only_listed_keys_become_tags():
    metadata = json.dumps({"team": "maps", "question": PRIVATE})
    root = {"ai.settings.context.sessionId": "walk", "user.id": "ada", "metadata": metadata, "cachewatch.tag.arm": 2}
    [call] = calls_in(
        span(0, chat(0), parent_id="b"), span(0, {}, span_id="b", parent_id="a"), span(0, root, span_id="a")
    )
    assert (call.app, call.identity.session, call.user) == ("guide", "walk", "ada")
    assert call.tags == {"team": "maps", "arm": "2"}


def test_names_stay_text():
    [call] = calls_in(span(0, chat(0, model="\x1b[2J\ud800"), resource={"service.name": "a\nb"}))
    assert (call.app, call.model) == ("a\\nb", "\\x1b[2J\\ud800")
