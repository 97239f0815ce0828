"""Growing agent loops of real text: the prose and source code of Python's own library."""

import json
import random
import sysconfig
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

ROUND_CHARS = 4000
"""About 1,000 tokens."""
FRAME_BYTES = 550
"""What the call and the JSON around its result add to a round."""
ROUND_BYTES = ROUND_CHARS + FRAME_BYTES
MARKER = {"cache_control": {"type": "ephemeral"}}


@cache
def _text():
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "\n".join([*topics.values(), *(path.read_text(errors="replace") for path in sources)])


@cache
def _head(tools):
    prose, schema = _text(), {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    definitions = [
        {"name": f"tool_{n}", "description": prose[n * 800 : (n + 1) * 800], "input_schema": schema}
        for n in range(tools)
    ]
    return json.dumps(definitions), prose[30_000:38_000]


class Loop:
    """An Anthropic conversation. `usage` is what a healthy cache would report for the latest body."""

    def __init__(self, name, start_bytes=0, tools=25, round_chars=ROUND_CHARS):
        self._random, self._name, self._round_chars = random.Random(name), name, round_chars
        self._tools, self.system = _head(tools)
        self.messages = [json.dumps({"role": "user", "content": f"Task {name}: explain the code."})]
        self._sent = 0
        self._result = None
        size = len(self._tools) + len(self.system)
        while size < start_bytes:
            self._grow()
            size += round_chars + FRAME_BYTES

    def _grow(self):
        if self._result:
            self.messages.append(json.dumps({"role": "user", "content": [self._result]}))
        call_id, start = (
            f"toolu_{self._random.getrandbits(64):x}",
            self._random.randrange(len(_text()) - self._round_chars),
        )
        call = {"type": "tool_use", "id": call_id, "name": f"tool_{start % 8}", "input": {"path": f"src/{start}.py"}}
        self.messages.append(
            json.dumps({"role": "assistant", "content": [{"type": "text", "text": f"Next, part {start}."}, call]})
        )
        self._result = {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": _text()[start : start + self._round_chars],
        }

    def next_body(self):
        self._grow()
        last = json.dumps({"role": "user", "content": [self._result | MARKER]})
        system = json.dumps([{"type": "text", "text": self.system} | MARKER])
        body = (
            f'{{"model":"claude-sonnet-4-6","max_tokens":1024,"tools":{self._tools},"system":{system},'
            f'"messages":[{",".join(self.messages)},{last}],"stream":true}}'
        ).encode()
        total = len(body) // 4
        read = self._sent or (len(self._tools) + len(self.system)) // 4
        self.usage, self._sent = (read, total - read), total
        return body


def reply_events(read, written, count=100):
    usage = {
        "input_tokens": 3,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": 1,
    }
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-6",
        "content": [],
        "usage": usage,
    }
    closing = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": count}}
    return [
        _event({"type": "message_start", "message": message}),
        _event({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        *[_DELTA] * (count - 5),
        _event({"type": "content_block_stop", "index": 0}),
        _event(closing),
        _event({"type": "message_stop"}),
    ]


def _event(value):
    return f"event: {value['type']}\ndata: {json.dumps(value)}\n\n".encode()


_DELTA = _event({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "word "}})
