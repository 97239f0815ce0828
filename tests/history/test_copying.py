"""`cachewatch copy-history`: the shared history then says what the file said, and says it once."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from cachewatch.audit.auditor import Auditor
from cachewatch.cli.main import main
from cachewatch.config import Config, History
from cachewatch.history import database, retention, unstored
from cachewatch.history.listing import Search
from cachewatch.history.reader import Selection, read_history
from cachewatch.history.totals import DAY, HOUR
from cachewatch.records import Audit
from cachewatch.sketches.fleet_key import key_at
from cachewatch.sketches.store import SketchStore
from cachewatch.summary.counters import Cost
from tests.support.agents import Agent
from tests.support.audits import MIDNIGHT, audit, miss, stored
from tests.support.reports import report_from
from tests.support.restarts import Restarts


@pytest.fixture
def copy(address):
    def copy(*arguments, status=0, url=address.url):
        result = CliRunner().invoke(main, ["copy-history", *map(str, arguments)], env={"CACHEWATCH_HISTORY__URL": url})
        assert result.exit_code == status, result.output
        return " ".join(result.output.split())

    return copy


def all_of(place):
    """What the reports and the pages are drawn from."""
    everything, later = Selection(), Selection(since=MIDNIGHT + 1234)
    with read_history(place) as reader:
        tagged = [Selection(tags=(("release", value),)) for value in reader.tag_values("release", everything, 9)]
        roots = reader.listing(everything).roots(Search(), 99)
        return (
            [reader.tally(selection).results for selection in (everything, later, *tagged)],
            [(root, reader.rounds(root, 99), reader.tags_of(root), reader.lent_pieces(root)) for root in roots],
            reader.latest_errors(everything, 99),
            report_from(place).summary,
            report_from(place).what_if,
        )


@pytest.mark.parametrize("dump", ["release-0.1.0.sql.xz", "version-2.sql.xz"])
def test_a_released_history_arrives_whole_and_once_and_stays_as_it_was(copy, address, tmp_path, dump):
    path = tmp_path / database.FILE_NAME
    with closing(sqlite3.connect(path)) as db:
        db.executescript(lzma.decompress(Path(__file__).with_name(dump).read_bytes()).decode())
    unstored.append(tmp_path / unstored.FILE_NAME, [unstored.Missing(MIDNIGHT, "app", "ok", None, Cost(2, 9, 0.5))])
    content = path.read_bytes()
    assert "had been counted" not in copy(path)
    assert "copied 0 audits" in copy(tmp_path)
    assert path.read_bytes() == content
    assert all_of(address) == all_of(path)


def test_histories_of_two_replicas_add_up_with_what_the_fleet_has(copy, address, tmp_path):
    parts = [
        [miss(time=MIDNIGHT + n, round=n + 1, reply_id="msg_1"), Audit(result="ignored", time=MIDNIGHT)]
        for n in range(3)
    ]
    stored(address, parts[2])
    for name, part in zip("ab", parts, strict=False):
        copy(stored(tmp_path / name, part))
    whole = stored(tmp_path / "whole", [each for part in parts for each in part])
    assert all_of(address)[:3] == all_of(whole)[:3]
    with read_history(address) as reader:
        [life] = reader.watched_findings("default")
    assert life.lost.count == 3


def test_a_history_that_has_grown_adds_only_what_is_new(copy, address, tmp_path):
    def some(at_s):
        refused = Audit(id=f"refused{at_s}", result="ignored", error="429", time=MIDNIGHT + at_s)
        return [miss(time=MIDNIGHT + at_s), audit(time=MIDNIGHT + at_s + 1, error="cut"), refused]

    copy(stored(tmp_path, some(0)))
    assert "copied 2 audits" in copy(stored(tmp_path, some(10)))
    assert all_of(address) == all_of(tmp_path / database.FILE_NAME)


def test_a_transcripts_call_that_the_fleet_has_relayed_counts_once(copy, address, tmp_path):
    stored(address, [audit(reply_id="a")])
    copy(stored(tmp_path, [audit(reply_id=reply, via="transcript") for reply in "ab"]))
    assert report_from(address).summary.audited == 2


def test_a_history_that_retention_has_cut_keeps_its_totals(copy, address, tmp_path):
    path = stored(tmp_path, [miss(time=MIDNIGHT + n * HOUR, conversation=f"c{n}") for n in range(30)])
    with closing(database.open_for_writing(path)) as db:
        retention.prune(db, History(max_age_days=1), MIDNIGHT + DAY + 5 * HOUR)
    copy(path)
    assert report_from(address).summary.audited == 25


@pytest.mark.parametrize(("has_another_key", "next_round"), [(False, 5), (True, 1)])
def test_conversations_go_on_unless_the_fleet_has_another_key(copy, address, tmp_path, has_another_key, next_round):
    restarts = Restarts(tmp_path)
    agent = Agent(auditor=restarts.start()).warmed()
    restarts.stop()
    if has_another_key:
        key_at(address)
    assert ("start anew" in copy(stored(tmp_path, agent.audits))) == has_another_key
    config = Config(history={"max_age_days": 36_500})
    with closing(SketchStore(config, key_at(address), address)) as store:
        agent.auditor = Auditor(config, store)
        assert agent.work().send().round == next_round


def test_a_damaged_history_copies_nothing(copy, address, tmp_path):
    path = stored(tmp_path, [miss()])
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE findings SET record = x'00'")
    assert "damaged" in copy(path, status=2)
    assert report_from(address).summary.results == {}


def test_mistakes_are_named(copy, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database" * 100)
    assert "there is no history" in copy(tmp_path, status=2)
    assert "notes.txt is damaged" in copy(tmp_path / "notes.txt", status=2)
    assert "set history.url" in copy(status=2, url="")
