import json
import logging
import os
import threading

import pytest
import yaml
from msgspec.structs import replace

from cachewatch.config import Config
from cachewatch.outputs.log import AuditLog
from cachewatch.outputs.log_setup import logging_to
from cachewatch.outputs.log_writer import MAX_WAITING_LINES, LogWriter
from cachewatch.records import Audit, CacheReport, Culprit, SectionTokens, TokenUsage, ZeroReadWarning

CLOCK = Culprit("system_changed", "timestamp", "system[0].text", 12, 7, fix="Move it.", before="CANARY", after="CANARY")
ORDER = Culprit("tools_changed", "reordered", "tools", fix="Sort them.")
MISS = Audit(
    app="bot",
    model="claude",
    conversation="c81f",
    round=4,
    usage=TokenUsage(24000, 0, 24000, 40),
    sections={"system": SectionTokens(written=24000)},
    cache=CacheReport("miss", 22000, 0.076, (CLOCK, ORDER)),
    cost_usd=0.09,
    duration_s=1.5,
)
WARNED = replace(MISS, warning=ZeroReadWarning(3, 66000, 0.228))


@pytest.fixture
def lines(tmp_path):
    def write(log_format, *audits):
        with logging_to(tmp_path / "log", log_format):
            log = AuditLog()
            for audit in audits:
                log.observe(audit)
        return (tmp_path / "log").read_text().splitlines()

    return write


def test_console_lines_read_as_sentences(lines):
    assert [line.split(maxsplit=1)[1] for line in lines("console", WARNED)] == [
        "info    request  bot claude c81f round 4: miss, 24,000 in (0% from cache), 40 out, $0.0900, 1.50 s; "
        "lost 22,000 tokens ($0.0760) to system_changed (timestamp) at system[0].text line 12 column 7",
        "warning cache_read_zero  bot claude c81f: no cache reads for 3 requests in a row, "
        "lost 66,000 tokens ($0.23) so far. "
        "Cause: system_changed (timestamp) at system[0].text line 12 column 7. Fix: Move it. "
        "Cause: tools_changed (reordered) at tools. Fix: Sort them.",
    ]


def test_the_json_warning_holds_every_culprit_and_no_excerpt(lines):
    written = lines("json", WARNED)
    warning = json.loads(written[1])
    expected = {"event": "cache_read_zero", "level": "warning", "line": 12, "column": 7, "lost_tokens": 66000}
    assert expected.items() <= warning.items()
    assert [cause["fix"] for cause in warning["causes"]] == ["Move it.", "Sort them."]
    assert "CANARY" not in "".join(written)


def test_an_estimate_says_so(lines):
    [line] = lines("console", replace(MISS, usage=None, estimated=True, cache=None, cost_usd=None))
    assert "unknown, about 24,000 in (no usage reported)" in line


@pytest.mark.parametrize("log_format", ["console", "json"])
def test_names_cannot_steer_the_terminal_or_forge_a_line(lines, log_format):
    name = "a\x1b[2J\nb\ud800\x9b"
    audit = replace(WARNED, app=name, model=name, cache=CacheReport("miss", 1, None, (replace(CLOCK, path=name),)))
    written = lines(log_format, audit)
    assert len(written) == 2
    assert all(line.isprintable() for line in written)


def test_an_unpriced_model_gets_one_notice_with_a_setting_that_works(lines):
    unpriced = replace(MISS, model="llama3:8b, #1", cost_usd=None)
    events = map(json.loads, lines("json", MISS, unpriced, unpriced))
    [notice] = [event for event in events if event["event"] == "model_unpriced"]
    setting = yaml.safe_load(notice["fix"].split("`")[1].replace(": N", ": 2"))
    assert Config(**setting).models[unpriced.model].price.cache_read == 2


def test_probes_are_silent_but_errors_and_losses_are_not(lines):
    audits = [Audit(result="ignored", status=200), Audit(result="ignored", status=429), Audit(result="dropped")]
    events = map(json.loads, lines("json", *audits))
    assert [(event["level"], event["status"]) for event in events] == [("info", 429), ("warning", None)]


def test_what_aiohttp_logs_is_reduced_to_its_kind(tmp_path):
    with logging_to(tmp_path / "log", "console"):
        logging.getLogger("aiohttp.server").error("bad header CANARY", exc_info=ValueError("CANARY"))
    written = (tmp_path / "log").read_text()
    assert "logger=aiohttp.server error=ValueError" in written
    assert "CANARY" not in written


def test_a_blocked_reader_costs_lines_which_are_counted():
    reading, writing = os.pipe()
    writer = LogWriter(writing, lambda dropped: f"dropped {dropped}")
    for _ in range(2 * MAX_WAITING_LINES):
        writer.info("x" * 200)
    received = []
    with open(reading) as pipe:
        reader = threading.Thread(target=lambda: received.extend(pipe))
        reader.start()
        writer.close(60)
        os.close(writing)
        reader.join()
    gaps = [int(line.split()[1]) for line in received if line.startswith("dropped")]
    assert gaps
    assert sum(gaps) + len(received) - len(gaps) == 2 * MAX_WAITING_LINES


def test_a_cost_that_rests_on_an_omission_says_so(lines):
    lacking = replace(MISS, omitted=("cache_reads",))
    assert json.loads(lines("json", lacking)[-1])["omitted"] == ["cache_reads"]
    assert "$0.0900 (telemetry leaves out cache reads)" in lines("console", lacking)[-1]
