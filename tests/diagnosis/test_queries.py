import random

import pytest

from cachewatch.diagnosis import queries, verdict
from tests.support.agents import APIS, Agent, prose, tool

CHANGES = (
    lambda agent, seed: None,
    lambda agent, seed: agent.system.append(prose(seed, 3)),
    lambda agent, seed: agent.tools.append(tool(f"tool_{seed}")),
    lambda agent, seed: setattr(agent.history[-1], "text", prose(seed, 50)),
    lambda agent, seed: agent.fields.update(tool_choice={"type": "tool", "name": f"tool_{seed}"}),
    lambda agent, seed: agent.fields.update(prompt_cache_key=str(seed)),
    lambda agent, seed: setattr(agent, "host", f"host-{seed}.example"),
)


@pytest.mark.parametrize("api", APIS)
def test_keys_that_are_taken_from_the_round_before_equal_those_worked_out_afresh(api, monkeypatch):
    taken = []

    def compared(new, salts, earlier_keys):
        keys = queries.keys_of(new, salts, earlier_keys)
        taken.append((len(earlier_keys) > new.head_end + 2, keys == queries.keys_of(new, salts, [])))
        return keys

    monkeypatch.setattr(verdict, "keys_of", compared)
    agent, rng = Agent(api).warmed(), random.Random(0)
    for seed in range(30):
        rng.choice(CHANGES)(agent, seed)
        agent.work().send()
    assert sum(was_offered for was_offered, _ in taken) > 10
    assert all(are_equal for _, are_equal in taken)
