import pytest

from cachewatch.config import WhatIf
from cachewatch.whatif.remedies import compare
from tests.support.agents import Agent, Item, prose

LARGE = prose("output", 400)
ACTION = "I will look.\n```bash\ncat notes.txt\n```"


def talk(said, answer):
    agent = Agent("openai-chat", tools=[]).warmed(0)
    agent.history += [Item("assistant", said), Item("user", answer)]
    agent.send()
    for n in range(10):
        agent.history += [Item("assistant", prose(f"say {n}", 2)), Item("user", prose(f"ask {n}", 2))]
        agent.send()
    return agent.audits


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        (ACTION, f"<returncode>0</returncode>\n<output>\n{LARGE}</output>"),
        (ACTION, LARGE),
        ("Action: search\nAction Input: rivers", LARGE),
        ("Let me search.", f"Observation: {LARGE}"),
        ("Let me read it.", f"[read_file for 'a.txt'] Result:\n{LARGE}"),
        ("Let me read it.", f"<tool_response>{LARGE}</tool_response>"),
    ],
)
def test_output_in_a_user_message_is_a_result_and_goes_stale(said, answer):
    audits = talk(said, answer)
    stale = audits[-1].ballast["stale_results"].tokens
    assert stale == audits[-1].sections["tool_results"].total > 4000
    [capped] = (remedy for remedy in compare(audits, WhatIf()).remedies if remedy.name == "cap_outputs")
    assert capped.saved_usd > 0


@pytest.mark.parametrize(("said", "answer"), [("What does it say?", LARGE), (ACTION, "Thanks, that works.")])
def test_what_a_person_writes_is_no_result(said, answer):
    last = talk(said, answer)[-1]
    assert (last.ballast, "tool_results" in last.sections) == ({}, False)


def test_an_output_that_mentions_a_summary_still_counts_its_call():
    audits = talk(ACTION, "<output>\n== short test summary info ==\n1 failed</output>")
    assert sum(tool.new_calls for audit in audits for tool in audit.tools) == 1
