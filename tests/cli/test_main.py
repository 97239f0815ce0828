"""What every command does with its standard streams."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from cachewatch.cli.main import main
from tests.support.served import CACHEWATCH, prompt

READERS = ["audit", "count"]


@pytest.mark.parametrize("command", READERS)
def test_any_stream_will_do_as_standard_input(command):
    result = CliRunner().invoke(main, [command, "--format", "json", "-"], input=prompt())
    assert result.exit_code == 0
    assert json.loads(result.stdout)


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [
        ("<&-", 2, "cachewatch: cannot read stdin: it is closed\n"),
        (">&-", 0, ""),
        ("| true", 0, ""),
        pytest.param(
            ">/dev/full",
            2,
            "cachewatch: cannot go on: [Errno 28] No space left on device\n",
            marks=pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full"),
        ),
    ],
)
def test_an_unusable_stream_brings_no_traceback(command, redirection, status, message):
    line = f"{shlex.join(CACHEWATCH)} {command} - {redirection}"
    result = subprocess.run(["sh", "-c", line], input=prompt(), capture_output=True)
    assert (result.returncode, result.stderr.decode()) == (status, message)


@pytest.mark.parametrize("command", READERS)
def test_piped_text_follows_columns_and_has_no_padding(command):
    lines = CliRunner().invoke(main, [command, "-"], input=prompt(), env={"COLUMNS": "80"}).stdout.splitlines()
    assert 60 < max(map(len, lines)) <= 80
    assert lines == [line.rstrip() for line in lines]


def test_the_help_cuts_no_summary_short():
    commands = CliRunner().invoke(main, ["--help"], terminal_width=78).stdout.partition("Commands:")[2]
    assert "..." not in commands
