"""Rebuilds the requests that Claude Code records from version 2.1.300 on.

A request names its messages by their hashes: the first `keep` of the request `base`, and then a `tail`. A message is in
a row of its own only if the transcript does not hold it anyway, as one reply, the results of one reply's calls, or a
prompt. So those are hashed too. The system prompt and the tools are in a *shape*, and the markers are listed by path.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from cachewatch.apis.jsonish import Object, as_list, as_text, dig, without

MAX_WAITING_BYTES = 2**25
"""Of rows that no request has followed yet. In a transcript of an older version, none ever will."""

_sorted_json = msgspec.json.Encoder(order="sorted").encode
_json = msgspec.json.encode


class _Marker(msgspec.Struct):
    path: list[str | int]
    value: Any


class _RequestRow(msgspec.Struct, rename="camel"):
    id: str
    params: Object
    shape_hash: str = ""
    base: str | None = None
    keep: int = 0
    tail: list[str] = []
    cache_control: list[_Marker] = []


class _Shape(msgspec.Struct):
    system: list[Raw] = []
    tools: list[Raw] = []


class _ShapeRow(msgspec.Struct, rename="camel"):
    shape_hash: str
    shape: _Shape


class _BlobRow(msgspec.Struct):
    hash: str
    message: Raw


class _Content(msgspec.Struct):
    content: list[Any] | str = ""


class _MessageRow(msgspec.Struct):
    message: _Content


_REQUEST, _SHAPE, _BLOB, _MESSAGE = (
    msgspec.json.Decoder(_RequestRow),
    msgspec.json.Decoder(_ShapeRow),
    msgspec.json.Decoder(_BlobRow),
    msgspec.json.Decoder(_MessageRow),
)


class Request(NamedTuple):
    time: float | None
    model: str
    headers: dict[str, str]
    rebuild: Callable[[], bytes]


class Requests:
    """Of one file. Each method that takes a line raises ValueError if it is not as expected."""

    def __init__(self) -> None:
        self.by_id: dict[str, Request] = {}
        """Only those of which every part was found."""
        self._shapes: dict[str, _Shape] = {}
        self._messages: dict[str, Raw] = {}
        self._hashes: dict[str, list[str]] = {}
        self._waiting: deque[tuple[str, bytes]] = deque()
        self._waiting_bytes = 0

    def add_shape(self, line: bytes) -> None:
        row = _SHAPE.decode(line)
        self._shapes[row.shape_hash] = row.shape

    def add_blob(self, line: bytes) -> None:
        row = _BLOB.decode(line)
        self._messages[row.hash] = row.message

    def add_message(self, reply_id: str, line: bytes) -> None:
        """A row of a reply, or with no id one of the user."""
        self._waiting.append((reply_id, line))
        self._waiting_bytes += len(line)
        while self._waiting_bytes > MAX_WAITING_BYTES:
            self._waiting_bytes -= len(self._waiting.popleft()[1])

    def add_request(self, line: bytes, time: float | None) -> None:
        row = _REQUEST.decode(line)
        if row.base and row.base not in self._hashes:
            return
        hashes = self._hashes[row.id] = self._hashes.get(row.base or "", [])[: row.keep] + row.tail
        self._hash_waiting()
        if row.shape_hash in self._shapes and all(digest in self._messages for digest in hashes):
            headers = {"anthropic-beta": ",".join(map(as_text, as_list(row.params.get("betas"))))}
            rebuild = partial(_body, row, self._shapes[row.shape_hash], [self._messages[each] for each in hashes])
            self.by_id[row.id] = Request(time, as_text(row.params.get("model")), headers, rebuild)

    def _hash_waiting(self) -> None:
        replies: dict[str, list[Any]] = {}
        results: dict[str, list[Any]] = {}
        latest_reply = ""
        for reply_id, line in self._waiting:
            try:
                content = _MESSAGE.decode(line).message.content
            except (ValueError, RecursionError):
                continue  # The requests that hold it are then judged by their usage, and counted.
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if reply_id:
                latest_reply = reply_id
                replies.setdefault(reply_id, []).extend(blocks)
            elif any(dig(block, "type") == "tool_result" for block in blocks):
                results.setdefault(latest_reply, []).extend(blocks)
            else:
                self._hold("user", blocks)
        self._waiting.clear()
        self._waiting_bytes = 0
        for role, messages in (("assistant", replies), ("user", results)):
            for blocks in messages.values():
                self._hold(role, blocks)

    def _hold(self, role: str, blocks: list[Any]) -> None:
        message = {"role": role, "content": blocks}
        self._messages.setdefault(sha256(_sorted_json(message)).hexdigest(), Raw(_json(message)))


def _body(row: _RequestRow, shape: _Shape, messages: list[Raw]) -> bytes:
    body = without(row.params, "betas")
    body |= {"tools": list(shape.tools), "system": list(shape.system), "messages": list(messages)}
    for marker in row.cache_control:
        _mark(body, marker)
    return _json(body)


def _mark(body: Object, marker: _Marker) -> None:
    """Only what lies on the path is parsed. A path that leads nowhere marks nothing."""
    node: Any = body
    try:
        for step in marker.path:
            if isinstance(node[step], Raw):
                node[step] = msgspec.json.decode(node[step])
            node = node[step]
        node["cache_control"] = marker.value
    except (LookupError, TypeError, ValueError, RecursionError):
        return
