import json

from tests.support.telemetry import (
    SCHEMA,
    TASK,
    audits_in,
    calls_in,
    counts_of,
    culprits_of,
    result_text,
    span,
    system_text,
    tokens,
)

ASKED = {"role": "model", "content": [{"toolRequest": {"name": "locate", "input": {"city": "Oslo"}}}]}


def request_of(number):
    messages = [
        {"role": "system", "content": [{"text": system_text(number)}]},
        {"role": "user", "content": [{"text": TASK}]},
    ]
    for turn in range(number):
        answered = {"toolResponse": {"name": "locate", "output": result_text(turn)}}
        messages += [ASKED, {"role": "tool", "content": [answered]}]
    return {"messages": messages, "tools": [{"name": "locate", "inputSchema": SCHEMA}]}


def model_span(number, response, name="googleai/gemini-2.5-flash", subtype="model"):
    attributes = {"genkit:input": json.dumps(request_of(number)), "genkit:output": json.dumps(response)}
    return span(number, attributes | {"genkit:metadata:subtype": subtype, "genkit:name": name}, scope="genkit-tracer")


def of_gemini(number):
    usage = {"promptTokenCount": tokens(number), "candidatesTokenCount": 20, "thoughtsTokenCount": 5}
    return {"candidates": [{"message": ASKED}], "custom": {"responseId": f"r{number}", "usageMetadata": usage}}


def test_a_clock_is_placed_and_tools_are_counted_once():
    around = model_span(3, of_gemini(2), "generate", subtype="flow")
    audits = audits_in(*(model_span(number, of_gemini(number)) for number in range(3)), around)
    assert [audit.cache.verdict for audit in audits] == ["cold", "miss", "miss"]
    assert culprits_of(audits) == {("timestamp", "messages[0].content[0].text", 2)}
    assert sum(tool.new_calls for audit in audits for tool in audit.tools if tool.name == "locate") == 3


def test_the_raw_reply_has_the_counts_that_genkits_own_lack():
    usage = {"prompt_tokens": 3000, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 2048}}
    response = {"message": ASKED, "usage": {"inputTokens": 3000}, "raw": {"id": "chatcmpl-abcd", "usage": usage}}
    [call] = calls_in(model_span(0, response, "openai/gpt-4.1"))
    assert (call.host, call.reply.id, counts_of(call)) == ("api.openai.com", "chatcmpl-abcd", (3000, 2048, 0, 20))


def test_without_a_raw_reply_genkits_own_counts_serve():
    usage = {"inputTokens": 3000, "outputTokens": 20, "thoughtsTokens": 5, "cachedContentTokens": 2048}
    [call] = calls_in(model_span(0, {"message": ASKED, "usage": usage}))
    assert (counts_of(call), call.reply.called) == ((3000, 2048, 0, 25), ("locate",))
