"""The timeline and the list read less than a report does, and must come to the same figures."""

import random
from contextlib import closing

import pytest

from cachewatch.history import database
from cachewatch.history.listing import Search
from cachewatch.history.reader import Selection, read_history
from cachewatch.history.timeline import MAX_STEPS
from cachewatch.history.totals import DAY, HOUR, SLICE
from tests.support.audits import MIDNIGHT, audit, miss, stored, tally_of


@pytest.fixture(scope="module")
def history(module_home):
    """Three days of conversations that overlap, some of them subagents, whose tags change from round to round."""
    chance, audits = random.Random(0), []
    for time in sorted(MIDNIGHT + 3 * DAY * chance.random() ** 3 for _ in range(400)):
        number, tags = chance.randrange(12), {"release": chance.choice("ab")}
        family = {"conversation": f"c{number}", "parent": f"c{number // 3}" if number > 3 else None}
        audits.append(chance.choice([audit, miss])(time=time, cost_usd=chance.random(), tags=tags, **family))
    return stored(module_home, audits), audits


@pytest.mark.parametrize("tags", [(), (("release", "a"),)])
@pytest.mark.parametrize("length_s", [40, 1000, 2 * HOUR, DAY + 77, 3 * DAY])
def test_every_sum_is_that_of_the_selected_audits(history, length_s, tags):
    path, audits = history
    selection = Selection(MIDNIGHT + 17, until=MIDNIGHT + 17 + length_s, tags=tags)
    wanted = tally_of(
        *(it for it in audits if 0 <= it.time - selection.since < length_s and {*tags} <= it.tags.items())
    )
    with read_history(path) as reader:
        whole, listing = reader.tally(selection), reader.listing(selection)
        steps = reader.timeline(selection, whole).steps
        families = [listing.figures(root).with_subagents for root in listing.roots(Search(), 99)]
        tallies = whole.main, reader.brief_tally(selection).main
    assert 0 < len(steps) <= MAX_STEPS + 1
    for parts in (steps, families, *([ledger] for ledger in tallies)):
        sums = sum(part.spend.usd for part in parts), sum(part.lost.usd for part in parts)
        assert sums == pytest.approx((wanted.main.spend.usd, wanted.main.lost.usd))


def test_a_brief_tally_counts_the_runs(history):
    path, audits = history
    with read_history(path) as reader:
        assert reader.brief_tally(Selection()).runs.count == len({it.run_id for it in audits}) > 1


def test_audits_from_before_there_were_slices_are_read_one_by_one(home):
    path = stored(home, [audit(time=MIDNIGHT + 700), audit(time=MIDNIGHT + 1000)])
    with closing(database.open_for_writing(path)) as db:
        db.execute("DELETE FROM totals WHERE span = ?", (SLICE,))
        db.execute("UPDATE unsliced SET latest = ?", (MIDNIGHT + 1000,))
    with read_history(stored(home, [audit(time=MIDNIGHT + 1001), audit(time=MIDNIGHT + 2000)])) as reader:
        assert reader.tally(Selection(MIDNIGHT + 1)).audited == 4


def test_a_loop_of_parents_is_summed_once(home):
    with read_history(stored(home, [audit(conversation=a, parent=b) for a, b in ("ab", "ba")])) as reader:
        assert reader.listing(Selection()).figures("a").with_subagents.requests == 2
