"""Gemini generateContent. It accepts every key in camelCase and in snake_case."""

import re
from typing import Any

from cachewatch.apis import parts
from cachewatch.apis.blocks import Role, text_part
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import Prompt, parameters
from cachewatch.apis.reply import Events, Reply, Usage
from cachewatch.apis.request import RequestBody
from cachewatch.text import name

_NO_SIGNATURE = b'"skip_thought_signature_validator"'


def _key(value: Object, camel: str) -> str:
    """The spelling that this object uses."""
    return camel if value.get(camel) is not None else re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", camel)


def _get(value: Any, camel: str) -> Any:
    return as_object(value).get(_key(as_object(value), camel))


def read_prompt(request: RequestBody) -> Prompt:
    def get(camel: str) -> Any:
        return request.get(_key(request.members, camel))

    # Google does not document the order. Tools first is assumed, as elsewhere.
    request.add("tools", tools)
    request.add(_key(request.members, "systemInstruction"), _system)
    request.add_history("contents", _content)
    generation, stored = get("generationConfig"), get("cachedContent")
    return Prompt(
        request.slots,
        parameters=parameters(
            {
                "cachedContent": stored,
                "toolConfig": get("toolConfig"),
                **{
                    f"generationConfig.{key}": _get(generation, key)
                    for key in ("thinkingConfig", "responseSchema", "responseJsonSchema", "mediaResolution")
                },
            },
        ),
        only_marked=dig(get("cacheControl"), "mode") == "OFF",
        has_unseen=bool(stored),
        restored=_NO_SIGNATURE in request.body,
    )


def tools(value: Any) -> Parts:
    entries = [(f"[{index}]", entry) for index, entry in enumerate(value)] if isinstance(value, list) else [("", value)]
    for path, entry in entries:
        for key, member in as_object(entry).items():
            if key in ("functionDeclarations", "function_declarations"):
                for index, function in enumerate(as_list(member)):
                    yield parts.definition(as_object(function), f"{path}.{key}[{index}]")
            elif member is not None:
                yield parts.builtin({key: member}, path, key)


def _system(value: Any) -> Parts:
    return _parts("system", value)


def _content(value: Any) -> Parts:
    return _parts(parts.role_of(as_object(value)), value)


def _parts(role: Role, content: Any) -> Parts:
    members = as_object(content).get("parts")
    if isinstance(content, str):
        yield text_part(role, content, "")
    elif isinstance(members, dict):
        yield from _part(role, members, ".parts")
    for index, part in enumerate(as_list(members)):
        yield from _part(role, as_object(part), f".parts[{index}]")


def _part(role: Role, part: Object, path: str) -> Parts:
    signature = _get(part, "thoughtSignature")
    if call := as_object(_get(part, "functionCall")):
        at = f"{path}.{_key(part, 'functionCall')}.args"
        yield parts.call(call.get("name"), call.get("id"), call.get("args"), at, signature)
    elif answer := as_object(_get(part, "functionResponse")):
        body, at = answer.get("response"), f"{path}.{_key(part, 'functionResponse')}.response"
        # The API demands an object, so clients wrap plain text in one of these keys.
        for wrapper in ("output", "result", "content"):
            if isinstance(body, dict) and len(body) == 1 and isinstance(body.get(wrapper), str):
                body, at = body[wrapper], f"{at}.{wrapper}"
        yield parts.result(answer.get("id"), body, at, answer.get("name"))
        for index, attached in enumerate(as_list(answer.get("parts"))):
            at = f"{path}.{_key(part, 'functionResponse')}.parts[{index}]"
            yield from parts.as_results(_part(role, as_object(attached), at), answer.get("id"))
    elif blob := as_object(_get(part, "inlineData") or _get(part, "fileData")):
        yield parts.attachment(role, as_text(_get(blob, "mimeType")), blob.get("data") or blob, path)
    elif part.get("thought"):
        yield parts.thinking(part.get("text"), signature, path)
    elif isinstance(part.get("text"), str):
        yield text_part(role, part["text"], f"{path}.text")
    else:
        yield parts.unknown(role, part, path)


def read_reply(events: Events) -> Reply:
    usage: Object = {}
    envelope: Object = {}
    called = []
    for event in events.mentioning(b'"promptTokenCount"', b'"functionCall"', b'"error"'):
        if count(event, "usageMetadata", "promptTokenCount"):
            usage = event["usageMetadata"]
        envelope |= event
        for candidate in as_list(event.get("candidates")):
            called += [name(dig(part, "functionCall", "name")) for part in as_list(dig(candidate, "content", "parts"))]
    return Reply(
        _usage(usage) if usage else None,
        model=name(envelope.get("modelVersion")),
        id=as_text(envelope.get("responseId")),
        failed=bool(envelope.get("error")),
        called=tuple(filter(None, called)),
        price_context={"service_tier": as_text(usage.get("serviceTier")).lower()},
    )


def _usage(usage: Object) -> Usage:
    def modality(key: str, wanted: str) -> int:
        return sum(count(entry, "tokenCount") for entry in as_list(usage.get(key)) if dig(entry, "modality") == wanted)

    return Usage(
        count(usage, "promptTokenCount"),
        count(usage, "cachedContentTokenCount"),
        output=count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
        reports_cache=True,  # Gemini leaves a zero out.
        units={
            "input_audio": max(0, modality("promptTokensDetails", "AUDIO") - modality("cacheTokensDetails", "AUDIO")),
            "output_audio": modality("candidatesTokensDetails", "AUDIO"),
            "output_image": modality("candidatesTokensDetails", "IMAGE"),
        },
    )
