"""Whatever is remembered of earlier bodies, a request reads as it would to a reader with no memory."""

import json
import random

import pytest

from cachewatch.apis import request as request_module
from cachewatch.apis.registry import find_api
from cachewatch.apis.request import ParseMemory, RequestBody
from tests.support.agents import APIS, Agent, Item, prose


def slots(exchange, body, memory):
    prompt = find_api(exchange.url).read_prompt(RequestBody(body, {}, "", memory))
    return [(slot.block.digest, slot.path, slot.breakpoint_s) for slot in prompt.slots]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("indent", [None, 1])
def test_memory_never_changes_the_reading(api, indent):
    rng, agent, memory = random.Random(2), Agent(api), ParseMemory(10**8)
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
        assert slots(exchange, body, memory) == slots(exchange, body, ParseMemory())


def test_a_resent_history_is_not_scanned_again(monkeypatch):
    scanned, split = [], request_module.split_object
    monkeypatch.setattr(request_module, "split_object", lambda body: scanned.append(len(body)) or split(body))
    agent = Agent(tools=[], system=[]).warmed(30)
    assert scanned[-1] < len(agent.exchange().request_body) / 5


def test_a_history_that_a_later_member_overrides_is_not_taken_from_memory():
    agent, memory = Agent().warmed(8), ParseMemory(10**8)
    exchange = agent.exchange()
    slots(exchange, exchange.request_body, memory)
    body = exchange.request_body[:-1] + b', "messages": [{"role": "user", "content": "Only this."}]}'
    assert slots(exchange, body, memory) == slots(exchange, body, ParseMemory())
