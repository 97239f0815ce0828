"""A scripted agent that speaks each API. A test edits its prompt and says what the provider read."""

import base64
import json
import random
import struct
from dataclasses import dataclass, field, replace

from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.exchange import Exchange

APIS = ("anthropic", "openai-chat", "openai-responses", "gemini", "bedrock-converse")
MODELS = dict(
    zip(
        APIS,
        ("claude-sonnet-4-5", "gpt-4.1", "gpt-4.1", "gemini-2.5-flash", "anthropic.claude-sonnet-4-5-20250929-v1:0"),
        strict=True,
    )
)
MARKER = {"cache_control": {"type": "ephemeral"}}
CALLING = {"content": [{"type": "tool_use", "id": "x", "name": "read", "input": {}}]}
START = 1_793_700_000.0
_WORDS = [
    "river",
    "stone",
    "cloud",
    "paper",
    "table",
    "green",
    "quiet",
    "north",
    "music",
    "glass",
    "field",
    "light",
    "bread",
    "horse",
    "window",
    "garden",
    "letter",
    "market",
    "silver",
    "bridge",
    "winter",
    "doctor",
    "engine",
    "forest",
    "island",
    "number",
    "pocket",
    "school",
    "street",
    "yellow",
    "answer",
    "circle",
]


def prose(seed, lines):
    """Twelve tokens a line, or near it."""
    rng = random.Random(seed)
    return "\n".join(" ".join(rng.choices(_WORDS, k=11)) + "." for _ in range(lines))


def tool(name, lines=10):
    properties = {"path": {"type": "string"}, "limit": {"type": "integer"}}
    return {"name": name, "description": prose(name, lines), "schema": {"type": "object", "properties": properties}}


@dataclass
class Item:
    kind: str  # user, assistant, system, thinking, image, call or result
    text: str
    id: str = ""
    name: str = ""

    @property
    def role(self):
        return (
            "system"
            if self.kind == "system"
            else "assistant"
            if self.kind in ("assistant", "thinking", "call")
            else "user"
        )


