"""Usage that a server states inside `choices`, as Moonshot does."""

import pytest

from tests.support.calls import QUESTION, audit_of, exchange, sse, tokens_of

USAGE = {"prompt_tokens": 1000, "cached_tokens": 768, "completion_tokens": 7, "total_tokens": 1007}


def last_chunk(index, **more):
    return {"choices": [{"index": index, "delta": {}, "finish_reason": "stop", "usage": USAGE}]} | more


@pytest.mark.parametrize(
    ("chunks", "output"),
    [
        ([last_chunk(0)], 7),
        ([last_chunk(0), last_chunk(0)], 7),
        ([last_chunk(0), last_chunk(1)], 14),
        ([last_chunk(0), {"choices": [], "usage": USAGE | {"completion_tokens": 9, "total_tokens": 1009}}], 9),
    ],
    ids=["one choice", "repeated", "two choices", "also at the top"],
)
def test_the_prompt_counts_once_and_each_choices_output_counts(chunks, output):
    request = {"model": "kimi-k3", "messages": QUESTION}
    audit = audit_of(exchange("https://api.moonshot.ai/v1/chat/completions", request, sse(*chunks)))
    assert tokens_of(audit) == (1000, 768, output)
