import os

import pytest

from tests.support.postgres import running_server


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


@pytest.fixture(scope="session")
def postgres():
    with running_server() as server:
        yield server


@pytest.fixture
def address(postgres):
    """Of an empty database."""
    with postgres.database() as address:
        yield address


@pytest.fixture(params=["sqlite", "postgres"])
def home(request, tmp_path):
    """Runs the test twice: with a folder for its history, and with a database."""
    return tmp_path if request.param == "sqlite" else request.getfixturevalue("address")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def module_home(request, tmp_path_factory):
    """The same for a history that a module's tests only read."""
    if request.param == "sqlite":
        yield tmp_path_factory.mktemp("history")
        return
    with request.getfixturevalue("postgres").database() as address:
        yield address
