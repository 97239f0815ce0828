"""Crowds of conversations, billed by caches that share no code with the audit.

A crowd is a plan of requests. A fault rewrites the plan, so the same traffic can be billed with it and without.
"""

import functools
import json
import random
from dataclasses import dataclass, replace

from cachewatch.demo.prompt_cache import PromptCache, count_tokens, prefixes_of
from cachewatch.exchange import Exchange
from tests.support.agents import START, prose

MARKER = {"type": "ephemeral"}


@dataclass(frozen=True)
class Turn:
    call_id: str
    said: str
    result: str


@dataclass(frozen=True)
class Planned:
    family: int
    """A conversation and its forks."""
    round: int
    time: float
    tools: tuple[str, ...]
    system: tuple[str, ...]
    task: str
    turns: tuple[Turn, ...] = ()
    marks: tuple[str, ...] = ("system", "last")
    marker: tuple = tuple(MARKER.items())
    fields: tuple = ()


def healthy_crowd(seed, conversations=4, forks=True, rounds=(6, 10)):
    """Conversations of one agent take turns, with retries, forks, and pauses that the cache outlives."""
    rng = random.Random(seed)
    tools = tuple(f"tool_{seed}_{number}" for number in range(rng.randint(2, 8)))
    system = (prose(f"system {seed}", rng.randint(150, 400)),)
    waiting = [
        (Planned(number, 1, 0, tools, system, prose(f"task {seed} {number}", 3)), rng.randint(*rounds))
        for number in range(conversations)
    ]
    plan, time = [], START
    while waiting:
        request, last_round = waiting.pop(0)
        time += rng.choice([3, 5, 8, 25])
        plan.append(replace(request, time=time))
        if rng.random() < 0.1:
            time += 3
            plan.append(replace(request, time=time))
        if request.round < last_round:
            waiting.append((_next_round(request, rng), last_round))
            if forks and request.round > 1 and len(waiting) < 7 and rng.random() < 0.08:
                waiting.append((_next_round(request, rng), request.round + 3))
    return plan


def _next_round(request, rng):
    call_id = f"call_{rng.getrandbits(48):012x}"
    turn = Turn(call_id, prose(f"say {call_id}", 1), prose(call_id, rng.randint(60, 160)))
    return replace(request, round=request.round + 1, turns=(*request.turns, turn))


@functools.cache
def _schema(name):
    return {"name": name, "description": prose(name, 15), "input_schema": {"type": "object"}}


@functools.cache
def _line_tokens(line):
    return count_tokens(line) + 1


class MarkedCache:
    """Anthropic's cache, by the demo's simulated provider."""

    url = "https://api.anthropic.com/v1/messages"

    def __init__(self):
        self._cache = PromptCache()

    @staticmethod
    def body(request):
        system = [{"type": "text", "text": text} for text in request.system]
        messages = [{"role": "user", "content": [{"type": "text", "text": request.task}]}]
        for turn in request.turns:
            call = {"type": "tool_use", "id": turn.call_id, "name": min(request.tools), "input": {"id": turn.call_id}}
            result = {"type": "tool_result", "tool_use_id": turn.call_id, "content": turn.result}
            messages.append({"role": "assistant", "content": [{"type": "text", "text": turn.said}, call]})
            messages.append({"role": "user", "content": [result]})
        for place, block in (("system", system[0]), ("last", messages[-1]["content"][-1])):
            if place in request.marks:
                block["cache_control"] = dict(request.marker)
        tools = list(map(_schema, request.tools))
        return {
            "model": "claude-sonnet-4-5",
            "tools": tools,
            "system": system,
            "messages": messages,
            **dict(request.fields),
        }

    def answer(self, body, time):
        """The usage, and the input's price in dollars."""
        charge = self._cache.bill(prefixes_of(body), time)
        self._cache.store(charge, time)
        usage = {
            "input_tokens": charge.uncached,
            "cache_read_input_tokens": charge.read,
            "cache_creation_input_tokens": charge.written_5m + charge.written_1h,
            "cache_creation": {"ephemeral_1h_input_tokens": charge.written_1h},
        }
        usd = charge.uncached * 3 + charge.read * 0.3 + charge.written_5m * 3.75 + charge.written_1h * 6
        return usage, usd / 1e6


class ImplicitCache:
    """A cache of any prefix from 1,024 tokens on, read in blocks."""

    url = "https://api.openai.com/v1/chat/completions"
    model = "gpt-4.1"
    block_tokens = 128

    def __init__(self):
        self._prefixes = set()

    def body(self, request):
        messages = [{"role": "system", "content": text} for text in request.system]
        messages.append({"role": "user", "content": request.task})
        for turn in request.turns:
            function = {"name": min(request.tools), "arguments": json.dumps({"id": turn.call_id})}
            messages.append(
                {"role": "assistant", "content": turn.said, "tool_calls": [{"id": turn.call_id, "function": function}]}
            )
            messages.append({"role": "tool", "tool_call_id": turn.call_id, "content": turn.result})
        tools = [{"type": "function", "function": _schema(name)} for name in request.tools]
        return {"model": self.model, "tools": tools, "messages": messages, **dict(request.fields)}

    def answer(self, body, time):
        texts = [tool["function"]["name"] + tool["function"]["description"] for tool in body["tools"]]
        texts += [message.get("tool_call_id", "") + message["content"] for message in body["messages"]]
        key, total, held = None, 0, 0
        for line in "\n".join(texts).split("\n"):
            key, total = hash((key, line)), total + _line_tokens(line)
            held = total if key in self._prefixes else held
            self._prefixes.add(key)
        read = held - held % self.block_tokens if held >= 1024 else 0
        usage = {"prompt_tokens": total, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": read}}
        return usage, ((total - read) * 2 + read * 0.5) / 1e6


def billed(plan, cache):
    """The exchanges of a plan, and what their input cost."""
    exchanges, total_usd = [], 0.0
    for seq, request in enumerate(plan):
        body = cache.body(request)
        usage, usd = cache.answer(body, request.time)
        total_usd += usd
        exchanges.append(
            Exchange(
                url=cache.url,
                request_body=json.dumps(body).encode(),
                response_body=json.dumps({"model": body["model"], "usage": usage}).encode(),
                time=request.time,
                first_byte_s=1.0,
                seq=seq,
            )
        )
    return exchanges, total_usd
