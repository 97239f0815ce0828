"""A real library runs through `cachewatch run`. Its user pastes the printed fix, and saves what was promised."""

import asyncio
import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from cachewatch.cli.main import main
from tests.frameworks.editing import followed
from tests.frameworks.provider import Provider
from tests.support.agents import START, prose
from tests.support.requirements import require_frameworks

PYTHON = require_frameworks()
HERE = Path(__file__).parent
LIBRARIES = ("anthropic", "openai", "langchain", "pydantic_ai", "litellm")
PATIENCE_S = 180
EVERY_SETTING = bool(os.environ.get("EVERY_SETTING"))
"""Each run imports its library anew, so the settings beyond the first take two more minutes."""
ENVIRON = {
    "ANTHROPIC_API_KEY": "not-a-key",
    "OPENAI_API_KEY": "not-a-key",
    # LiteLLM would download its price list and its list of beta headers.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}

SYSTEM_PROMPT = prose("policy", 400)
CHATS = [[prose(f"question {chat} {number}", 60) for number in range(5)] for chat in range(3)]
ONE_SHOTS = [[prose(f"question {number}", 150)] for number in range(8)]


@dataclass
class Outcome:
    input_usd: float
    """As the provider added it up."""
    report: str

    @property
    def findings(self):
        """The text of each loss, with its lines joined again."""
        section = re.search(r"(?ms)^Findings.*?\n(.*?)^\S", self.report)
        return [" ".join(card.split()) for card in re.split(r"\n\s*\n", section[1].strip())] if section else []


@pytest.fixture
def run(tmp_path_factory):
    async def run_program(source, conversations, pause_s=10):
        folder = tmp_path_factory.mktemp("user")
        (folder / "script.py").write_text(f"system_prompt = {SYSTEM_PROMPT!r}\nconversations = {conversations!r}\n")
        (folder / "program.py").write_text(source)
        recording = folder / "traffic.jsonl"
        async with Provider(pause_s) as provider:
            await _through_the_proxy(folder, provider.url, recording)
        assert len(provider.times) == sum(map(len, conversations))
        return Outcome(provider.input_usd, _report(recording, provider.times))

    return run_program


async def _through_the_proxy(folder, upstream, recording):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "cachewatch", "run", "--upstream", upstream, "--record", recording),
        *("--", PYTHON, HERE / "loopback.py", "program.py"),
        cwd=folder,
        env=ENVIRON | {"HOME": str(folder)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), PATIENCE_S)
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()
    assert process.returncode == 0, output.decode()


def _report(recording, times):
    """The rows get the provider's times, so that no test has to sit through a pause."""
    rows = [json.loads(line) for line in recording.read_text().splitlines()]
    retimed = [row | {"time": START + time} for row, time in zip(rows, times, strict=True)]
    result = CliRunner().invoke(main, ["audit", "-"], input="\n".join(map(json.dumps, retimed)))
    assert result.exit_code == 0, result.output
    return result.output


async def follow_the_advice(run, source, conversations, pause_s=10):
    """Checks the promise of the one finding, and returns the program with its fix."""
    before = await run(source, conversations, pause_s)
    assert len(before.findings) == 1, before.report
    [finding] = before.findings
    promised_usd = float(re.search(r"would save \$([\d.]+)", finding)[1])
    fixed = followed(finding.partition("Fix: ")[2], source)
    after = await run(fixed, conversations, pause_s)
    saved_usd = before.input_usd - after.input_usd
    print(f"billed ${before.input_usd:.4f}, promised ${promised_usd:.4f}, saved ${saved_usd:.4f}")
    assert saved_usd == pytest.approx(promised_usd, rel=0.1), before.report
    assert after.findings == []
    return fixed


def program(library):
    return (HERE / "programs" / f"with_{library}.py").read_text()


@pytest.mark.parametrize("library", LIBRARIES)
async def test_the_settings_for_chats_save_what_was_promised(run, library):
    marked = await follow_the_advice(run, program(library), CHATS)
    # Chat Completions has no longer lifetime.
    if library != "openai" and EVERY_SETTING:
        await follow_the_advice(run, marked, CHATS, pause_s=600)


@pytest.mark.skipif(not EVERY_SETTING, reason="set EVERY_SETTING=1 to run it")
@pytest.mark.parametrize("library", LIBRARIES)
async def test_the_setting_for_one_shot_requests_saves_what_was_promised(run, library):
    await follow_the_advice(run, program(library), ONE_SHOTS)
