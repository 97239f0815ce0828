"""Whatever is remembered of earlier bodies, a request reads as it would to a reader with no memory."""

import json
import random

import pytest

from cachewatch.apis import request as request_module
from cachewatch.apis.registry import find_api
from cachewatch.apis.request import ParseMemory, RequestBody
from tests.support.agents import APIS, Agent, Item, prose


class Reader:
    """Offers each body the bookmarks of all earlier ones, so that the digests alone must choose."""

    def __init__(self):
        self.memory, self.bookmarks = ParseMemory(10**8), []

    def slots(self, exchange, body):
        api = find_api(exchange.url)
        request = RequestBody(body, {}, "", self.memory, api.history_member, lambda _: reversed(self.bookmarks))
        prompt = api.read_prompt(request)
        self.bookmarks += filter(None, [request.bookmark])
        return [(slot.block.digest, slot.path, slot.breakpoint_s) for slot in prompt.slots]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("indent", [None, 1])
def test_memory_never_changes_the_reading(api, indent):
    rng, agent, reader = random.Random(2), Agent(api), Reader()
    changes = [
        lambda: agent.history.__delitem__(slice(1, 4)),
        lambda: agent.history.extend([Item("assistant", "ok"), Item("user", "ok")] * 3),
        lambda: agent.history.append(Item("user", "\ud800")),
        lambda: setattr(agent, "history", [item for item in agent.history if item.text != "\ud800"]),
        lambda: setattr(agent, "system", [prose(rng.random(), 5)]),
        lambda: setattr(agent, "system", [f"{rng.randrange(10)}" + agent.system[0][1:]]),
        lambda: setattr(agent.history[0], "text", f"{rng.randrange(10)}" + agent.history[0].text[1:]),
    ]
    for _ in range(60):
        if rng.random() < 0.4:
            rng.choice(changes)()
        exchange = agent.work().exchange()
        body = json.dumps(json.loads(exchange.request_body), indent=indent).encode()
        assert reader.slots(exchange, body) == Reader().slots(exchange, body)
    assert reader.bookmarks


def test_a_resent_history_is_not_scanned_again(monkeypatch):
    scanned, split = [], request_module.split_object
    monkeypatch.setattr(request_module, "split_object", lambda body: scanned.append(len(body)) or split(body))
    agent = Agent(tools=[], system=[]).warmed(30)
    assert scanned[-1] < len(agent.exchange().request_body) / 5


def test_a_history_that_a_later_member_overrides_is_not_taken_from_memory():
    agent, reader = Agent().warmed(8), Reader()
    exchange = agent.exchange()
    reader.slots(exchange, exchange.request_body)
    assert reader.bookmarks
    body = exchange.request_body[:-1] + b', "messages": [{"role": "user", "content": "Only this."}]}'
    assert reader.slots(exchange, body) == Reader().slots(exchange, body)
