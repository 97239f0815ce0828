import json

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from cachewatch.cli.main import main
from cachewatch.recordings.writer import RecordingWriter
from tests.support.agents import Agent, Item, prose, with_line
from tests.support.audits import HOSTILE, audit, miss, stored


def record(path, runs=1, clock_every=0, app="default", healthy_runs=0):
    writer = RecordingWriter(path, 2**24)
    for run in range(runs + healthy_runs):
        agent = Agent(history=[Item("user", prose(f"task {run}", 3))])
        agent.time += run * 100_000
        steady = agent.system[0]
        for number in range(7):
            ticks = run < runs and bool(clock_every) and number % clock_every == 0
            if ticks:
                agent.system[0] = with_line(steady, 3, f"Built on 2020-01-01T10:0{number}:00Z")
            writer.write(replace(agent.exchange(read=0 if ticks or not number else "all"), app=app))
            agent.work()
    writer.close()
    return str(path)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    kinds = {
        "healthy": {},
        "broken": {"clock_every": 1},
        "broken twice": {"clock_every": 1, "runs": 2},
        "diluted": {"clock_every": 1, "healthy_runs": 4},
        "renamed": {"clock_every": 1, "app": "other"},
        "now and then": {"clock_every": 3},
    }
    return {name: record(folder / f"{name}.jsonl", **options) for name, options in kinds.items()}


def compare(*arguments):
    return CliRunner().invoke(main, ["compare", *arguments])


@pytest.mark.parametrize(
    ("before", "after", "change", "status"),
    [
        ("healthy", "broken", "new", 1),
        ("now and then", "broken", "worse", 1),
        ("now and then", "diluted", "worse", 1),
        ("diluted", "broken", "same", 0),
        ("broken", "broken twice", "same", 0),
        ("broken", "renamed", "same", 0),
        ("broken", "now and then", "better", 0),
        ("broken", "healthy", "gone", 0),
    ],
)
def test_only_a_finding_that_is_new_or_worse_fails_the_gate(files, before, after, change, status):
    result = compare(files[before], files[after], "--format", "json", "--fail-on", "any")
    assert ([it["change"] for it in json.loads(result.stdout)["findings"]], result.exit_code) == ([change], status)


def test_figures_are_per_run(files):
    compared = json.loads(compare(files["broken"], files["broken twice"], "--format", "json").stdout)
    before, after = compared["before"], compared["after"]
    assert (before["runs"], after["runs"]) == (1, 2)
    assert after["spend_per_run"] == pytest.approx(before["spend_per_run"], rel=0.02)
    assert after["sections_per_run"]["system"] == pytest.approx(before["sections_per_run"]["system"], rel=0.02)


def test_thresholds_judge_the_second_side_and_an_accepted_finding_passes_them_all(files, tmp_path):
    gate = ("--max-lost-usd", "0.01", "--min-cache-share", "60%", "--fail-on", "timestamp")
    failed = compare(files["healthy"], files["broken"], *gate)
    assert (failed.exit_code, failed.stderr.count("gate failed")) == (1, 3)
    [to_paste] = (line.strip() for line in failed.stdout.splitlines() if "{finding:" in line)
    (tmp_path / "config.yaml").write_text(f"accepted:\n  {to_paste}\n")
    accepting = (*gate, "--config", str(tmp_path / "config.yaml"))
    assert compare(files["healthy"], files["broken"], *accepting).exit_code == 0
    audited = CliRunner().invoke(main, ["audit", files["broken"], "--format", "json", *accepting])
    report = json.loads(audited.stdout)
    assert (audited.exit_code, report["findings"][0]["state"]) == (0, "accepted")
    assert report["billed"]["lost"]["usd"] == report["findings"][0]["cost"]["usd"] > 0.01
    assert CliRunner().invoke(main, ["audit", files["broken"], files["renamed"], *accepting]).exit_code == 1


def test_two_tags_of_the_history(tmp_path):
    stored(tmp_path, [audit(tags={"release": "v1"}), miss(conversation="c2", tags={"release": "[bold]v2"})])
    result = compare("release=v1", "RELEASE=[bold]v2", "--data-dir", str(tmp_path), "--fail-on", "any")
    assert result.exit_code == 1
    assert "RELEASE=[bold]v2" in result.stdout
    assert "Lost per run: $0.00 → $0.0300" in result.stdout
    misspelt = compare("release=v1", f"release={HOSTILE}", "--data-dir", str(tmp_path))
    assert (misspelt.exit_code, "\x1b" in misspelt.stderr) == (2, False)
    assert "the history has: release=" in misspelt.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [((), "cannot read missing.jsonl"), (("--since", "1h"), "both sides are files"), (("--tag", "x"), "KEY=VALUE")],
)
def test_bad_input_gets_a_message(files, options, message):
    result = compare(files["healthy"], "missing.jsonl", *options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
