"""Usage from each API's replies, streamed and not."""

import base64
import json
import struct
import zlib

import pytest

from cachewatch.apis.registry import find_api, model_in
from cachewatch.apis.reply import Events


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events).encode()


def frame(kind, payload, message_type="event"):
    pairs = ((b":event-type", kind.encode()), (b":message-type", message_type.encode()))
    headers = b"".join(
        bytes([len(key)]) + key + b"\x07" + struct.pack(">H", len(value)) + value for key, value in pairs
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def chunk(event):
    return frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


START = {
    "type": "message_start",
    "message": {"usage": {"input_tokens": 5, "cache_read_input_tokens": 90, "output_tokens": 1}},
}
DELTA = {"type": "message_delta", "usage": {"input_tokens": None, "cache_creation_input_tokens": 5, "output_tokens": 7}}
GEMINI = {
    "usageMetadata": {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 90,
        "candidatesTokenCount": 3,
        "thoughtsTokenCount": 4,
    }
}
CONVERSE = {"usage": {"inputTokens": 5, "cacheReadInputTokens": 90, "cacheWriteInputTokens": 5, "outputTokens": 7}}
RESPONSE = {
    "usage": {
        "input_tokens": 100,
        "input_tokens_details": {"cached_tokens": 90, "cache_write_tokens": 5},
        "output_tokens": 7,
    }
}


def chat(**usage):
    return sse({"choices": [], "usage": None}, {"usage": {"completion_tokens": 7} | usage}) + b"data: [DONE]\n\n"


@pytest.mark.parametrize(
    ("path", "body", "write"),
    [
        ("/v1/messages", sse(START, {"type": "ping"}, DELTA), 5),
        ("/v1/messages", sse(START, DELTA) + b'data: {"usage": {"output_t', 5),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict", sse(START, DELTA), 5),
        ("/model/m/invoke-with-response-stream", chunk(START) + chunk(DELTA), 5),
        ("/model/m/converse", json.dumps(CONVERSE).encode(), 5),
        ("/model/m/converse-stream", frame("messageStart", {}) + frame("metadata", CONVERSE), 5),
        ("/v1/responses", sse({"response": {"usage": None}}, {"type": "response.completed", "response": RESPONSE}), 5),
        ("/v1beta/models/m:streamGenerateContent", sse({"usageMetadata": {"promptTokenCount": 1}}, GEMINI), 0),
        ("/v1beta/models/m:streamGenerateContent", json.dumps([{}, GEMINI], indent=1).encode(), 0),
        ("/chat/completions", chat(prompt_tokens=100, prompt_cache_hit_tokens=90), 0),
        ("/chat/completions", chat(prompt_tokens=10, prompt_tokens_details={"cached_tokens": 90}), 0),
        ("/chat/completions", chat(prompt_tokens=100, cached_tokens=90, completion_tokens=2, total_tokens=107), 0),
    ],
)
def test_usage(path, body, write):
    usage = find_api(path).read_reply(Events(body)).usage
    assert (usage.input_total, usage.cache_read, usage.cache_write, usage.output) == (100, 90, write, 7)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/messages", sse(START, {"type": "error", "error": {"type": "overloaded_error"}})),
        ("/v1/responses", sse({"type": "response.failed", "response": {"error": {"code": "x"}}})),
        ("/model/m/converse-stream", frame("throttlingException", {}, "exception")),
    ],
)
def test_an_error_after_the_status_line(path, body):
    assert find_api(path).read_reply(Events(body)).failed


@pytest.mark.parametrize(
    "path",
    [
        "/v1/messages/count_tokens",
        "/v1/messages/batches",
        "/v1/responses/input_tokens",
        "/v1beta/models/m:countTokens",
        "/v1/publishers/anthropic/models/count-tokens:rawPredict",
        "/model/amazon.titan-embed-text-v2:0/invoke",
        "/v1/threads/t/messages",
        "/v1/models",
    ],
)
def test_what_is_no_call_to_a_model(path):
    assert find_api(path) is None


def test_a_model_in_an_arn_loses_the_account():
    assert (
        model_in("/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A123%3Ainference-profile%2Fus.model-v1%3A0/converse")
        == "us.model-v1:0"
    )
