"""Gemini generateContent. It accepts every key in camelCase and in snake_case.

Code Assist, which Gemini CLI uses with a Google login, wraps the same bodies in `request` and `response`.
"""

import re
from typing import Any

from cachewatch.apis import parts
from cachewatch.apis.blocks import Role, text_part
from cachewatch.apis.charges import with_stated_cost
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import Prompt, parameters
from cachewatch.apis.reply import Events, Reply, Usage
from cachewatch.apis.request import RequestBody
from cachewatch.text import name

_NO_SIGNATURE = b'"skip_thought_signature_validator"'
_TIER_OF_TRAFFIC = {"ON_DEMAND_FLEX": "flex", "ON_DEMAND_PRIORITY": "priority"}
"""Vertex AI's names for the service tiers."""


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
        model="" if "/models/" in request.path else name(get("model")).removeprefix("models/"),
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
    is_grounded = False
    for outer in events.mentioning(b'"promptTokenCount"', b'"functionCall"', b'"groundingMetadata"', b'"error"'):
        event = as_object(outer.get("response")) or outer
        if count(event, "usageMetadata", "promptTokenCount"):
            usage = event["usageMetadata"]
        envelope |= event
        for candidate in as_list(event.get("candidates")):
            called += [name(dig(part, "functionCall", "name")) for part in as_list(dig(candidate, "content", "parts"))]
            is_grounded |= _is_grounded(as_object(dig(candidate, "groundingMetadata")))
    tier = _TIER_OF_TRAFFIC.get(as_text(usage.get("trafficType"))) or as_text(usage.get("serviceTier")).lower()
    return Reply(
        _usage(usage, is_grounded) if usage else None,
        model=name(envelope.get("modelVersion")),
        id=as_text(envelope.get("responseId")),
        failed=bool(envelope.get("error")),
        called=tuple(filter(None, called)),
        price_context={"service_tier": tier},
    )


def _is_grounded(metadata: Object) -> bool:
    """A page that the prompt links to gives metadata too, but no query and no place."""
    places = (dig(chunk, "maps") for chunk in as_list(metadata.get("groundingChunks")))
    return bool(metadata.get("webSearchQueries")) or any(places)


def tool_use_passes(tokens: int, is_grounded: bool) -> tuple[tuple[str, Usage], ...]:
    """What Google's own tools feed back is billed as input, unless it comes from Search or Maps.

    Source: litellm 1.114.2, which cites ai.google.dev/gemini-api/docs/pricing. Checked 2026-12-25.
    """
    return (("", Usage(tokens)),) if tokens and not is_grounded else ()


def _usage(usage: Object, is_grounded: bool) -> Usage:
    def modality(key: str, wanted: str) -> int:
        return sum(count(entry, "tokenCount") for entry in as_list(usage.get(key)) if dig(entry, "modality") == wanted)

    counted = Usage(
        count(usage, "promptTokenCount"),
        count(usage, "cachedContentTokenCount"),
        output=count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount"),
        reports_cache=True,  # Gemini leaves a zero out.
        unlisted=tool_use_passes(count(usage, "toolUsePromptTokenCount"), is_grounded),
        units={
            "input_audio": max(0, modality("promptTokensDetails", "AUDIO") - modality("cacheTokensDetails", "AUDIO")),
            "output_audio": modality("candidatesTokensDetails", "AUDIO"),
            "output_image": modality("candidatesTokensDetails", "IMAGE"),
        },
    )
    return with_stated_cost(counted, usage)
