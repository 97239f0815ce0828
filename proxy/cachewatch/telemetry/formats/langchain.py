"""LangChain's serialised messages and results, as OpenInference carries them."""

from typing import Any

from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.telemetry import dialogue

_ROLES = {"system": "system", "human": "user", "ai": "assistant", "aimessagechunk": "assistant", "tool": "tool"}


def is_input(value: Object) -> bool:
    return dig(_first_of_first(value.get("messages")), "kwargs") is not None


def messages_in(value: Object) -> list[Object]:
    return [_message(as_object(dig(message, "kwargs"))) for message in value["messages"][0]]


def reply_in(result: Object) -> Object:
    """What LangChain kept of the provider's reply: its id, and often its usage."""
    message = dig(_first_of_first(result.get("generations")), "message", "kwargs")
    kept = as_object(result.get("llm_output")) | as_object(dig(message, "response_metadata"))
    return {
        "id": kept.get("id") or kept.get("response_id"),
        "model": kept.get("model_name") or kept.get("model"),
        "usage": kept.get("usage") or kept.get("token_usage"),
        "service_tier": kept.get("service_tier"),
    }


def _first_of_first(batches: Any) -> Any:
    """A call's messages and generations are the only member of a batch."""
    batch = as_list(batches[0]) if as_list(batches) else []
    return batch[0] if batch else None


def _message(fields: Object) -> Object:
    calls = map(as_object, as_list(fields.get("tool_calls")))
    return {
        "role": fields.get("role") or _ROLES.get(as_text(fields.get("type")).lower(), "user"),
        "content": fields.get("content"),
        "tool_call_id": fields.get("tool_call_id"),
        "tool_calls": [dialogue.tool_call(call.get("id"), call.get("name"), call.get("args")) for call in calls],
    }
