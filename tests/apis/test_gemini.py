"""The Code Assist wrapper, and what Google's own tools add to the bill."""

import json

import pytest
from msgspec.structs import replace

from tests.support.agents import Agent, diagnosis, with_line
from tests.support.calls import audit_of, exchange, sse

CODE_ASSIST = "https://cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse"


class CodeAssistAgent(Agent):
    def exchange(self, *arguments, **options):
        plain = super().exchange(*arguments, **options)
        request = {"model": self.model, "project": "p", "user_prompt_id": str(self.time)}
        request["request"] = json.loads(plain.request_body)
        answer = json.loads(plain.response_body) | {"candidates": [{"finishReason": "STOP"}]}
        bodies = {"request_body": json.dumps(request).encode(), "response_body": sse({"response": answer})}
        return replace(plain, url=CODE_ASSIST, **bodies)


def test_a_wrapped_run_is_audited_like_the_plain_one():
    """The run is long enough for later rounds to resume from a bookmark inside the wrapper."""
    plain, wrapped = (kind("gemini", "gemini-3.5-flash").warmed(30) for kind in (Agent, CodeAssistAgent))
    for agent in (plain, wrapped):
        agent.system[0] = with_line(agent.system[0], 1, "Answer in French.")
        agent.work().send(read=0)

    def facts(agent):
        return [(it.model, it.round, it.usage, it.sections, it.error, diagnosis(it)) for it in agent.audits]

    assert facts(wrapped) == facts(plain)
    assert [diagnosis(audit) for audit in wrapped.audits[-2:]] == ["hit", [("system_changed", "edited")]]


@pytest.mark.parametrize(
    ("metadata", "billed_tokens"),
    [({}, 6000), ({"groundingChunks": [{"web": {}}]}, 6000), ({"webSearchQueries": ["weather"]}, 1000)],
    ids=["code", "linked page", "search"],
)
def test_what_a_built_in_tool_feeds_back_is_billed_as_input_unless_it_is_a_search(metadata, billed_tokens):
    url = "https://aiplatform.googleapis.com/v1/publishers/google/models/gemini-2.5-pro:generateContent"
    usage = {"promptTokenCount": 1000, "toolUsePromptTokenCount": 5000}
    answer = {"candidates": [{"groundingMetadata": metadata}], "usageMetadata": usage}
    audit = audit_of(exchange(url, {"contents": "hi"}, answer))
    assert (audit.usage.input_total, audit.cost_usd) == (1000, pytest.approx(billed_tokens * 1.25 / 1e6))
