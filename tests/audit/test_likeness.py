from itertools import permutations

import pytest

from cachewatch.audit.likeness import PERIOD_S, marks_of, marks_of_twins
from cachewatch.records import Audit, TokenUsage

MADE_UP = "chatcmpl-0b1c2d3e-0000-4000-8000-123456789abc"
TWO_WAYS = list(permutations(("relay", "transcript", "telemetry"), 2))


def account(via, reply_id, time=1_200_000.0, output=40):
    return Audit(via=via, reply_id=reply_id, time=time, usage=TokenUsage(4940, 4530, 407, output))


def are_twins(first, second):
    return not set(marks_of(first)).isdisjoint(marks_of_twins(second))


@pytest.mark.parametrize("ways", TWO_WAYS)
@pytest.mark.parametrize("weak_id", [None, MADE_UP, "aitxt-Zq3v9"])
def test_without_the_providers_id_on_either_side_the_counts_decide(ways, weak_id):
    for ids in (("msg_1", weak_id), (weak_id, "msg_1"), (None, weak_id)):
        assert are_twins(account(ways[0], ids[0]), account(ways[1], ids[1], time=1_199_990.0))


@pytest.mark.parametrize("ways", TWO_WAYS)
def test_two_ids_of_the_provider_are_two_calls(ways):
    assert not are_twins(account(ways[0], "chatcmpl-B9MBs8CjcvOU2jLn"), account(ways[1], "chatcmpl-C1xYz8CjcvOU2jLn"))


def test_other_counts_another_time_or_the_same_way_mean_another_call():
    first = account("transcript", None)
    assert not are_twins(first, account("telemetry", None, output=41))
    assert not are_twins(first, account("telemetry", None, time=first.time + 2 * PERIOD_S))
    assert not are_twins(first, account("transcript", None))
    assert not are_twins(Audit(via="transcript"), Audit(via="telemetry"))


@pytest.mark.parametrize("reply_id", ["msg_1", None])
def test_the_relays_mark_is_the_one_that_histories_hold(reply_id):
    assert "relayed (4940, 4530, 40) 2000" in marks_of(account("relay", reply_id))
