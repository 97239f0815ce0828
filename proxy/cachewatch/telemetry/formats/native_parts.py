"""The parts of a message as Bedrock, Anthropic, OpenAI or Gemini spell them, in the terms of the GenAI conventions."""

from typing import Any

from cachewatch.apis.jsonish import Object, as_object, dig, without


def parts_of(content: Any) -> list[Object]:
    """Cache markers are dropped, since those on tools are never told."""
    if isinstance(content, dict) and "parts" in content:
        content = content["parts"]
    if not isinstance(content, list):
        content = [content] if content else []
    return [_part(block) for block in content if not dig(block, "cachePoint")]


def result(call_id: Any, content: Any) -> Object:
    if isinstance(content, list):
        content = [{"type": "text", "text": it["text"]} if dig(it, "text") else it for it in content]
    return {"type": "tool_call_response", "id": call_id, "response": content or ""}


def call(call_id: Any, tool: Any, arguments: Any) -> Object:
    return {"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments}


def _part(block: Any) -> Object:
    if not isinstance(block, dict):
        return {"type": "text", "content": block}
    # Gemini's SDK lists every member that a part could have.
    block = {key: value for key, value in without(block, "cache_control").items() if value is not None}
    kind = block.get("type")
    if kind == "tool_use":
        return call(block.get("id"), block.get("name"), block.get("input"))
    if kind == "tool_result":
        return result(block.get("tool_use_id"), block.get("content"))
    if use := as_object(block.get("toolUse")):
        return call(use.get("toolUseId"), use.get("name"), use.get("input"))
    if answer := as_object(block.get("toolResult")):
        return result(answer.get("toolUseId"), answer.get("content"))
    if use := as_object(block.get("function_call")):
        return call(use.get("id"), use.get("name"), use.get("args"))
    if answer := as_object(block.get("function_response")):
        return result(answer.get("id"), answer.get("response"))
    if "reasoningContent" in block:
        return {"type": "reasoning", "content": dig(block, "reasoningContent", "reasoningText", "text")}
    if kind in ("thinking", "reasoning") or block.get("thought"):
        return {"type": "reasoning", "content": block.get("thinking") or block.get("text")}
    if "text" in block:
        return {"type": "text", "content": block["text"]}
    return attachment(block) or block


def attachment(block: Object) -> Object | None:
    """Read as text, its bytes would count for far more tokens than are billed."""
    for key in ("image", "document", "video"):
        if data := dig(block, key, "source", "bytes"):
            return {"type": "blob", "content": data, "modality": key}
    if data := dig(block, "inline_data", "data"):
        return {"type": "blob", "content": data, "modality": str(dig(block, "inline_data", "mime_type")).split("/")[0]}
    if block.get("type") == "file" and "file" in block:
        return {"type": "file", "content": dig(block, "file", "file_data"), "file_id": dig(block, "file", "file_id")}
    return None
