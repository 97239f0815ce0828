"""Genkit's spans of a model. They hold the request and the response in Genkit's own shape, and often the raw reply."""

import json
from dataclasses import replace
from typing import Any

from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig
from cachewatch.apis.reply import Reply, Usage
from cachewatch.telemetry import dialogue
from cachewatch.telemetry.account import Account, Authority, Content
from cachewatch.telemetry.labels import origin_of
from cachewatch.telemetry.providers import is_claude
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.usage import provider_reply
from cachewatch.telemetry.values import from_json
from cachewatch.text import name


def read(record: TelemetryRecord) -> Account | None:
    if record.first("genkit:metadata:subtype") != "model":
        return None
    plugin, _, model = name(record.first("genkit:name")).partition("/")
    request = as_object(from_json(record.first("genkit:input")))
    response = as_object(from_json(record.first("genkit:output")))
    as_billed = provider_reply(as_object(response.get("raw"))) or provider_reply(as_object(response.get("custom")))
    called = _called(response)
    return Account(
        origin=origin_of(record),
        reply=replace(as_billed or Reply(_usage(response.get("usage"))), called=called),
        model=model or plugin,
        provider=plugin,
        content=_content(request, is_claude(model, plugin)),
        authority=Authority.PROVIDER if as_billed else Authority.CLIENT,
        awaits_tool=bool(called),
        failed=record.failed,
    )


def _usage(stated: Any) -> Usage | None:
    if not count(stated, "inputTokens"):
        return None
    thoughts = count(stated, "thoughtsTokens")
    return Usage(
        count(stated, "inputTokens"),
        count(stated, "cachedContentTokens"),
        output=count(stated, "outputTokens") + thoughts,
        reports_cache="cachedContentTokens" in stated,
        reasoning=thoughts,
    )


def _called(response: Object) -> tuple[str, ...]:
    """Some plugins answer with candidates, of which Genkit takes the first."""
    choice = next(iter(as_list(response.get("candidates"))), response)
    requests = (dig(part, "toolRequest") for part in as_list(dig(choice, "message", "content")))
    return tuple(name(dig(request, "name")) for request in requests if request)


def _content(request: Object, for_claude: bool) -> Content | None:
    stated = map(as_object, as_list(request.get("messages")))
    messages = [converted for message in stated for converted in _messages(message)]
    sent = ("name", "description", "inputSchema")
    tools = [{key: dig(tool, key) for key in sent} for tool in as_list(request.get("tools"))]
    return dialogue.rebuilt("genkit", messages, tools, for_claude=for_claude)


def _messages(message: Object) -> list[Object]:
    """Gemini's calls have no ids, so there the tool's name ties a result to its call."""
    results, content, calls = [], [], []
    for part in map(as_object, as_list(message.get("content"))):
        if result := as_object(part.get("toolResponse")):
            results.append(dialogue.tool_result(result.get("ref") or result.get("name"), result.get("output")))
        elif call := as_object(part.get("toolRequest")):
            calls.append(dialogue.tool_call(call.get("ref") or call.get("name"), call.get("name"), call.get("input")))
        else:
            content.append(_part(part))
    if content or calls:
        role = "assistant" if message.get("role") == "model" else message.get("role")
        results.append({"role": role, "content": content, "tool_calls": calls})
    return results


def _part(part: Object) -> Object:
    if "reasoning" in part:
        return {"type": "thinking", "thinking": part["reasoning"]}
    if media := as_object(part.get("media")):
        kind = as_text(media.get("contentType")) or as_text(media.get("url")).removeprefix("data:")
        return dialogue.attachment(media.get("url"), is_image=kind.startswith("image"))
    return dialogue.text(part["text"] if "text" in part else json.dumps(part))
