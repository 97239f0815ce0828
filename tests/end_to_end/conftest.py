import json

import pytest

from cachewatch.demo.provider import SimulatedProvider
from tests.support.served import ANTHROPIC_ANSWER
from tests.support.sockets import Upstream, reply


@pytest.fixture
async def provider():
    async with SimulatedProvider() as simulated:
        yield simulated


@pytest.fixture
async def upstream():
    async with Upstream(reply(json.dumps(ANTHROPIC_ANSWER).encode())) as server:
        yield server
