"""A history that the release with schema 2 wrote, with the figures that it gave. It must never be regenerated."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cachewatch.history import database
from cachewatch.history.reader import Selection, read_history
from tests.support.audits import audit, stored
from tests.support.reports import report_from, savings

CLOCKED, LENDER = "dbba691fe6d1", "526e3fb3603e"


@pytest.fixture
def path(tmp_path):
    path = tmp_path / database.FILE_NAME
    with closing(sqlite3.connect(path)) as db:
        db.executescript(lzma.decompress(Path(__file__).with_name("version-2.sql.xz").read_bytes()).decode())
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    return path


def test_it_keeps_its_totals_tags_errors_and_loans(path):
    with read_history(path) as reader:
        by_release = [reader.tally(Selection(tags=(("release", value),))).main.spend.usd for value in ("v1", "v2")]
        assert reader.tally(Selection()).results == {"ok": 10, "ignored": 3, "unparsed": 1}
        assert by_release == pytest.approx([0.08353875, 0.03871125])
        assert [it.error for it in reader.latest_errors(Selection(), 9)] == ["529", "429"]
        assert (reader.lent_pieces(LENDER), reader.tags_of(LENDER)) == (4, [("release", "v2")])


def test_it_keeps_its_finding_and_its_what_if(path):
    report = report_from(path)
    [finding] = report.summary.findings
    assert (finding.kind, finding.state, finding.cost.usd) == ("timestamp", "open", pytest.approx(0.0495213))
    assert savings(report)["stable_prefix"] == pytest.approx(0.05015415)


def test_its_conversations_go_on(path):
    with read_history(stored(path.parent, [audit(conversation=CLOCKED, round=5)])) as reader:
        assert [it.round for it in reader.rounds(CLOCKED, 9)] == [1, 2, 3, 4, 5]
        assert reader.conversation(CLOCKED).tally.audited == 5