@dataclass
class Agent:
    api: str = "anthropic"
    model: str = ""
    auditor: Auditor = field(default_factory=Auditor)
    tools: list = field(default_factory=lambda: [tool(name) for name in ("read", "write", "search")])
    system: list = field(default_factory=lambda: [prose("system", 250)])
    history: list = field(default_factory=lambda: [Item("user", prose("task", 3))])
    marks: tuple = ("system", "last")
    marker: dict = field(default_factory=lambda: MARKER)
    fields: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    host: str = ""
    time: float = START
    sent: int = 0
    audits: list = field(default_factory=list)

    @classmethod
    def configured(cls, api="anthropic", model="", **settings):
        return cls(api, model, Auditor(Config(**settings)))

    def fork(self, **changes):
        copies = {"history": [replace(item) for item in self.history], "system": list(self.system), "audits": []}
        return replace(self, **(copies | {"tools": list(self.tools)} | changes))

    def work(self, name="read", output=None, arguments=None, seed=None):
        """Adds a model turn with one call, and its result."""
        seed = seed or f"{self.history[0].text[:40]} {self.time} {len(self.history)}"
        call_id = f"call_{random.Random(seed).getrandbits(48):012x}"
        self.history += [
            Item("assistant", prose(f"say {seed}", 1)),
            Item("call", json.dumps(arguments or {"path": call_id[-6:], "limit": 5}), call_id, name),
            Item("result", prose(f"result {seed}", 100) if output is None else output, call_id, name),
        ]
        return self

    def warmed(self, rounds=3):
        self.send(read=0)
        for _ in range(rounds):
            self.work().send()
        return self

    @property
    def head_tokens(self):
        return self._count(self.system + [json.dumps(each) for each in self.tools])

    @staticmethod
    def _count(texts):
        return sum(len(text) // 6 + 4 for text in texts)

    def exchange(self, read="all", write=None, after_s=10, usage=None, reply=None, **exchange):
        """`read` is a number, "head", or "all" that the request before sent."""
        total = self.head_tokens + self._count(item.text for item in self.history)
        read = {"all": min(self.sent, total), "head": self.head_tokens}.get(read, read)
        marked = total if "last" in self.marks else self.head_tokens if self.marks else 0
        write = max(0, marked - read) if write is None else write
        self.sent, self.time = total, self.time + after_s
        model = self.model or MODELS[self.api]
        url, body, answer = getattr(self, f"_{self.api.replace('-', '_')}")(model, total, read, write)
        answer[next(key for key in answer if key.startswith("usage"))] |= usage or {}
        return Exchange(
            url=f"https://{self.host}/{url.split('/', 3)[3]}" if self.host else url,
            request_body=json.dumps(body | self.fields).encode(),
            response_body=json.dumps(answer | (reply or {})).encode(),
            **{"request_headers": self.headers, "time": self.time, "first_byte_s": 1.0} | exchange,
        )

    def send(self, *arguments, **options):
        audit = self.auditor.audit(self.exchange(*arguments, **options))
        assert audit.result == "ok", audit.reason
        self.audits.append(audit)
        return audit

    def _turns(self, encode, key="content", assistant="assistant"):
        turns = []
        for item in self.history:
            role = assistant if item.role == "assistant" else item.role
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, key: []})
            turns[-1][key].append(encode(item))
        return turns

    def _anthropic(self, model, total, read, write):
        def block(item):
            return {
                "call": lambda: {"type": "tool_use", "id": item.id, "name": item.name, "input": json.loads(item.text)},
                "result": lambda: {"type": "tool_result", "tool_use_id": item.id, "content": item.text},
                "thinking": lambda: {"type": "thinking", "thinking": item.text, "signature": "c2ln"},
                "image": lambda: {"type": "image", "source": {"type": "base64", "data": item.id}},
            }.get(item.kind, lambda: {"type": "text", "text": item.text})()

        system, messages = [{"type": "text", "text": text} for text in self.system], self._turns(block)
        for place, blocks in (("system", system), ("last", messages[-1]["content"])):
            if place in self.marks and blocks:
                blocks[-1] |= self.marker
        tools = [{"name": t["name"], "description": t["description"], "input_schema": t["schema"]} for t in self.tools]
        usage = {"input_tokens": total - read - write, "cache_read_input_tokens": read}
        usage |= {"cache_creation_input_tokens": write, "output_tokens": 40}
        body = {"model": model, "tools": tools, "system": system, "messages": messages}
        return "https://api.anthropic.com/v1/messages", body, {"model": model, "usage": usage}

    def _functions(self):
        return [{"name": t["name"], "description": t["description"], "parameters": t["schema"]} for t in self.tools]

    def _openai_chat(self, model, total, read, write):
        def message(item):
            if item.kind == "call":
                call = {"id": item.id, "type": "function", "function": {"name": item.name, "arguments": item.text}}
                return {"role": "assistant", "tool_calls": [call]}
            if item.kind == "result":
                return {"role": "tool", "tool_call_id": item.id, "content": item.text}
            return {"role": item.role, "content": item.text}

        messages = [{"role": "system", "content": text} for text in self.system] + list(map(message, self.history))
        if self.host == "openrouter.ai" and "system" in self.marks:
            messages[0] |= self.marker
        tools = [{"type": "function", "function": function} for function in self._functions()]
        usage = {"prompt_tokens": total, "completion_tokens": 40, "prompt_tokens_details": {"cached_tokens": read}}
        body = {"model": model, "tools": tools, "messages": messages}
        return "https://api.openai.com/v1/chat/completions", body, {"model": model, "usage": usage}

    def _openai_responses(self, model, total, read, write):
        def entry(item):
            return {
                "call": {"type": "function_call", "call_id": item.id, "name": item.name, "arguments": item.text},
                "result": {"type": "function_call_output", "call_id": item.id, "output": item.text},
            }.get(item.kind, {"role": item.role, "content": item.text})

        tools = [{"type": "function", **function} for function in self._functions()]
        body = {
            "model": model,
            "tools": tools,
            "instructions": "\n".join(self.system),
            "input": list(map(entry, self.history)),
        }
        usage = {"input_tokens": total, "output_tokens": 40, "input_tokens_details": {"cached_tokens": read}}
        return "https://api.openai.com/v1/responses", body, {"model": model, "usage": usage}

    def _gemini(self, model, total, read, write):
        def part(item):
            if item.kind == "call":
                return {"functionCall": {"id": item.id, "name": item.name, "args": json.loads(item.text)}}
            if item.kind == "result":
                return {"functionResponse": {"id": item.id, "name": item.name, "response": {"output": item.text}}}
            return {"text": item.text}

        body = {
            "tools": [{"functionDeclarations": self._functions()}],
            "systemInstruction": {"parts": [{"text": text} for text in self.system]},
            "contents": self._turns(part, "parts", "model"),
        }
        usage = {"promptTokenCount": total, "candidatesTokenCount": 40} | (
            {"cachedContentTokenCount": read} if read else {}
        )
        return (
            f"https://generativelanguage.googleapis.com/v1beta/models/{model}:generateContent",
            body,
            {"usageMetadata": usage},
        )

    def _bedrock_converse(self, model, total, read, write):
        def block(item):
            if item.kind == "call":
                return {"toolUse": {"toolUseId": item.id, "name": item.name, "input": json.loads(item.text)}}
            if item.kind == "result":
                return {"toolResult": {"toolUseId": item.id, "content": [{"text": item.text}]}}
            return {"text": item.text}

        system, messages = [{"text": text} for text in self.system], self._turns(block)
        for place, blocks in (("system", system), ("last", messages[-1]["content"])):
            if place in self.marks:
                blocks.append({"cachePoint": {"type": "default"}})
        specs = [
            {"name": t["name"], "description": t["description"], "inputSchema": {"json": t["schema"]}}
            for t in self.tools
        ]
        body = {"toolConfig": {"tools": [{"toolSpec": spec} for spec in specs]}, "system": system, "messages": messages}
        usage = {"inputTokens": total - read - write, "cacheReadInputTokens": read, "cacheWriteInputTokens": write}
        url = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{model}/converse"
        return url, body, {"usage": usage | {"outputTokens": 40}}


def diagnosis(audit):
    """(cause, kind) of each culprit of a miss; any other verdict as itself."""
    cache = audit.cache
    return [(culprit.cause, culprit.kind) for culprit in cache.causes] if cache.verdict == "miss" else cache.verdict


def calls(*agents):
    return sum(use.new_calls for agent in agents for audit in agent.audits for use in audit.tools)


def with_line(text, number, line):
    lines = text.split("\n")
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


def png(width, height, padding=0):
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sIIBBBBBI", 13, b"IHDR", width, height, 8, 2, 0, 0, 0, 0)
    return base64.b64encode(header + random.Random(width).randbytes(padding + 32)).decode()


def crowd_out(agent, conversations):
    for number in range(conversations):
        agent.fork(history=[Item("user", prose(number, 100))]).send(read="head")
