import json
import time

import pytest
from click.testing import CliRunner
from selectolax.lexbor import LexborHTMLParser

from cachewatch.cli.main import main
from tests.support.audits import audit, loop, miss, stored


@pytest.fixture
def report(tmp_path):
    return lambda *options: CliRunner().invoke(main, ["report", "--data-dir", str(tmp_path), *options])


def test_since_is_exact_and_combines_with_app(report, tmp_path):
    now = time.time()
    stored(tmp_path, [miss(app="a", time=now - 1900), miss(app="a", time=now - 1700), audit(app="b", time=now)])
    for options, spend in (((), 0.15), (("--since", "30m"), 0.1), (("--since", "30m", "--app", "a"), 0.05)):
        assert json.loads(report("--format", "json", *options).stdout)["billed"]["spend"]["usd"] == spend


def test_the_html_file_refers_to_nothing_outside_itself(report, tmp_path):
    stored(tmp_path, loop(10))
    document = LexborHTMLParser(report("--format", "html").stdout)
    assert document.css_first("#lost strong").text().strip() == "$0.0300"
    assert not document.css("script, link, [src], [href]:not([href^='#'])")


@pytest.mark.parametrize("output_format", ["text", "json", "html"])
def test_no_history_is_an_empty_report_that_says_where_it_looked(report, tmp_path, output_format):
    result = report("--format", output_format)
    assert result.exit_code == 0
    assert str(tmp_path) in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_misspelt_app_lists_the_real_ones(report, tmp_path):
    stored(tmp_path, [audit(app="reviewer")])
    assert "the history has: reviewer" in report("--app", "reveiwer").stderr


def test_a_damaged_history_and_a_bad_period_get_a_message(report, tmp_path):
    stored(tmp_path, []).write_text("not a database" * 100)
    for options, message in (((), "is damaged"), (("--since", "soon"), "'soon' is not a period")):
        result = report(*options)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr


def test_it_filters_by_tag_and_end_and_groups_by_tag(report, tmp_path):
    now = time.time()
    releases = [("v1", 7200), ("v1", 3000), ("v2", 3000), ("v2", 60)]
    stored(tmp_path, [audit(time=now - age, tags={"release": release}) for release, age in releases] + [audit()])
    narrow = json.loads(report("--format", "json", "--tag", "release=v2", "--until", "10m").stdout)
    assert (narrow["billed"]["spend"]["requests"], narrow["costliest_conversations"][0]["requests"]) == (1, 1)
    text = " ".join(report("--group-by", "Release").stdout.split())
    assert "v1 1 2 90% $0.00 $0.10 $0.10" in text
    assert "1 request without this tag" in text
    assert "not after its start" in report("--since", "1h", "--until", "2h").stderr
