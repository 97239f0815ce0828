"""Small agents on the real SDKs, and stand-ins for their providers."""

import json

import anthropic
import httpx2
import openai
from google import genai

from tests.support.agents import prose

RULES = prose("rules", 500)
URL = "http://127.0.0.1:9"
"""For clients whose transport is a mock."""
MODEL = "claude-sonnet-4-5"


def broken(number):
    return f"You keep the books of a small bakery.\nTime: 2020-01-01 10:{number:02}:00\n{RULES}"


def healthy(_number):
    return RULES


def turns(number):
    return [{"role": ("user", "assistant")[n % 2], "content": f"Turn {n}."} for n in range(2 * number + 1)]


def body(system, number):
    marked = [{"type": "text", "text": system(number), "cache_control": {"type": "ephemeral"}}]
    return {"model": MODEL, "max_tokens": 9, "system": marked, "messages": turns(number)}


def canned(tokens=10):
    """A transport that answers in every API, always with the same usage."""
    counts = ("input_tokens", "prompt_tokens", "promptTokenCount")
    usage = dict.fromkeys(counts, tokens) | {"output_tokens": 1, "cache_read_input_tokens": 0}
    ids = iter(range(1000))

    def answer(_request):
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        reply = {"id": f"r{next(ids)}", "model": "mock", "content": [], "choices": [], "output": [said]}
        reply["status"] = "completed"
        if tokens is not None:
            reply |= {"usage": usage, "usageMetadata": {"promptTokenCount": tokens}}
        return httpx2.Response(200, content=json.dumps(reply), headers={"content-type": "application/json"})

    return httpx2.MockTransport(answer)


def on_anthropic(system, transport=None, url=URL):
    with anthropic.Anthropic(api_key="k", base_url=url, http_client=httpx2.Client(transport=transport)) as client:
        for number in range(3):
            client.messages.create(**body(system, number))


def on_openai(system, transport):
    client = openai.OpenAI(api_key="k", base_url=URL, http_client=httpx2.Client(transport=transport))
    for number in range(3):
        messages = [{"role": "system", "content": system(number)}, *turns(number)]
        client.chat.completions.create(model="gpt-4o", messages=messages)


def on_responses(system, transport):
    client = openai.OpenAI(api_key="k", base_url=URL, http_client=httpx2.Client(transport=transport))
    chain = {}
    for number in range(3):
        reply = client.responses.create(model="gpt-4o", instructions=system(number), input=f"Turn {number}.", **chain)
        chain = {"previous_response_id": reply.id}


def on_gemini(system, transport):
    client = genai.Client(api_key="k", http_options={"base_url": URL, "client_args": {"transport": transport}})
    for number in range(3):
        contents = [
            {"role": turn["role"].replace("assistant", "model"), "parts": [{"text": turn["content"]}]}
            for turn in turns(number)
        ]
        config = {"system_instruction": system(number)}
        client.models.generate_content(model="gemini-2.5-flash", contents=contents, config=config)
