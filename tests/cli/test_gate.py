import click
import pytest
from click.testing import CliRunner

from cachewatch.cli.gate import Gate, gate_options
from cachewatch.records import Audit, CacheReport
from tests.support.audits import audit, compaction, culprit, miss, tally_of, too_short, unpriced_miss

EACH_THRESHOLD = [Gate(min_cache_share=0), Gate(max_lost_usd=0), Gate(fail_on=("any",))]


@click.command()
@gate_options
def show(gate):
    click.echo(repr(gate))


def test_no_threshold_never_fails():
    assert Gate().failures(tally_of()) == Gate().failures(tally_of(miss())) == []


@pytest.mark.parametrize("gate", EACH_THRESHOLD)
def test_nothing_to_judge_fails(gate):
    assert "no request was audited" in gate.failures(tally_of(Audit(result="ignored")))[0]
    assert "cannot be judged" in gate.failures(tally_of(audit(read=0, cache=CacheReport("unknown"))))[0]


@pytest.mark.parametrize("gate", EACH_THRESHOLD)
def test_compactions_and_notes_pass(gate):
    assert gate.failures(tally_of(audit(), miss(compaction()), too_short())) == []


def test_a_figure_at_its_threshold_passes_and_one_past_it_fails():
    tally = tally_of(audit(tokens=70_000, read=70_000), *(miss(culprit(lost_usd=0.1)) for _ in range(3)))
    assert Gate(0.7, 0.3).failures(tally) == []
    assert Gate(0.71, 0.29).failures(tally) == [
        "70% of input was read from cache, below --min-cache-share 71%",
        "$0.30 was lost to cache misses, above --max-lost-usd 0.29",
    ]


def test_an_unpriced_loss_cannot_pass_a_dollar_threshold():
    [failure] = Gate(max_lost_usd=100).failures(tally_of(miss(), unpriced_miss()))
    assert "no price is known for 1 miss" in failure


@pytest.mark.parametrize(
    ("word", "fails"),
    [("system_changed", 1), ("timestamp", 1), ("any", 1), ("below_minimum", 1), ("expired", 0), ("compacted", 0)],
)
def test_fail_on_takes_a_cause_a_kind_or_any(word, fails):
    assert len(Gate(fail_on=(word,)).failures(tally_of(miss(), miss(compaction()), too_short()))) == fails


def test_a_predicted_failure_says_that_it_is_predicted():
    [failure] = Gate(fail_on=("any",)).failures(tally_of(miss(usage=None, cache={"predicted": True})))
    assert failure.endswith("(predicted)")


def test_options_become_one_gate():
    result = CliRunner().invoke(show, "--min-cache-share 80% --max-lost-usd 2 --fail-on id --fail-on expired")
    assert result.stdout.strip() == repr(Gate(0.8, 2.0, ("id", "expired")))


@pytest.mark.parametrize(
    "option",
    ["--min-cache-share 80", "--min-cache-share nan", "--max-lost-usd nan", "--max-lost-usd -1", "--fail-on clock"],
)
def test_a_threshold_that_makes_no_sense_is_refused(option):
    assert CliRunner().invoke(show, option).exit_code == 2
