"""The GenAI conventions' older events, which hold one message each, such as `gen_ai.user.message`.

On a span they come with it, in order, and `read` takes them. As log records they come apart from it. Each of those
is read as a Piece, and `scattered.py` holds it for its call.
"""

import json
import re
from dataclasses import replace
from typing import Any, NamedTuple

from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.telemetry import dialogue
from cachewatch.telemetry.account import Account
from cachewatch.telemetry.formats import genai, native_parts
from cachewatch.telemetry.providers import is_claude
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.values import from_json
from cachewatch.text import name

_MESSAGE = re.compile(r"gen_ai\.(\w+)\.message")
_CHOICE = "gen_ai.choice"
_WITHHELD = ("<elided>", "[REDACTED]")
_UNSERIALISED = '"<replaced>"'
"""What Strands puts in place of an image's bytes."""
_MAY_BE_EMPTY = ("assistant", "tool")


class Piece(NamedTuple):
    is_reply: bool
    message: bytes | None
    """JSON, with `role`, `parts` and `settings`. None if its content was withheld or cut short."""


class Exchanged(NamedTuple):
    """In the shape of Chat Completions."""

    messages: list[Object]
    """Empty unless all of them have their content."""
    replies: list[Object]
    settings: Object


def read(record: TelemetryRecord) -> Account | None:
    account = genai.read(record) if any(map(_is_piece, record.events)) else None
    if account is None or account.content:
        return account
    exchanged = put_together(list(filter(None, map(piece_in, record.events))))
    account = with_replies(account, exchanged)
    return account if record.lacks_events else with_prompt(account, exchanged)


def _is_piece(event: TelemetryRecord) -> bool:
    return event.name == _CHOICE or _MESSAGE.fullmatch(event.name) is not None


def piece_in(event: TelemetryRecord) -> Piece | None:
    if not _is_piece(event):
        return None
    of_role = _MESSAGE.fullmatch(event.name)
    fields = as_object(from_json(event.body)) if event.is_log else _unpacked(event.attributes)
    if fields is None:
        message = None
    elif of_role:
        message = _message(of_role[1], fields)
    else:
        said = fields.get("message", fields)
        message = _message("assistant", said if isinstance(said, dict) else {"content": said})
    return Piece(not of_role, json.dumps(message).encode() if message else None)


def _unpacked(attributes: Object) -> Object | None:
    """Attributes hold blocks as JSON text. What is not whole was cut short by a limit on their length."""
    fields = dict(attributes)
    for key in ("content", "message", "tool_calls"):
        text = as_text(fields.get(key))
        if text.startswith("[{") or text == "[]":
            fields[key] = from_json(text)
            if fields[key] is None or _UNSERIALISED in text:
                return None
    return fields


def _message(role: str, fields: Object) -> Object | None:
    content = fields.get("content")
    if content in _WITHHELD or not (content or role in _MAY_BE_EMPTY):
        return None
    parts = native_parts.parts_of(content)
    kinds = [part.get("type") for part in parts]
    if role == "tool" and "tool_call_response" not in kinds:
        parts = [native_parts.result(fields.get("id"), content)]
    elif role == "tool":
        role = "user"  # Strands gives that name to a whole message that holds a result.
    if "tool_call" not in kinds:
        parts += map(_call, as_list(fields.get("tool_calls")))
    # ADK calls every message the user's, and the role is within.
    if dig(content, "role") == "model":
        role = "assistant"
    return {"role": role, "parts": parts, "settings": dialogue.lifetime_of(as_list(content))}


def _call(call: Any) -> Object:
    return native_parts.call(dig(call, "id"), dig(call, "function", "name"), dig(call, "function", "arguments"))


def put_together(pieces: list[Piece]) -> Exchanged:
    """`pieces` are in the order in which they were emitted."""
    said = [json.loads(piece.message) for piece in pieces if piece.is_reply and piece.message]
    replies = [converted for message in said for converted in genai.chat_messages(message)]
    prompt = [piece for piece in pieces if not piece.is_reply]
    stated = [json.loads(piece.message) for piece in prompt if piece.message]
    # A message after a reply is of another call under the same span.
    if len(stated) < len(prompt) or pieces[: len(prompt)] != prompt:
        return Exchanged([], replies, {})
    messages = [converted for message in _without_repeats(stated) for converted in genai.chat_messages(message)]
    lifetimes = [message["settings"] for message in stated if message["settings"]]
    return Exchanged(messages, replies, lifetimes[-1] if lifetimes else {})


def _without_repeats(stated: list[Object]) -> list[Object]:
    """For botocore each result is a message, and then a part of the user's message that really held it."""
    kept: list[Object] = []
    for message in stated:
        if message["role"] == "user" and any(part.get("type") == "tool_call_response" for part in message["parts"]):
            while kept and kept[-1]["role"] == "tool":
                kept.pop()
        kept.append(message)
    return kept


def with_replies(account: Account, exchanged: Exchanged) -> Account:
    calls = (call for reply in exchanged.replies for call in as_list(reply.get("tool_calls")))
    called = account.reply.called or tuple(name(dig(call, "function", "name")) for call in calls)
    return replace(
        account, reply=replace(account.reply, called=called), awaits_tool=account.awaits_tool or bool(called)
    )


def with_prompt(account: Account, exchanged: Exchanged) -> Account:
    for_claude = is_claude(account.model, account.provider)
    # Each emitter leaves out other parts of a message.
    layout = f"events/{account.origin.emitter.removeprefix('opentelemetry.instrumentation.')}"
    content = dialogue.rebuilt(layout, exchanged.messages, None, for_claude=for_claude, settings=exchanged.settings)
    return replace(account, content=content)
