"""What replies teach about a server that no rule describes."""

import json

import pytest
from msgspec.structs import replace

from cachewatch.apis.reply import Usage
from cachewatch.cache.servers import Server
from tests.support.agents import Agent, Item, diagnosis, prose


def local(**fields):
    return Agent("openai-chat", "homemade", host="llm.test", **fields)


def verdicts(audits):
    return [audit.cache.verdict for audit in audits]


def in_blocks(agent, block_tokens, rounds):
    """A healthy server that reads only whole blocks."""
    return [agent.work().send(read=agent.sent // block_tokens * block_tokens) for _ in range(rounds)]


def learnt_from(*reads):
    server = Server()
    for expected, billed in reads:
        server.observe_read(expected, billed, listed_min_tokens=1024)
    return dict(server.learnt())


@pytest.mark.parametrize("block_tokens", [1024, 1600, 2048, 4096])
def test_large_blocks_are_learnt_and_a_real_miss_still_shows(block_tokens):
    agent = local(system=[prose("system", 500)])
    audits = in_blocks(agent, block_tokens, 20)
    assert verdicts(audits[8:]) == ["hit"] * 12
    assert diagnosis(agent.work().send(read=block_tokens)) == [("unexplained", None)]


def test_a_read_that_is_stuck_is_no_block_size():
    agent = local().warmed(0)
    audits = [agent.work().send(read=3072) for _ in range(12)]
    # At first it cannot be told from a server whose blocks are that large.
    assert verdicts(audits[4:]) == ["miss"] * 8


@pytest.mark.parametrize("read", [(5000, 4096), (600, 512), (3000, 0)])
def test_one_reply_teaches_nothing(read):
    assert learnt_from(read) == {}


def test_a_block_size_is_given_up_when_reads_leave_its_grid():
    on_the_grid = [(3000, 2048), (5500, 4096), (7900, 6144)]
    assert learnt_from(*on_the_grid) == {"block_tokens": 2048}
    assert learnt_from(*on_the_grid, (8500, 8500), (8800, 8800), (9300, 9300)) == {}


def test_several_short_reads_lower_the_minimum():
    assert learnt_from((0, 256), (0, 256)) == {}
    assert learnt_from((0, 256), (0, 256), (0, 256)) == {"min_tokens": 256}


def test_short_prefixes_that_are_never_read_raise_the_minimum_until_one_is():
    reads = [(1500, 0), (2200, 0), (3000, 0), (4500, 4500), (4700, 4700), (5000, 5000)]
    assert learnt_from(*reads)["min_tokens"] == 3001
    assert "min_tokens" not in learnt_from(*reads, (1400, 1400))


def test_a_server_that_caches_by_itself_is_learnt_and_unlearnt():
    server, schemes = Server(), []
    for usage, marked_tokens in [(Usage(5000, 4000), 0)] * 3 + [(Usage(5000, 0, 5000), 5000)]:
        server.observe_markers(usage, marked_tokens)
        schemes.append(dict(server.learnt()).get("caching"))
    assert schemes == [None, None, "implicit", None]


@pytest.mark.parametrize(("reads", "cause"), [(0, "no_breakpoint"), (1, "no_breakpoint"), (4, "unexplained")])
def test_markers_are_asked_for_until_several_replies_have_read_without_them(reads, cause):
    agent = Agent(host="gateway.test", marks=()).warmed(reads)
    assert diagnosis(agent.work().send(read=0)) == [(cause, None)]


@pytest.mark.parametrize(("first_host", "second_host"), [("one.test", "two.test"), ("api.anthropic.com",) * 2])
def test_nothing_is_learnt_for_another_host_or_about_a_documented_one(first_host, second_host):
    first = Agent(host=first_host, marks=()).warmed(5)
    second = Agent(auditor=first.auditor, host=second_host, marks=(), system=[prose("other", 250)], tools=[])
    second.history = [Item("user", "Another task.")]
    assert diagnosis(second.warmed(0).work().send(read=0)) == [("no_breakpoint", None)]


@pytest.mark.parametrize("counts_twice", [True, False])
def test_cached_tokens_are_counted_once_however_a_gateway_reports_them(counts_twice):
    agent, sizes = Agent(host="gateway.test"), []
    for _ in range(6):
        plain = json.loads(agent.work().fork().exchange().response_body)["usage"]
        sizes.append(plain["cache_read_input_tokens"] + plain["cache_creation_input_tokens"])
        agent.send(usage={"input_tokens": sizes[-1]} if counts_twice else {})
    assert [audit.usage.input_total for audit in agent.audits[1:]] == sizes[1:]
    assert verdicts(agent.audits[1:]) == ["hit"] * 5


def test_a_prompt_that_shrinks_while_the_request_grows_was_cut_by_the_server():
    agent = local().warmed(6)
    audit = agent.work().send(read="head", usage={"prompt_tokens": agent.sent - 2000})
    assert diagnosis(audit) == [("history_changed", "truncated")]
    assert "larger context" in audit.cache.causes[0].fix


def test_the_same_read_of_a_prompt_that_grew_is_unexplained():
    assert diagnosis(local().warmed(6).work().send(read="head")) == [("unexplained", None)]


@pytest.mark.parametrize("reasoning_tokens", [300, 6000])
def test_encrypted_reasoning_is_as_large_as_its_reply_reported(reasoning_tokens):
    agent = Agent("openai-responses")
    output = {"output_tokens": reasoning_tokens + 40, "output_tokens_details": {"reasoning_tokens": reasoning_tokens}}
    agent.send(read=0, usage=output)
    exchange = agent.work().exchange()
    body, reply = json.loads(exchange.request_body), json.loads(exchange.response_body)
    body["input"].insert(1, {"type": "reasoning", "summary": [], "encrypted_content": "A" * 4000})
    reply["usage"]["input_tokens"] += reasoning_tokens
    audit = agent.auditor.audit(
        replace(exchange, request_body=json.dumps(body).encode(), response_body=json.dumps(reply).encode())
    )
    assert (diagnosis(audit), audit.sections["thinking"].total) == ("hit", pytest.approx(reasoning_tokens, rel=0.02))
