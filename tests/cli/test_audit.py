import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from cachewatch.cli.main import main
from tests.support.agents import Agent
from tests.support.requirements import require_shared

RULES = " ".join(f"Rule {n} is to answer briefly." for n in range(400))


def body(minute):
    system = f"The time is 2026-01-01 10:{minute:02}:00.\n{RULES}"
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"Turn {n}."} for n in range(2 * minute + 1)]
    return {
        "model": "claude-sonnet-4-5",
        "max_tokens": 100,
        "system": [{"type": "text", "text": system, "cache_control": {"type": "ephemeral"}}],
        "messages": turns,
    }


def row(minute, **fields):
    """A round whose clock has made it write everything again."""
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 4000, "cache_read_input_tokens": 0, "output_tokens": 5}
    reply = {"type": "message", "model": "claude-sonnet-4-5", "content": [], "usage": usage}
    recorded = {
        "source": "s",
        "seq": minute,
        "time": f"2026-01-01T10:{minute:02}:00Z",
        "method": "POST",
        "url": "http://127.0.0.1/v1/messages",
        "status": 200,
        "request_body": json.dumps(body(minute)),
        "response_headers": {"content-type": "application/json"},
        "response_body": json.dumps(reply),
    }
    return json.dumps(recorded | fields)


@pytest.fixture
def audit(tmp_path):
    def run(lines, *options):
        (tmp_path / "traffic.jsonl").write_text("\n".join(lines))
        return CliRunner().invoke(main, ["audit", str(tmp_path / "traffic.jsonl"), *options])

    return run


CLOCK = [row(minute) for minute in range(3)]


def test_jsonl_has_one_record_for_each_row_in_order(audit, tmp_path):
    result = audit([row(0), "{broken", row(1, status=429), row(2, time=None)], "--format", "jsonl")
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [it["result"] for it in records] == ["ok", "unparsed", "ignored", "ok"]
    assert (records[0]["time"], records[3]["time"]) == ("2026-01-01T10:00:00Z", None)
    assert "trace" not in records[0]
    assert result.exit_code == 0
    assert result.stderr.startswith(f"{tmp_path / 'traffic.jsonl'}:2: ")


def test_a_folder_is_pointed_to_scan_before_anything_is_audited(audit, tmp_path):
    folder = tmp_path / "my sessions"
    folder.mkdir()
    result = audit(CLOCK, str(folder), "--format", "jsonl")
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{folder} is a folder" in result.stderr
    assert f"cachewatch scan '{folder}'" in result.stderr


def test_the_summary_adds_up_the_records_and_leaves_the_history_alone(audit):
    records = [json.loads(line) for line in audit(CLOCK, "--format", "jsonl").stdout.splitlines()]
    summary = json.loads(audit(CLOCK, "--format", "json", "--runs-per-month", "10").stdout)
    assert summary["billed"]["spend"]["usd"] == pytest.approx(sum(it["cost_usd"] for it in records))
    [finding] = summary["findings"]
    assert finding["cost"]["usd"] == pytest.approx(sum(it["cache"]["lost_usd"] for it in records[1:]))
    best = summary["what_if"]["remedies"][0]
    assert best["monthly_usd"] == pytest.approx(best["saved_usd"] * 10, rel=0.001)
    assert list(Path(os.environ["XDG_DATA_HOME"]).iterdir()) == []


@pytest.mark.parametrize("output_format", ["text", "json", "jsonl", "html"])
def test_excerpts_can_be_switched_off_and_never_reach_html(audit, output_format):
    assert ("The time is" in audit(CLOCK, "--format", output_format).stdout) == (output_format != "html")
    without = audit(CLOCK, "--format", output_format, "--no-excerpts").stdout
    assert "system[0].text" in without and "The time is" not in without


@pytest.mark.parametrize("output_format", ["text", "jsonl"])
def test_a_failed_gate_exits_1_with_the_reason_after_the_output(audit, output_format):
    result = audit(CLOCK, "--format", output_format, "--fail-on", "timestamp")
    assert (result.exit_code, "timestamp" in result.stdout) == (1, True)
    assert "gate failed: system_changed (timestamp) in 2 requests" in result.stderr
    assert audit(CLOCK, "--format", output_format, "--fail-on", "expired").exit_code == 0


def test_a_gate_that_passes_still_says_what_it_could_not_see(audit):
    result = audit([row(0), "{broken"], "--format", "json", "--fail-on", "any")
    assert result.exit_code == 0
    assert "Not audited: 1 request unparsed" in result.stderr


def test_bare_requests_are_predicted_and_not_billed(audit):
    result = audit([json.dumps(body(minute)) for minute in range(3)], "--format", "json", "--fail-on", "any")
    summary = json.loads(result.stdout)
    assert (summary["billed"]["spend"]["requests"], summary["findings"][0]["basis"]) == (0, "predicted")
    assert result.exit_code == 1


@pytest.mark.parametrize("lines", [[], ["{broken", "also broken"]])
def test_input_with_nothing_readable_is_an_error_and_no_report(audit, lines):
    result = audit(lines)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "cachewatch: " in result.stderr


def test_standard_input_is_read_and_a_terminal_that_lacks_a_character_still_gets_its_report():
    command = sys.executable, "-m", "cachewatch", "audit", "-"
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    recording = "\n".join(row(minute, source="日本") for minute in range(2)).encode()
    done = subprocess.run(command, input=recording, env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"standard input" in done.stdout and b"A timestamp changes" in done.stdout


def worked(name):
    file = require_shared(f"cases/worked-{name}.jsonl.gz")
    return json.loads(CliRunner().invoke(main, ["audit", str(file), "--format", "json"]).stdout)


def test_the_worked_timestamp_is_one_finding_of_two_dollars():
    summary = worked("timestamp")
    assert [it["cost"]["usd"] for it in summary["findings"]] == [pytest.approx(2.0, rel=0.05)]
    assert summary["billed"]["sections"]["system"]["cost"]["usd"] == pytest.approx(2.25, rel=0.02)


def test_the_worked_unused_tools_cost_1800_dollars_a_month():
    candidate = next(it for it in worked("unused-tools")["billed"]["candidates"] if it["kind"] == "unused_tools")
    assert candidate["monthly_usd"] == pytest.approx(1800, rel=0.05)


@pytest.mark.parametrize(("later_choice", "status"), [({"type": "auto"}, 0), ({"type": "any"}, 1)])
def test_with_no_replies_the_gate_fails_a_tool_choice_that_changes(audit, later_choice, status):
    agent, bodies = Agent(), []
    for choice in [{"type": "auto"}] * 3 + [later_choice]:
        agent.fields = {"tool_choice": choice}
        bodies.append(agent.work().exchange().request_body.decode())
    result = audit(bodies, "--fail-on", "any", "--format", "json")
    found = [(finding["cause"], finding["path"]) for finding in json.loads(result.stdout)["findings"]]
    assert (result.exit_code, found) == (status, [("parameter_changed", "tool_choice")] * status)
