"""The pytest plugin. Every suite on the machine loads it, so the rest of cachewatch waits until a test asks for it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cachewatch.testing.watch import CacheWatch

_WATCH = pytest.StashKey["CacheWatch"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("cachewatch_config", "cachewatch's YAML configuration, relative to the root directory.")


@pytest.fixture
def prompt_cache(request: pytest.FixtureRequest) -> Iterator["CacheWatch"]:
    """Fails the test if the model calls that it makes break the prompt cache."""
    from cachewatch.errors import UserError
    from cachewatch.testing.watch import CacheWatch

    root, config_name = request.config.rootpath, request.config.getini("cachewatch_config")
    try:
        watch = CacheWatch(config=root / config_name if config_name else None, source=root)
    except UserError as error:
        raise pytest.fail.Exception(f"cachewatch: {error}", pytrace=False) from None
    request.node.stash[_WATCH] = watch
    watch.start()
    yield watch
    watch.stop()
    del request.node.stash[_WATCH]


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Runs once the test's body has passed. In the fixture's teardown, a finding would be an error and no failure."""
    watch = item.stash.get(_WATCH, None)
    if watch and (message := watch.failure()):
        pytest.fail(message, pytrace=False)
