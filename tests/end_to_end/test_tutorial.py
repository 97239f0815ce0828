"""The whole loop on a small real agent: docs/tutorial.md, done as it is written."""

import asyncio
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.requirements import CHECKOUT

BLOCK = re.compile(r"```(\w+) ?(\S*)\n(.*?)```", re.DOTALL)
FIGURE = re.compile(r"\$[\d.]+|\d+%|\d{4}-\d\d-\d\d [\d:.]+")
"""Dollars, shares and times differ from one provider and day to the next."""


def apply_diff(path, diff):
    lines = diff.splitlines(keepends=True)
    old, new = ("".join(line[1:] for line in lines if line[0] in f" {sign}") for sign in "-+")
    text = path.read_text()
    assert text.count(old) == 1
    path.write_text(text.replace(old, new))


def normal(text):
    return FIGURE.sub("#", " ".join(text.split()))


def run_session(session, folder, environ):
    for step in re.split(r"(?m)^\$ ", session)[1:]:
        command, *expected = step.splitlines()
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        output = subprocess.run(command, shell=True, cwd=folder, env=environ, check=True, **options).stdout
        rest = normal(output)
        for line in expected:
            assert normal(line) in rest, f"{command}\n{output}"
            rest = rest.partition(normal(line))[2]


async def test_the_tutorial_goes_from_broken_to_fixed_to_regressed_to_accepted(provider, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    environ = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "ANTHROPIC_API_KEY": "not-a-key",
        "ANTHROPIC_BASE_URL": provider.url,
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    blocks = BLOCK.findall((CHECKOUT / "docs/tutorial.md").read_text())
    assert [language for language, _, _ in blocks].count("console") == 5
    for language, name, content in blocks:
        if language == "console":
            await asyncio.to_thread(run_session, content, folder, environ)
        elif language == "diff":
            apply_diff(folder / name, content)
        else:
            (folder / name).write_text(content)
