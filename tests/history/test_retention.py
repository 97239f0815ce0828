from contextlib import closing

import pytest

from cachewatch.config import History
from cachewatch.history import database, retention
from cachewatch.history.reader import Selection, read_history
from cachewatch.history.totals import DAY, HOUR
from tests.support.audits import MIDNIGHT, audit, loop, stored


def prune(path, now, **settings):
    with closing(database.open_for_writing(path)) as db:
        retention.prune(db, History(**settings), now)


@pytest.mark.parametrize("step", [3, 2000])
def test_old_audits_leave_with_their_conversations_and_totals(home, monkeypatch, step):
    monkeypatch.setattr(retention, "MAX_AUDITS_PER_STEP", step)
    hourly = [audit(time=MIDNIGHT + n * HOUR, conversation=f"c{n}", app="old" if n < 30 else "new") for n in range(60)]
    path = stored(home, hourly)
    prune(path, now=MIDNIGHT + 30 * HOUR + DAY + 60, max_age_days=1)
    with read_history(path) as reader:
        assert reader.latest_requests(Selection(), 99) == hourly[:29:-1]
        assert len(reader.latest_conversations(Selection(), 99)) == reader.tally(Selection()).audited == 30
        assert reader.apps(9) == ["new"]


@pytest.mark.parametrize("gap", [20, HOUR])
def test_the_file_shrinks_below_its_limit_and_keeps_the_newest(tmp_path, gap):
    audits = [it for n in range(60) for it in loop(20, conversation=f"c{n}", start=MIDNIGHT + n * gap)]
    path = stored(tmp_path, audits)
    limit = path.stat().st_size // 2
    prune(path, now=audits[-1].time, max_bytes=limit)
    assert limit / 2 < path.stat().st_size <= limit
    with read_history(path) as reader:
        kept = reader.latest_requests(Selection(), len(audits))
    assert [it.id for it in reversed(kept)] == [it.id for it in audits[-len(kept) :]]


def test_a_limit_below_an_empty_database_empties_it_and_ends(home):
    path = stored(home, loop(5))
    prune(path, now=MIDNIGHT, max_bytes=1)
    with read_history(path) as reader:
        assert reader.tally(Selection()).results == {}
