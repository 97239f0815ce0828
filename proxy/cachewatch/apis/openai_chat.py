"""OpenAI Chat Completions, with the usage dialects of compatible vendors."""

from typing import Any

from cachewatch.apis import openai_common as common
from cachewatch.apis import parts
from cachewatch.apis.charges import with_stated_cost
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, compact, count, dig
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import Prompt, parameters, unless_default
from cachewatch.apis.reply import Events, Reply, Usage
from cachewatch.apis.request import RequestBody
from cachewatch.text import name

_DETAILS = "prompt_tokens_details"
_READ_FIELDS = (
    (_DETAILS, "cached_tokens"),
    ("prompt_cache_hit_tokens",),
    ("num_cached_tokens",),
    ("cached_tokens",),
    ("cache_read_input_tokens",),
)
_WRITE_FIELDS = (
    (_DETAILS, "cache_write_tokens"),
    (_DETAILS, "cache_creation_input_tokens"),
    ("cache_creation_input_tokens",),
)


def read_prompt(request: RequestBody) -> Prompt:
    request.add("tools", common.tools)
    request.add("functions", common.tools)
    request.add_history("messages", _message)
    get = request.get
    automatic = get("cache_control")
    return Prompt(
        request.slots,
        model=name(get("model")),
        parameters=parameters(
            {
                **common.shared_parameters(request),
                "response_format": unless_default(get("response_format"), {"type": "text"}),
                "reasoning_effort": get("reasoning_effort"),
                "verbosity": unless_default(get("verbosity"), "medium"),
                "tool_choice": common.tool_choice(request),
                "reasoning": get("reasoning"),
                "thinking": get("thinking"),
                "chat_template_kwargs": get("chat_template_kwargs"),
            },
        ),
        automatic_breakpoint_s=parts.lifetime(dig(automatic, "ttl")) if automatic else None,
        schema=request.schema(dig(get("response_format"), "json_schema")),
        only_marked=common.only_marked(request),
        lifetime_s=common.lifetime_s(request),
        cache_key=as_text(get("prompt_cache_key")),
        has_unseen=get("web_search_options") is not None or bool(get("plugins")),
    )


def _message(value: Any) -> Parts:
    if not isinstance(value, dict):
        yield parts.unknown("user", value, "")
        return
    if value.get("role") in ("tool", "function"):
        yield from common.tool_output(value.get("tool_call_id") or value.get("name"), value.get("content"), ".content")
    else:
        key = next((key for key in ("reasoning_content", "reasoning", "reasoning_details") if value.get(key)), None)
        if key:
            details = value.get("reasoning_details")
            yield parts.thinking(value[key], compact(details) if details else "", f".{key}")
        yield from common.content(parts.role_of(value), value.get("content"), ".content")
    for index, call in enumerate(map(as_object, as_list(value.get("tool_calls")))):
        kind, field = ("custom", "input") if call.get("custom") else ("function", "arguments")
        path = f".tool_calls[{index}].{kind}.{field}"
        yield parts.call(dig(call, kind, "name"), call.get("id"), dig(call, kind, field), path)
        yield from parts.markers(call)
    if legacy := as_object(value.get("function_call")):
        yield parts.call(legacy.get("name"), legacy.get("name"), legacy.get("arguments"), ".function_call.arguments")
    yield from parts.markers(value)


def read_reply(events: Events) -> Reply:
    usage: Object = {}
    envelope: Object = {}
    usage_of_choice: dict[int, Object] = {}
    called = []
    ran_tools = False
    for event in events.mentioning(b'"prompt_tokens"', b'"name"', b'"error"', b'"executed_tools"'):
        usage = as_object(event.get("usage") or dig(event, "x_groq", "usage")) or usage
        envelope |= {key: value for key, value in event.items() if value}
        for choice in as_list(event.get("choices")):
            if stated := as_object(dig(choice, "usage")):
                usage_of_choice[count(choice, "index")] = stated
            message = dig(choice, "message") or dig(choice, "delta")
            ran_tools |= bool(dig(message, "executed_tools"))
            for call in as_list(dig(message, "tool_calls")):
                called.append(name(dig(call, "function", "name") or dig(call, "custom", "name")))
    if "prompt_tokens" not in usage and usage_of_choice:
        usage = _joined(list(usage_of_choice.values()))
    if "cost" in envelope:  # Venice states it beside the usage.
        usage = {"cost": envelope["cost"]} | usage
    return Reply(
        _usage(usage, ran_tools or bool(usage.get("server_tool_use"))) if "prompt_tokens" in usage else None,
        model=name(envelope.get("model")),
        id=as_text(envelope.get("id")),
        failed="error" in envelope,
        called=tuple(filter(None, called)),
        served_by=name(envelope.get("provider")),
        price_context={"service_tier": as_text(envelope.get("service_tier"))},
    )


def _joined(usages: list[Object]) -> Object:
    """Moonshot states the usage in each choice. They share one prompt."""
    first, *others = usages
    more_output = sum(count(usage, "completion_tokens") for usage in others)
    return first | {key: count(first, key) + more_output for key in ("completion_tokens", "total_tokens")}


def _usage(usage: Object, summed: bool) -> Usage:
    prompt, output, total = (count(usage, key) for key in ("prompt_tokens", "completion_tokens", "total_tokens"))
    read = next(filter(None, (count(usage, *keys) for keys in _READ_FIELDS)), 0)
    write = next(filter(None, (count(usage, *keys) for keys in _WRITE_FIELDS)), 0)
    audio = count(usage, _DETAILS, "audio_tokens")
    if total == prompt + audio + output:  # Mistral leaves audio out of the prompt.
        prompt += audio
    output = max(output, total - prompt)  # xAI and Gemini leave reasoning out of the completion.
    if read > prompt:  # Grok on Azure leaves reads out of the prompt.
        prompt += read
    split = dig(usage, _DETAILS, "cache_creation_token_details") or usage.get("cache_creation")
    counted = Usage(
        prompt,
        read,
        write,
        output,
        cache_write_long=count(split, "ephemeral_1h_input_tokens") if split else None,
        reports_cache=any(dig(usage, *keys) is not None for keys in _READ_FIELDS),
        reasoning=count(usage, "completion_tokens_details", "reasoning_tokens"),
        summed=summed,
        units={"input_audio": audio, "output_audio": count(usage, "completion_tokens_details", "audio_tokens")},
    )
    return with_stated_cost(counted, usage)
