import json

import pytest

from cachewatch.config import Config
from cachewatch.launch import claude_code, codex, gemini_cli, opencode
from cachewatch.launch.clients import plan_launch


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """Plans a command in `project`, with `tmp_path` as the home folder and no real client on the path."""
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(claude_code, "MANAGED_FOLDER", tmp_path / "etc")
    monkeypatch.setattr(codex, "SYSTEM_FOLDER", tmp_path / "etc")
    monkeypatch.setattr(gemini_cli, "SYSTEM_FOLDER", tmp_path / "etc")
    monkeypatch.setattr(opencode, "MANAGED_FOLDER", tmp_path / "etc")
    plans = []

    def make(*command, config=None, **environ):
        environ = {"HOME": str(tmp_path), "PATH": str(tmp_path / "bin")} | environ
        plans.append(plan_launch(command, environ, Config(**config or {})))
        return plans[-1]

    yield make
    for each in plans:
        each.close()


@pytest.fixture
def write(tmp_path):
    def write_file(name, content, mode=0o600):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        path.chmod(mode)
        return path

    return write_file
