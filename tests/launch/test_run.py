"""The real `cachewatch run` process around small scripted agents."""

import asyncio
import os
import pty
import signal
import sys
from asyncio.subprocess import PIPE

import pytest

from cachewatch.config import Config
from cachewatch.demo.provider import SimulatedProvider
from cachewatch.launch.session import KEPT_LOGS, new_log_file
from tests.support.served import CACHEWATCH, RULES, prompt
from tests.support.sockets import soon

SENDS_ITS_INPUT = """
import os, sys, urllib.request
for body in sys.stdin.buffer:
    print(urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body).status)
"""
COUNTS_SIGNALS = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
print("ready", os.isatty(0), flush=True)
count = 0
while signal.sigwait([signal.SIGINT, signal.SIGTERM]) == signal.SIGINT:
    count += 1
    print("interrupted", flush=True)
sys.exit(40 + count)
"""
ON_ITS_TERMINAL = "import os, sys; os.close(os.open(os.ttyname(0), os.O_RDWR)); os.execv(sys.argv[1], sys.argv[1:])"


@pytest.fixture
async def start(tmp_path):
    processes = []
    async with SimulatedProvider() as provider:

        async def start_run(*arguments, stdin=PIPE, wrapper=()):
            process = await asyncio.create_subprocess_exec(
                *(*wrapper, *CACHEWATCH, "run", "--data-dir", tmp_path, *arguments),
                env=os.environ | {"ANTHROPIC_BASE_URL": provider.url},
                cwd=tmp_path,
                stdin=stdin,
                stdout=PIPE,
                stderr=PIPE,
                start_new_session=True,
            )
            processes.append(process)
            return process

        yield start_run
        for process in processes:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)


async def test_it_chains_audits_sums_up_and_applies_the_gate(start, tmp_path):
    bodies = [prompt("review", f"Now: 2026-03-01T10:00:0{number}Z\n{RULES}", number) for number in range(1, 6)]
    process = await start("--app", "a/b c", "--fail-on", "timestamp", "--", sys.executable, "-c", SENDS_ITS_INPUT)
    output, errors = await soon(process.communicate(b"\n".join(bodies)))
    assert (process.returncode, output) == (1, b"200\n" * 5)
    assert "gate failed: system_changed (timestamp) in 4 requests" in errors.decode()
    assert "line 1" in errors.decode()
    assert "cache_read_zero" not in errors.decode()
    [log] = (tmp_path / "logs").iterdir()
    assert "cache_read_zero  a/b c " in log.read_text()


async def test_the_next_run_carries_on_the_conversation(start):
    for number, status in ((1, 0), (2, 1)):
        process = await start("--fail-on", "any", "--", sys.executable, "-c", SENDS_ITS_INPUT)
        body = prompt("review", f"Now: 2026-03-01T10:00:0{number}Z\n{RULES}", number)
        _, errors = await soon(process.communicate(body))
        assert process.returncode == status
    assert "system_changed (timestamp) in 1 request" in errors.decode()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["true"], 0, "no request reached"),
        (["--max-lost-usd", "1", "--", "sh", "-c", "exit 7"], 7, "gate failed"),
        (["sh", "-c", "kill -KILL $$"], 137, "no request reached"),
        (["--", "no-such-\x1b-command"], 127, "cannot run no-such-\\x1b-command: command not found"),
    ],
)
async def test_exit_status(start, arguments, status, words):
    process = await start(*arguments)
    _, errors = await soon(process.communicate())
    assert (process.returncode, words in errors.decode(), b"Traceback" in errors) == (status, True, False)


@pytest.mark.parametrize("from_keyboard", [False, True])
async def test_each_signal_reaches_the_command_once(start, from_keyboard):
    keyboard, terminal = pty.openpty()
    wrapper = (sys.executable, "-c", ON_ITS_TERMINAL) if from_keyboard else ()
    process = await start(sys.executable, "-c", COUNTS_SIGNALS, stdin=terminal, wrapper=wrapper)
    assert await soon(process.stdout.readline()) == b"ready True\n"
    # Held back until the command has taken the terminal's signal, so that a second one could not merge with it.
    if from_keyboard:
        process.send_signal(signal.SIGSTOP)
        os.write(keyboard, b"\x03")
    else:
        process.send_signal(signal.SIGINT)
    assert await soon(process.stdout.readline()) == b"interrupted\n"
    process.send_signal(signal.SIGCONT)
    await asyncio.sleep(0.1)
    process.send_signal(signal.SIGTERM)
    await soon(process.communicate())
    os.close(keyboard)
    os.close(terminal)
    assert process.returncode == 41


def test_only_the_newest_logs_are_kept(tmp_path):
    (tmp_path / "logs").mkdir()
    old = [tmp_path / "logs" / f"run-20200101T0000{second:02}Z-1.log" for second in range(KEPT_LOGS + 5)]
    for path in (*old, tmp_path / "logs" / "run-mine.log"):
        path.touch()
    new = new_log_file(Config(data_dir=tmp_path), pytest.fail)
    assert set(new.parent.iterdir()) == {*old[1 - KEPT_LOGS :], new.parent / "run-mine.log", new}


def test_with_no_history_no_log_is_kept(tmp_path):
    new_log_file(Config(data_dir=tmp_path, history={"enabled": False}), pytest.fail)
    assert list(tmp_path.iterdir()) == []


async def test_a_data_folder_that_cannot_be_used_is_mentioned_and_stops_nothing(start, tmp_path):
    (tmp_path / "logs").touch()
    (tmp_path / "history.sqlite3").write_text("not a database" * 100)
    process = await start(sys.executable, "-c", SENDS_ITS_INPUT)
    output, errors = await soon(process.communicate(prompt()))
    assert (process.returncode, output) == (0, b"200\n")
    assert "cannot write a log" in errors.decode()
    assert "is damaged" in errors.decode()
