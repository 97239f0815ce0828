import json
from itertools import permutations

from tests.support.telemetry import MODEL, TASK, calls_in, chat, content, counts_of, span

SYSTEM = [{"type": "text", "text": "It's a guide.", "cache_control": {"type": "ephemeral"}}]
REQUEST = {
    "llm.request.type": "acompletion",
    "gen_ai.system": "anthropic",
    "gen_ai.response.model": "alias",
    "gen_ai.response.id": "chatcmpl-of-the-gateway",
    "litellm.provider.model": f"anthropic/{MODEL}",
    "metadata.usage_object": repr(
        {"prompt_tokens": 900, "completion_tokens": 9, "cache_read_input_tokens": 600, "speed": None}
    ),
    "metadata.requester_metadata": repr({"session_id": "walk", "headers": {"x-litellm-tags": "team:maps,other:x"}}),
} | content(0)
RAW = {
    "llm.anthropic.system": repr(SYSTEM),
    "llm.anthropic.messages": repr([{"role": "user", "content": TASK}]),
    "llm.anthropic.id": "msg_7",
    "llm.anthropic.usage": repr({"input_tokens": 300, "cache_read_input_tokens": 600, "output_tokens": 9}),
}


def parent():
    return span(0, REQUEST, scope="litellm")


def child(attributes):
    return span(0, attributes, scope="litellm", span_id="c1", parent_id=parent().span_id)


def test_the_parent_alone_gives_the_real_model_the_cache_counts_and_the_labels():
    [call] = calls_in(parent())
    assert (call.reply.model, counts_of(call), call.reply.id) == (MODEL, (900, 600, 0, 9), "chatcmpl-of-the-gateway")
    assert (call.identity.session, call.tags) == ("walk", {"team": "maps"})


def test_the_child_adds_the_exact_request_and_the_providers_id():
    [call] = calls_in(child(RAW), parent())
    assert (json.loads(call.request)["system"], call.unrecorded) == (SYSTEM, frozenset())
    assert (call.reply.id, counts_of(call), call.identity.session) == ("msg_7", (900, 600, 0, 9), "walk")


def test_a_child_that_was_cut_leaves_the_parents_prompt():
    [call] = calls_in(child(RAW | {"llm.anthropic.system": repr(SYSTEM)[:20]}), parent())
    assert call.request == calls_in(parent())[0].request


def test_the_gateways_client_tells_of_the_same_call():
    as_seen = chat(0, provider="openai", model="alias") | {"gen_ai.response.id": "chatcmpl-of-the-gateway"}
    for order in permutations([span(0, as_seen, trace_id="another"), child(RAW), parent()]):
        assert [(call.reply.id, call.model) for call in calls_in(*order)] == [("msg_7", MODEL)]


def test_a_repr_is_never_run(tmp_path):
    code = f"[{{'text': open({str(tmp_path / 'made')!r}, 'w')}}]"
    [call] = calls_in(child(RAW | {"llm.anthropic.messages": code}))
    assert (call.request, list(tmp_path.iterdir())) == (b"", [])
