"""Small transcripts in the clients' formats, and what is made of them."""

import json
from datetime import UTC, datetime
from hashlib import sha256

from cachewatch.audit.auditor import Auditor
from cachewatch.transcripts.auditing import audit_transcripts
from cachewatch.transcripts.formats import recognise

START = 1_790_000_000
TIERS_LISTED_S = 90 * 86_400
"""After `START`. The price list has OpenAI's tiers by then."""
SECRET = "zebra-marmalade"
"""Every text of a prompt holds it."""


def stamp(at_s):
    return datetime.fromtimestamp(START + at_s, UTC).isoformat().replace("+00:00", "Z")


def write(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def audited(*paths):
    audits = list(audit_transcripts([recognise(path) for path in paths], Auditor(), lambda _: None))
    assert [audit.reason for audit in audits] == [None] * len(audits)
    return audits


def skipped(path):
    return dict(recognise(path).format.read(path, None).skipped)


def counts(audits):
    return [(audit.usage.input_total, audit.usage.cache_read, audit.usage.output) for audit in audits]


def outcomes(audits):
    """The first cause of a miss, `compacted`, or else the verdict."""
    return [
        audit.cache.causes[0].cause
        if audit.cache.verdict == "miss"
        else (audit.window.event and audit.window.event.kind) or audit.cache.verdict
        for audit in audits
    ]


class ClaudeSession:
    def __init__(self, session="s1", **common):
        self.rows, self.at_s = [], 0
        self.common = {"sessionId": session, "cwd": "/home/ada/shop", "version": "2.1.100", **common}

    def add(self, kind, **fields):
        self.at_s += 1
        uuid = f"{self.common['sessionId']}{self.common.get('agentId', '')}-{len(self.rows)}"
        parent = self.rows[-1]["uuid"] if self.rows else None
        row = {"parentUuid": parent, "uuid": uuid, "type": kind, "timestamp": stamp(self.at_s)}
        self.rows.append(row | self.common | fields)
        return self.rows[-1]

    def say(self, content=f"Mend the {SECRET}.", **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, size, read, content=None, output=20, message=None, **fields):
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": size - read}
        whole = {
            "id": f"msg_{self.common['sessionId']}_{size}",
            "model": "claude-sonnet-4-5",
            "role": "assistant",
            "content": content or [{"type": "text", "text": f"The {SECRET} is mended."}],
            "stop_reason": "end_turn",
            "usage": usage | {"output_tokens": output},
        }
        return self.add("assistant", message=whole | (message or {}), **fields)

    def turn(self, size, read, pause_s=0, **fields):
        self.at_s += pause_s
        self.say()
        return self.reply(size, read, **fields)

    def recorded_turn(self, size, read, system):
        """As from version 2.1.300 on."""
        self.say()
        messages = [row["message"] for row in self.rows if row["type"] in ("user", "assistant")]
        hashes = [_hash_of(message) for message in messages]
        earlier = [row for row in self.rows if row["type"] == "api-request"]
        keep = max(0, len(hashes) - 2) if earlier else 0
        shape = sha256(system.encode()).hexdigest()
        self.add(
            "api-request-shape", shapeHash=shape, shape={"system": [{"type": "text", "text": system}], "tools": []}
        )
        paths = ["system", 0], ["messages", len(hashes) - 1, "content", 0]
        request = self.add(
            "api-request",
            id=f"request-{size}",
            shapeHash=shape,
            params={"model": "claude-sonnet-4-5", "betas": []},
            base=earlier[-1]["id"] if earlier else None,
            keep=keep,
            tail=hashes[keep:],
            cacheControl=[{"path": path, "value": {"type": "ephemeral"}} for path in paths],
        )
        return self.reply(size, read, requestRef=request["id"])


def _hash_of(message):
    content = message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    text = json.dumps({"role": message["role"], "content": blocks}, separators=(",", ":"), sort_keys=True)
    return sha256(text.encode()).hexdigest()


def policy(clock):
    rules = "\n".join(f"Rule {number} of the {SECRET} is to weigh it twice before it is sold." for number in range(200))
    return f"Built on 2020-01-01T{clock}:00Z for the {SECRET}\n{rules}"


def codex_row(at_s, kind, **payload):
    return {"timestamp": stamp(at_s), "type": kind, "payload": payload}


def codex_turn(at_s, turn_id, size, read, total=None, model="gpt-5.5", effort=None):
    """With a running `total` it is in the older format."""
    usage = {"input_tokens": size, "cached_input_tokens": read, "output_tokens": 30}
    text = [{"type": "input_text", "text": SECRET}]
    rows = [
        codex_row(at_s, "turn_context", turn_id=turn_id, model=model, effort=effort),
        codex_row(at_s, "response_item", type="message", role="user", content=text),
        codex_row(at_s + 1, "response_item", type="function_call", name="exec", call_id=turn_id, arguments=SECRET),
        codex_row(at_s + 2, "response_item", type="function_call_output", call_id=turn_id, output=SECRET * 200),
    ]
    if total is None:
        rows.append(codex_row(at_s + 2, "token_usage_record", response_id=f"resp_{turn_id}", model=model, usage=usage))
    info = {"last_token_usage": usage, "total_token_usage": usage | {"input_tokens": total or size}}
    return [*rows, *[codex_row(at_s + 2, "event_msg", type="token_count", info=info)] * 2]


def gemini_header(session="g1", kind="main"):
    return {"sessionId": session, "projectHash": "0" * 64, "startTime": stamp(0), "kind": kind}


def gemini_turn(at_s, size, read):
    tokens = {"input": size, "cached": read, "output": 30, "thoughts": 5}
    reply = {"id": f"reply-{size}", "timestamp": stamp(at_s + 1), "type": "gemini", "content": SECRET}
    return [
        {"id": f"prompt-{size}", "timestamp": stamp(at_s), "type": "user", "content": [{"text": SECRET}]},
        reply | {"tokens": tokens, "model": "gemini-2.5-pro"},
    ]


def opencode_reply(at_s, size, read, **info):
    tokens = {
        "input": 0,
        "output": 30,
        "reasoning": 5,
        "total": size + 35,
        "cache": {"read": read, "write": size - read},
    }
    time = {"created": (START + at_s) * 1000, "completed": (START + at_s + 1) * 1000}
    known = {"id": f"msg_{at_s:04}", "role": "assistant", "providerID": "anthropic", "modelID": "claude-sonnet-4-5"}
    state = {"input": {"path": SECRET}, "output": SECRET * 200}
    parts = [
        {"type": "tool", "tool": "read", "callID": f"call-{at_s}", "state": state},
        {"type": "step-finish", "tokens": tokens},
    ]
    return {"info": known | {"time": time, "tokens": tokens} | info, "parts": parts}
