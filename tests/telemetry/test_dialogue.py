"""An image in a tool's result is an image in the rebuilt prompt, however the emitter spells it."""

import base64
import json
import struct

import pytest

from cachewatch.telemetry.intake import Payload
from tests.support.telemetry import MODEL, TASK, audits_in, chat, content, litellm_payload, span, system_text, tokens

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 20, 20) + bytes(range(256)) * 200).decode()


def of_genai(*response):
    def round_(number):
        attributes = chat(number) | content(number, ticks=True)
        messages = json.loads(attributes["gen_ai.input.messages"])
        for message in messages[2::2]:
            message["parts"][0]["response"] = response
        return span(number, attributes | {"gen_ai.input.messages": json.dumps(messages)})

    return round_


def of_litellm(number):
    payload = litellm_payload(number)
    for message in payload["messages"][3::2]:
        message["content"] = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}]
    return Payload(payload)


def of_vercel(number):
    output = {"type": "content", "value": [{"type": "image-data", "data": PNG, "mediaType": "image/png"}]}
    messages = [{"role": "system", "content": system_text(number)}, {"role": "user", "content": TASK}]
    for turn in range(number):
        call = {"toolCallId": f"call_{turn}", "toolName": "locate"}
        messages.append({"role": "assistant", "content": [call | {"type": "tool-call", "input": {}}]})
        messages.append({"role": "tool", "content": [call | {"type": "tool-result", "output": output}]})
    attributes = {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.model.id": MODEL,
        "ai.model.provider": "anthropic.messages",
        "ai.prompt.messages": json.dumps(messages),
        "ai.usage.inputTokens": tokens(number),
        "ai.usage.outputTokens": 20,
        "ai.usage.inputTokenDetails.cacheReadTokens": 0,
        "ai.usage.inputTokenDetails.cacheWriteTokens": tokens(number),
    }
    return span(number, attributes)


@pytest.mark.parametrize(
    "round_",
    [
        of_genai({"json": {"city": "Oslo"}}, {"image": {"format": "png", "source": {"bytes": PNG}}}),
        of_genai({"type": "text", "content": "Here."}, {"type": "blob", "modality": "image", "content": PNG}),
        of_litellm,
        of_vercel,
    ],
    ids=["converse", "genai", "litellm", "vercel"],
)
def test_an_image_in_a_result_does_not_shrink_the_miss_before_it(round_):
    _, second = audits_in(round_(0), round_(1))
    assert second.cache.verdict == "miss"
    assert second.cache.lost_tokens == pytest.approx(tokens(0), rel=0.05)
