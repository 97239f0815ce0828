import os

import pytest


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    """No test sees the developer's settings, proxies or providers, or writes to their data folder."""
    for name in list(os.environ):
        upper = name.upper()
        if upper.startswith(("CACHEWATCH_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_")) or upper.endswith("_PROXY"):
            monkeypatch.delenv(name)
    data_home = tmp_path_factory.mktemp("data-home")
    monkeypatch.setenv("XDG_DATA_HOME", str(data_home))
    monkeypatch.setenv("XDG_STATE_HOME", str(data_home))
