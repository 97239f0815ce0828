"""Ids derive from content."""

import json
import os
import subprocess
import sys

import pytest

from cachewatch.audit.auditor import Auditor
from tests.support.agents import Agent, diagnosis, prose, with_line

POLICY, STYLE = prose("policy", 250), prose("style", 100)


def ticking(agent, system_at, rounds=3):
    for minute in range(rounds):
        agent.system = system_at(f"Current time: 2020-01-01 10:{minute:02}:00")
        yield agent.work().exchange(read=0)


def finding_of(system_at, **fields):
    agent = Agent(**fields)
    *_, last = map(agent.auditor.audit, ticking(agent, system_at))
    assert diagnosis(last) == [("system_changed", "timestamp")]
    return last.cache.causes[0].finding


def test_another_process_gives_the_same_ids_for_a_file_under_another_name(tmp_path):
    rows = [
        {"url": it.url, "time": it.time, "request_body": it.request_body.decode()}
        | {"response_body": it.response_body.decode()}
        for it in ticking(Agent(), lambda clock: [f"{clock}\n{POLICY}"])
    ]

    def ids(name, hash_seed):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        command = [sys.executable, "-m", "cachewatch", "audit", tmp_path / name, "--format", "jsonl"]
        done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONHASHSEED": hash_seed}, check=True)
        audits = map(json.loads, done.stdout.splitlines())
        return [(it["id"], it["conversation"], *(c["finding"] for c in it["cache"]["causes"])) for it in audits]

    first = ids("monday.jsonl", "1")
    assert first == ids("copy.jsonl", "2")
    assert [len(set(column)) for column in zip(*first[1:], strict=True)] == [2, 1, 1]


def test_exact_copies_of_an_exchange_have_ids_of_their_own():
    exchange = Agent().exchange(read=0)
    first, second = ([auditor.audit(exchange).id for _ in range(3)] for auditor in (Auditor(), Auditor()))
    assert (first, len(set(first))) == (second, 3)


@pytest.mark.parametrize(
    "moved",
    [
        lambda clock: [with_line(POLICY, 40, clock), STYLE],
        lambda clock: [POLICY, with_line(STYLE, 9, clock)],
        lambda clock: [clock, POLICY, STYLE],
    ],
    ids=["another line", "another block", "a block of its own"],
)
def test_a_clock_keeps_its_finding_when_its_line_moves(moved):
    assert finding_of(moved) == finding_of(lambda clock: [with_line(POLICY, 3, clock), STYLE])


def test_another_clock_is_another_finding():
    current = finding_of(lambda clock: [with_line(POLICY, 3, clock)])
    assert current != finding_of(lambda clock: [with_line(POLICY, 3, clock.replace("Current time", "Last login"))])
