"""LangChain's serialised messages and results, as OpenInference carries them."""

from dataclasses import replace
from typing import Any

from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig
from cachewatch.apis.reply import Usage
from cachewatch.telemetry import dialogue

_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}
_PROVIDERS_IDS = ("msg_", "resp_", "chatcmpl-")
"""LangChain gives a message an id of its own where it does not pass on the reply's."""


def is_input(value: Object) -> bool:
    return dig(_first_of_first(value.get("messages")), "kwargs") is not None


def messages_in(value: Object) -> list[Object]:
    return [_message(as_object(message)) for message in value["messages"][0]]


def reply_in(result: Object) -> Object:
    """What LangChain kept of the provider's reply: its id, and often its usage."""
    message = _answer_in(result)
    own_id = as_text(dig(message, "id"))
    kept = as_object(result.get("llm_output")) | as_object(dig(message, "response_metadata"))
    return {
        "id": kept.get("id") or kept.get("response_id") or (own_id if own_id.startswith(_PROVIDERS_IDS) else None),
        "model": kept.get("model_name") or kept.get("model"),
        "usage": kept.get("usage") or kept.get("token_usage"),
        "service_tier": kept.get("service_tier"),
    }


def with_writes(usage: Usage, result: Object) -> Usage:
    """In JavaScript the attributes have no cache writes, but the message has."""
    message = _answer_in(result)
    write = count(message, "usage_metadata", "input_token_details", "cache_creation")
    if usage.cache_write or not 0 < write <= usage.input_total - usage.cache_read:
        return usage
    by_lifetime = dig(message, "response_metadata", "usage", "cache_creation")
    write_long = count(by_lifetime, "ephemeral_1h_input_tokens") if by_lifetime else None
    return replace(usage, cache_write=write, cache_write_long=write_long, reports_cache=True)


def _answer_in(result: Object) -> Any:
    return dig(_first_of_first(result.get("generations")), "message", "kwargs")


def _first_of_first(batches: Any) -> Any:
    """A call's messages and generations are the only member of a batch."""
    batch = as_list(batches[0]) if as_list(batches) else []
    return batch[0] if batch else None


def _role(message: Object) -> str:
    """In JavaScript only the class tells it, as in `AIMessageChunk`."""
    *_, class_name = as_list(message.get("id")) or [""]
    kind = as_text(dig(message, "kwargs", "type") or class_name).lower()
    return _ROLES.get(kind.removesuffix("chunk").removesuffix("message"), "user")


def _message(message: Object) -> Object:
    fields = as_object(message.get("kwargs"))
    calls = map(as_object, as_list(fields.get("tool_calls")))
    return {
        "role": fields.get("role") or _role(message),
        "content": fields.get("content"),
        "tool_call_id": fields.get("tool_call_id"),
        "tool_calls": [dialogue.tool_call(call.get("id"), call.get("name"), call.get("args")) for call in calls],
    }
