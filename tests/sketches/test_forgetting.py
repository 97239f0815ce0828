"""A conversation whose sketch is gone or behind is still known, and none of its tool calls counts twice."""

import json

import pytest

from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.exchange import Exchange
from cachewatch.sketches.database import FILE_NAME
from tests.support.agents import CALLING, Agent, Item, calls, crowd_out, prose
from tests.support.restarts import Restarts


def cramped():
    return Auditor(Config(limits={"memory_bytes": 600_000}))


def calling(agent, rounds):
    """Each reply makes the call that the next request sends back."""
    for _ in range(rounds):
        agent.send(reply=CALLING)
        agent.work()
        agent.history.insert(-3, Item("thinking", prose(agent.time, 3)))
    return agent


def retry(agent):
    del agent.history[-4:]


def clear_an_old_result(agent):
    agent.history[4].text = "[cleared]"


def drop_the_oldest_turn(agent):
    del agent.history[1:5]


def speak_so_that_thinking_is_dropped(agent):
    agent.history += [Item("assistant", "Done."), Item("user", "Now the next thing.")]


@pytest.mark.parametrize(
    "change", [lambda _: None, retry, clear_an_old_result, drop_the_oldest_turn, speak_so_that_thinking_is_dropped]
)
def test_a_forgotten_conversation_is_known_however_it_returns(change):
    agent = calling(Agent(auditor=cramped()), 4)
    crowd_out(Agent(auditor=agent.auditor), 100)
    change(agent)
    returned = agent.send(read=0)
    assert (returned.conversation, returned.round, returned.forgotten) == (agent.audits[0].conversation, 5, True)
    assert calls(agent) == 4


@pytest.mark.parametrize("header", ["session-id", "thread-id"])
def test_a_forgotten_conversation_is_known_by_its_name_after_a_compaction(header):
    agent = calling(Agent(auditor=cramped(), headers={header: "walk"}), 4)
    crowd_out(Agent(auditor=agent.auditor), 100)
    title = agent.fork(tools=[], system=["Name it."], history=[Item("user", "Summary of the conversation: a walk.")])
    if header == "session-id":
        assert not title.send(read=0).forgotten
    agent.history[:-4] = [Item("user", "Summary of the conversation: we have read four files.")]
    returned = agent.send(read=0)
    assert (returned.conversation, returned.round, returned.forgotten) == (agent.audits[0].conversation, 5, True)
    assert calls(agent) == 4


def test_a_forgotten_chain_is_known_by_the_id_of_its_reply():
    def send(number, **continued):
        request = {"model": "gpt-4.1", "input": prose(number, 200), **continued}
        reply = {"id": f"resp_{number}", "output": [], "usage": {"input_tokens": 2400 * number, "output_tokens": 5}}
        return auditor.audit(
            Exchange(url=url, request_body=json.dumps(request).encode(), response_body=json.dumps(reply).encode())
        )

    auditor, url = cramped(), "https://api.openai.com/v1/responses"
    first = send(1)
    crowd_out(Agent(auditor=auditor), 100)
    second = send(2, previous_response_id="resp_1")
    assert (second.conversation, second.round, second.forgotten) == (first.conversation, 2, True)


def test_another_run_of_a_forgotten_task_is_a_new_conversation():
    auditor = cramped()
    one_shot, loop = Agent(auditor=auditor).work(), Agent(auditor=auditor, history=[Item("user", "Tidy up.")])
    again = [one_shot.fork(), loop.fork()]
    one_shot.send(read=0)
    calling(loop, 3)
    crowd_out(Agent(auditor=auditor), 100)
    audits = [agent.send(read=0, after_s=900) for agent in again]
    assert [(audit.round, audit.forgotten) for audit in audits] == [(1, False), (1, False)]


def test_rounds_whose_sketches_died_with_the_worker_are_not_counted_again(tmp_path):
    restarts = Restarts(tmp_path)
    agent = calling(Agent(auditor=restarts.start()), 2)
    agent.auditor.save()
    calling(agent, 3)
    agent.auditor = Restarts(tmp_path).start()
    agent.send()
    assert calls(agent) == 5
    assert sum(len(use.new_outputs) for audit in agent.audits for use in audit.tools) == 5


def test_a_made_up_turn_after_a_restart_hides_no_output(tmp_path):
    restarts = Restarts(tmp_path)
    agent = calling(Agent(auditor=restarts.start()), 2)
    agent.history += [Item("assistant", "No response requested."), Item("user", "Go on.")]
    agent.auditor = restarts.start()
    assert [len(use.new_outputs) for use in agent.send().tools if use.name == "read"] == [1]


def test_with_a_damaged_file_a_conversation_that_is_met_midway_counts_as_forgotten(tmp_path):
    restarts = Restarts(tmp_path)
    agent = calling(Agent(auditor=restarts.start()), 3)
    restarts.stop()
    (tmp_path / FILE_NAME).write_bytes(b"x" * 8192)
    agent.auditor = restarts.start()
    assert agent.send(read=0).forgotten
    assert calls(agent) == 3
    assert not Agent(auditor=agent.auditor, history=[Item("user", "Another task.")]).send(read=0).forgotten
