"""`audit --source` and `run`, as a user calls them."""

import asyncio
import json
import sys

import msgspec
import pytest
from click.testing import CliRunner

from cachewatch.cli.main import main
from cachewatch.demo.provider import SimulatedProvider
from cachewatch.summary.tally import Tally
from tests.source.layouts import F_STRING, PLAIN, TIMES, write
from tests.support.agents import Agent, prose

CANARY = "Northwind"
"""It is in the passage, and in no excerpt."""


@pytest.fixture
def audit(tmp_path):
    write(tmp_path, {"app/<b>agent.py": F_STRING})
    agent, rows = Agent(), []
    for now in TIMES:
        agent.system = [PLAIN.replace("@", now), prose("rules", 250)]
        sent = agent.work().exchange(read=0)
        bodies = {"request_body": sent.request_body.decode(), "response_body": sent.response_body.decode()}
        rows.append(json.dumps({"url": sent.url, "time": sent.time} | bodies))
    (tmp_path / "calls").write_text("\n".join(rows))
    return lambda *options: CliRunner().invoke(main, ["audit", str(tmp_path / "calls"), *map(str, options)])


@pytest.mark.parametrize(("form", "shown"), [("text", "app/<b>agent.py:3"), ("html", "app/&lt;b&gt;agent.py:3")])
def test_a_report_shows_the_line(audit, tmp_path, form, shown):
    report = audit("--source", tmp_path, "--format", form).stdout
    assert shown in report
    assert CANARY not in report


def test_json_has_the_source_or_null(audit, tmp_path):
    def sources(*options):
        return [finding["source"] for finding in json.loads(audit("--format", "json", *options).stdout)["findings"]]

    assert sources("--source", tmp_path) == [{"file": "app/<b>agent.py", "line": 3}]
    assert sources() == sources("--source", tmp_path, "--no-excerpts") == [None]


def test_records_have_no_passage(audit, tmp_path):
    result = audit("--source", tmp_path, "--format", "jsonl")
    assert "Current time" in result.stdout
    assert CANARY not in result.stdout
    assert "--source has no effect" in result.stderr


def test_a_missing_folder_is_refused(audit, tmp_path):
    result = audit("--source", tmp_path / "absent")
    assert (result.exit_code, "does not exist" in result.stderr) == (2, True)


def test_no_passage_is_in_a_tally_or_in_what_the_next_round_inherits():
    agent, tally = Agent(), Tally()
    for now in TIMES:
        agent.system = ["\ud800" + PLAIN.replace("@", now), prose("rules", 250)]
        tally.add(audit := agent.work().send(read=0))
    assert CANARY.encode() in msgspec.msgpack.encode(audit)
    assert CANARY.encode() not in msgspec.msgpack.encode([tally, audit.without_text()])


def test_a_file_that_a_tool_has_read_is_not_taken_for_the_source():
    agent = Agent().work(output=PLAIN.replace("@", TIMES[0])).warmed()
    agent.history[3].text = PLAIN.replace("@", TIMES[1])
    [culprit] = agent.work().send(read="head").cache.causes
    assert (culprit.kind, culprit.passage) == ("timestamp", None)


AGENT = """
import json, os, re, sys, time, urllib.request
from prompt import system
turns = []
for now in sys.argv[1:]:
    turns.append({"role": "user", "content": "Go on."})
    block = {"type": "text", "text": system(now) + open("rules.md").read(), "cache_control": {"type": "ephemeral"}}
    body = {"model": "claude-sonnet-4-5", "max_tokens": 9, "system": [block], "messages": turns}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    reply = urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode()))
    turns.append({"role": "assistant", "content": json.load(reply)["content"]})
admin = input()
for _ in range(300):
    page = urllib.request.urlopen(admin + "/findings").read().decode()
    if "A timestamp changes" in page:
        break
    time.sleep(0.1)
listing = urllib.request.urlopen(admin + "/conversations").read().decode()
conversation = urllib.request.urlopen(admin + re.search(r"/conversations/\\w+", listing)[0]).read().decode()
assert "prompt.py:3" in conversation
print(page, urllib.request.urlopen(admin + "/metrics").read().decode())
"""


async def test_run_shows_the_line_on_its_page_and_in_its_summary_and_stores_no_passage(tmp_path):
    project, data = tmp_path / "project", tmp_path / "data"
    write(project, {"agent.py": AGENT, "prompt.py": F_STRING, "rules.md": prose("rules", 250)})
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    async with SimulatedProvider() as provider:
        options = ["--upstream", provider.url, "--data-dir", data, "--", sys.executable, "agent.py", *TIMES]
        run = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "cachewatch", "run", *options, cwd=project, **pipes
        )
        async for line in run.stderr:
            if b"live page at " in line:
                break
        page, summary = await run.communicate(line.partition(b"live page at ")[2].split(b",")[0] + b"\n")
    assert run.returncode == 0, summary
    assert b"prompt.py:3" in page
    assert b"Source: prompt.py:3" in summary
    stored = [path.read_bytes() for path in data.rglob("*") if path.is_file()]
    assert len(stored) >= 3
    assert not any(CANARY.encode() in content for content in (page, summary, *stored))
