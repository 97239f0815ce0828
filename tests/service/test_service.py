import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cachewatch import audit_files
from cachewatch.config import Config
from cachewatch.outputs.webhook import Webhook
from cachewatch.service import process, supervisor
from cachewatch.service.service import Service
from tests.support.served import ANTHROPIC_ANSWER, prompt
from tests.support.sockets import Upstream, fetch, reply, soon, until


class Bench:
    def __init__(self, upstream, folder):
        self.upstream, self.folder, self.audits = upstream, folder, []

    def service(self, **settings):
        ports = {"listen": "127.0.0.1:0", "admin_listen": "127.0.0.1:0"}
        fixed = {"upstream": self.upstream.url, "data_dir": self.folder / "data", "log_format": "json"}
        return Service(Config(**ports | fixed | settings), self.audits.append, log_file=self.folder / "log")

    def events(self, name):
        events = map(json.loads, (self.folder / "log").read_text().splitlines())
        return [event for event in events if event["event"] == name]


@pytest.fixture
async def bench(tmp_path):
    async with Upstream(reply(json.dumps(ANTHROPIC_ANSWER).encode())) as upstream:
        yield Bench(upstream, tmp_path)


async def ask(service, count=1, body=None):
    for _ in range(count):
        assert (await fetch(service.url, "/v1/messages", body or prompt())).status == 200


async def test_drain_waits_for_every_audit_and_a_broken_output_stops_no_other(bench, monkeypatch):
    def fail(*_):
        raise ValueError("CANARY")

    monkeypatch.setattr(Webhook, "observe", fail)
    async with bench.service(limits={"body_bytes": 1000}) as service:
        await ask(service, 2)
        await ask(service, body=prompt("x" * 1000))
        await service.drain()
        assert sorted((audit.seq, audit.result) for audit in bench.audits) == [(0, "ok"), (1, "ok"), (2, "skipped")]
        assert len(bench.events("request")) == 2
        [failure] = bench.events("output_failed")
        assert failure["output"] == "webhook"
        assert "CANARY" not in str(failure)


async def test_a_worker_that_dies_idle_costs_nothing(bench):
    async with bench.service() as service:
        first = await until(lambda: service.worker_pid)
        os.kill(first, signal.SIGKILL)
        await until(lambda: service.worker_pid != first)
        await ask(service)
    assert [audit.result for audit in bench.audits] == ["ok"]


@pytest.mark.parametrize("command", [(sys.executable, "-c", "pass"), ("/no/such/python",)])
async def test_without_any_worker_requests_flow_and_nothing_waits_for_ever(bench, monkeypatch, command):
    monkeypatch.setattr(process, "COMMAND", command)
    monkeypatch.setattr(supervisor, "RETRY_DELAYS_S", (0.01, 0.05))
    async with bench.service() as service:
        await ask(service, 2)
        await soon(service.drain())
    assert [audit.result for audit in bench.audits] == ["failed"] * 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
async def test_a_full_disk_and_an_unusable_history_are_logged_and_audits_go_on(bench):
    (bench.folder / "data").write_text("a file where the folder should be")
    async with bench.service(record="/dev/full") as service:
        await ask(service, 3, prompt("word " * 5000))
        await service.drain()
        metrics = (await fetch(service.admin_url, "/metrics", b"", method="GET")).body
    assert [audit.result for audit in bench.audits] == ["ok"] * 3
    assert len(bench.events("recording_problem")) == 1
    assert bench.events("history_problem")
    assert b"cachewatch_history_errors_total 0" not in metrics


async def test_a_recording_says_which_requests_it_lacks(bench, capsys):
    recording = bench.folder / "traffic.jsonl"
    async with bench.service(record=recording, limits={"body_bytes": 10_000}) as service:
        await ask(service, 1, prompt("word " * 5000))
        await ask(service)
        await service.drain()
    audits = list(audit_files([str(recording)], Config(), show_progress=False))
    assert [audit.result for audit in audits] == ["unparsed", "ok"]
    assert "traffic.jsonl:1: the proxy did not record this request" in capsys.readouterr().err


def test_the_relaying_process_loads_neither_tokenizer_nor_prices():
    code = "import sys, cachewatch.service.foreground, cachewatch.launch.session; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"tiktoken", "genai_prices"}.isdisjoint(modules)
