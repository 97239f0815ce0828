import random
from contextlib import closing

import pytest

from cachewatch.config import History
from cachewatch.history import database, retention
from cachewatch.history.groups import group_by
from cachewatch.history.listing import Search
from cachewatch.history.reader import Selection, read_history
from cachewatch.history.totals import DAY, HOUR
from tests.support.audits import MIDNIGHT, audit, miss, stored, tally_of


@pytest.fixture(scope="module")
def audits():
    rng = random.Random(7)

    def one(number):
        tags = {key: rng.choice("ab") for key in ("release", "team") if rng.random() < 0.8}
        fields = {"app": f"app{number % 2}", "conversation": f"c{number % 20}", "tags": tags}
        return rng.choice([audit, miss])(time=MIDNIGHT + number * 700, **fields)

    return [one(number) for number in range(500)]


def is_selected(each, selection):
    in_period = selection.start <= each.time < selection.end
    return in_period and selection.app in (None, each.app) and set(selection.tags) <= each.tags.items()


def figures(tally):
    findings = {key: row.cost.count for key, row in tally.main.findings.items()}
    return tally.audited, tally.conversations.count, tally.main.lost.tokens, findings


def test_any_selection_sums_exactly_the_requests_that_match_it(audits, home):
    rng = random.Random(8)
    with read_history(stored(home, audits)) as reader:
        for _ in range(60):
            step = rng.choice([1, HOUR, DAY])
            since = MIDNIGHT + rng.randrange(0, 3 * DAY, step)
            until = since + rng.choice([600, 5 * HOUR, DAY, 2 * DAY + 77])
            tags = rng.sample([("release", "a"), ("team", "b")], rng.randint(0, 2))
            selection = Selection(
                rng.choice([None, since]), rng.choice([None, "app1"]), rng.choice([None, until]), tags
            )
            wanted = [each for each in audits if is_selected(each, selection)]
            assert figures(reader.tally(selection)) == figures(tally_of(*wanted)), selection
            assert len(reader.latest_requests(selection, 1000)) == len(wanted)
            assert [it.id for it in reader.latest_requests(selection, 3, 2)] == [it.id for it in wanted[::-1][2:5]]
            roots = list(dict.fromkeys(it.conversation for it in audits[::-1]))
            selected = {it.conversation for it in wanted}
            assert reader.listing(selection).roots(Search(), 2, 1) == [it for it in roots if it in selected][1:3]
            rows = [reader.within(found, selection) for found in reader.costliest_conversations(selection, 100)]
            assert sum(row.tally.audited for row in rows) == len(wanted)
        assert reader.apps(10) == ["app0", "app1"]


def test_groups_and_the_rest_add_up_to_the_whole(audits, home):
    with read_history(stored(home, audits)) as reader:
        by_tag = group_by(reader, Selection(), "release", reader.tally(Selection()))
    counts = {group.value: group.totals.spend.requests for group in by_tag.groups} | {None: by_tag.other_requests}
    assert counts == {value: sum(each.tags.get("release") == value for each in audits) for value in ("a", "b", None)}


def test_retention_cuts_tags_and_findings_like_the_rest(audits, home):
    path, cut = stored(home, audits), MIDNIGHT + DAY + 5 * HOUR
    with closing(database.open_for_writing(path)) as db:
        retention.prune(db, History(max_age_days=1), cut + DAY)
        selection = Selection(tags=(("team", "a"),))
        with read_history(path) as reader:
            kept = [each for each in audits if each.time >= cut and is_selected(each, selection)]
            assert figures(reader.tally(selection)) == figures(tally_of(*kept))
        retention.prune(db, History(max_age_days=1), cut + 100 * DAY)
        for table in ("tags", "tagged_conversations", "findings", "finding_totals"):
            assert db.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)
