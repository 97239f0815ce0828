"""The installed plugin, in a suite of a user's."""

import re
import subprocess
import sys

from tests.support.requirements import CHECKOUT

AGENT = """
import itertools, httpx2
TICKS = itertools.count(10)
RULES = " ".join(f"Rule {n} is to answer briefly." for n in range(400))

def run_agent(task, clock=True):
    client = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json={})))
    turns = [{"role": "user", "content": task}]
    for _ in range(2):
        now = f"2020-01-01 10:{next(TICKS) if clock else 0:02}:00"
        system = f"You keep the books of a small bakery.\\nTime: {now}\\n{RULES}"
        body = {"model": "claude-sonnet-4-5", "system": system, "messages": turns}
        client.post("http://127.0.0.1:9/v1/messages", json=body | {"cache_control": {"type": "ephemeral"}})
        turns += [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Go on."}]
"""
TESTS = """
import asyncio, pytest
from agent import run_agent

def test_healthy(prompt_cache):
    run_agent("Add it up.", clock=False)

@pytest.mark.asyncio
async def test_async(prompt_cache):
    await asyncio.to_thread(run_agent, "Add it up.")

def test_own_failure(prompt_cache):
    assert "own" == "failure"
"""


def run_pytest(folder, files, *options):
    for name, text in ({"pytest.ini": "[pytest]\n"} | files).items():
        (folder / name).write_text(text)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120).stdout


def test_the_examples_of_the_manual_fail_at_the_line_and_pass_once_the_finding_is_accepted(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/testing.md").read_text(), re.DOTALL)
    files = {"agent.py": AGENT, "test_agent.py": "\n".join([TESTS, *examples])}
    output = run_pytest(tmp_path, files)
    assert "5 failed, 1 passed in" in output
    assert "agent.py:11: A timestamp changes in the system prompt" in output
    assert "no call to a model" not in output

    entry = re.search(r"- \{finding: .*", output)[0]
    files |= {"pytest.ini": "[pytest]\ncachewatch_config = c.yaml", "c.yaml": f"accepted:\n{entry}"}
    assert "2 passed" in run_pytest(tmp_path, files, "-k", "test_async or test_the_agent_keeps_its_cache")


def test_a_bad_configuration_is_one_plain_error(tmp_path):
    files = {"agent.py": AGENT, "test_agent.py": TESTS, "pytest.ini": "[pytest]\ncachewatch_config = absent.yaml"}
    output = run_pytest(tmp_path, files, "-k", "test_healthy")
    assert re.search(r"cachewatch: .*absent.yaml", output)
    assert "config.py" not in output


def test_a_suite_that_does_not_use_it_loads_only_the_plugin(tmp_path):
    listing = "import sys\ndef test_modules():\n    open('modules', 'w').write(' '.join(sys.modules))"

    def modules(*options):
        assert "1 passed" in run_pytest(tmp_path, {"test_other.py": listing}, *options)
        return set((tmp_path / "modules").read_text().split())

    assert modules() - modules("-p", "no:cachewatch") == {
        "cachewatch",
        "cachewatch.testing",
        "cachewatch.testing.plugin",
    }
