"""A transcript may tell of calls that are older than those in the history."""

from contextlib import closing

from cachewatch.history import database, findings
from tests.support.audits import MIDNIGHT, audit, miss, stored

FINDING = "system_changed/timestamp"


def told(make, at_s):
    return make(time=MIDNIGHT + at_s, via="transcript", round=2)


def life_after(home, *batches):
    for batch in batches:
        path = stored(home, batch)
    with closing(database.open_for_reading(path)) as db:
        return findings.read_lives(db, [FINDING])[FINDING]


def test_older_healthy_calls_fix_nothing(home):
    def older():
        return [told(audit, at_s) for at_s in range(40)]

    life = life_after(home, [told(miss, 100), told(miss, 101), *older()], older())
    assert (life.is_fixed, life.clean) == (False, 0)


def test_an_older_miss_adds_its_cost_and_only_a_newer_one_reopens(home):
    healthy = [told(audit, at_s) for at_s in range(200, 240)]
    life = life_after(home, [told(miss, 100), told(miss, 101)], healthy, [told(miss, 50), told(miss, 150)])
    assert (life.is_fixed, life.reopened, life.lost.count) == (True, 0, 4)
    assert not life_after(home, [told(miss, 300)]).is_fixed
