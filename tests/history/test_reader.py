import pytest

from cachewatch.history.listing import Search
from cachewatch.history.reader import Selection, read_history
from cachewatch.history.totals import DAY, HOUR
from cachewatch.records import Audit
from cachewatch.summary.counters import Sizes
from cachewatch.summary.totals import summarise
from tests.support.audits import MIDNIGHT, audit, loop, miss, stored, summary_of

THREE_DAYS = [
    miss(time=MIDNIGHT + n * 1700, app="ab"[n % 2], conversation=f"c{n % 6}", cost_usd=n / 64) for n in range(150)
]


@pytest.mark.parametrize("app", [None, "a", "absent", "' OR 1=1 --"])
@pytest.mark.parametrize("after", [None, 0, 1700, HOUR, DAY - 1, DAY, DAY + 5 * HOUR + 7, 9 * DAY])
def test_stored_totals_equal_adding_up_the_selected_audits(home, app, after):
    stored(home, THREE_DAYS[:70])
    since = None if after is None else MIDNIGHT + after
    with read_history(stored(home, THREE_DAYS[70:])) as reader:
        tally = reader.tally(Selection(since, app))
    selected = [it for it in THREE_DAYS if it.time >= (since or 0) and app in (None, it.app)]
    assert summarise(tally, 1000) == summary_of(*selected)


def test_rounds_come_back_as_they_were_but_for_their_text(home):
    rounds = list(loop(12))
    with read_history(stored(home, rounds)) as reader:
        assert reader.rounds("c1", 4, offset=1) == [it.without_text() for it in rounds[7:11]]
        assert reader.rounds_up_to(rounds[2].id, 9) == rounds[:3]
        assert [reader.request_after(it.id) for it in rounds[-2:]] == [rounds[-1].id, None]
        assert reader.rounds_up_to("absent", 9) == []


def test_audits_without_a_time_are_stored_and_others_only_counted(home):
    with read_history(stored(home, [audit(time=None), Audit(result="unparsed")])) as reader:
        assert reader.tally(Selection()).results == {"ok": 1, "unparsed": 1}
        assert [it.time for it in reader.latest_requests(Selection(), 9)] == [None]


def test_a_subagent_is_a_root_only_when_its_parent_is_out_of_sight(home):
    audits = [
        audit(conversation="main"),
        audit(conversation="helper", parent="main", time=MIDNIGHT + 10),
        audit(conversation="orphan", parent="gone", time=MIDNIGHT + 20),
    ]
    with read_history(stored(home, audits)) as reader:
        for since, roots in ((None, ["orphan", "main"]), (MIDNIGHT + 5, ["orphan", "helper"])):
            assert [it.id for it in reader.latest_conversations(Selection(since), 9, roots_only=True)] == roots
        assert [it.id for it in reader.subagents("main", 9)] == ["helper"]
        assert (reader.count_subagents("main"), reader.count_subagents("helper")) == (1, 0)


def test_rounds_that_replicas_stored_out_of_order_come_back_in_order(home):
    rounds = list(loop(6))
    with read_history(stored(home, rounds[1::2] + rounds[::2])) as reader:
        assert reader.rounds("c1", 9) == rounds
        assert reader.rounds_up_to(rounds[3].id, 9) == rounds[:4]
        assert reader.request_after(rounds[1].id) == rounds[2].id


@pytest.mark.parametrize(
    ("text", "found"), [("%", ["a"]), ("_", ["b"]), ("!", ["c"]), ("ÉCOLE", ["d"]), ("\\", []), ("\0", [])]
)
def test_a_search_is_for_the_text_as_it_stands(home, text, found):
    sessions = {"a": "50% off", "b": "snake_case", "c": "hey!", "d": "École"}
    with read_history(stored(home, [audit(conversation=key, session=it) for key, it in sessions.items()])) as reader:
        assert reader.listing(Selection()).roots(Search(text), 9) == found


def test_a_missing_history_reads_as_empty_and_is_not_created(tmp_path):
    with read_history(tmp_path / "new" / "history.sqlite3") as reader:
        assert reader.tally(Selection()).results == {}
    assert list(tmp_path.iterdir()) == []


def test_the_latest_families_are_found_behind_one_that_has_very_many_subagents(home):
    old = [audit(conversation=name, time=MIDNIGHT + n) for n, name in enumerate(["a", "b", "c"])]
    crowd = [audit(conversation=f"s{n}", parent=f"s{n // 9}" if n else "a", time=MIDNIGHT + 9 + n) for n in range(60)]
    with read_history(stored(home, old + crowd)) as reader:
        listing = reader.listing(Selection())
        assert listing.roots(Search(), 2) == listing.roots(Search("default"), 2) == ["a", "c"]
        assert listing.figures("a").subagents == 60


def test_a_tally_without_outputs_differs_in_nothing_else(home):
    with read_history(stored(home, [*loop(12), *loop(12, start=MIDNIGHT + DAY), *THREE_DAYS])) as reader:
        whole, without = reader.tally(Selection()), reader.tally(Selection(), with_outputs=False)
    assert whole.main.tools[None, "search"].outputs.count == 22
    whole.main.tools[None, "search"].outputs = Sizes()
    assert without == whole
