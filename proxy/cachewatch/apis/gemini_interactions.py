"""Gemini's Interactions API, as google-genai 3.12.0 speaks it. The server can hold the history.

A history is a list of steps. Earlier revisions sent turns with a role, and called the reply's steps `outputs`.
"""

import json
from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from cachewatch.apis import gemini, parts
from cachewatch.apis.blocks import Role, text_part
from cachewatch.apis.charges import with_stated_cost
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, count, dig, without
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import Prompt, parameters, unless_default
from cachewatch.apis.reply import Events, Reply, Usage, progress_of
from cachewatch.apis.request import RequestBody
from cachewatch.text import name, printable

_ROLE_OF_STEP: dict[str, Role] = {"user_input": "user", "model_output": "assistant", "system_input": "system"}
_SENT_BY_CLIENT = ("user_input", "system_input", "function_result")
"""A stored interaction lists these among its steps too."""
_MEDIA = ("image", "audio", "video", "document")
_GROUNDINGS = ("google_search", "google_maps")


def read_prompt(request: RequestBody) -> Prompt:
    request.add("tools", _tools)
    request.add("system_instruction", _system)
    request.add_history("input", _input)
    get = request.get
    generation, stored, caching = get("generation_config"), get("cached_content"), get("cache_control")
    return Prompt(
        request.slots,
        model=name(get("model") or get("agent")).removeprefix("models/"),
        parameters=parameters(
            {
                "cachedContent": stored,
                "generation_config.tool_choice": unless_default(dig(generation, "tool_choice"), "auto"),
                "generation_config.thinking_level": dig(generation, "thinking_level"),
                "response_format": get("response_format"),
            },
        ),
        only_marked="off" in (caching, dig(caching, "mode")),
        continues=printable(as_text(get("previous_interaction_id"))),
        has_unseen=bool(stored or get("agent")),
        server_keeps_reply=get("store") is not False,
        in_background=get("background") is True,
    )


def _tools(value: Any) -> Parts:
    for index, tool in enumerate(map(as_object, as_list(value))):
        if tool.get("type") not in (None, "function"):
            yield parts.builtin(tool, f"[{index}]", tool.get("name") or tool["type"])
        elif not tool.get("defer_loading"):
            yield parts.definition(tool, f"[{index}]")


def _system(value: Any) -> Parts:
    return _content("system", value, "")


def _input(value: Any) -> Parts:
    return _content("user", value, "")


def output_steps(value: Any) -> Parts:
    return _content("assistant", value, "")


def _content(role: Role, value: Any, path: str) -> Parts:
    if isinstance(value, str):
        yield text_part(role, value, path)
    elif isinstance(value, list):
        for index, element in enumerate(value):
            yield from _content(role, element, f"{path}[{index}]")
    elif isinstance(value, dict):
        yield from _step(role, value, path)
    elif value is not None:
        yield parts.unknown(role, value, path)


def _step(role: Role, step: Object, path: str) -> Parts:
    kind = as_text(step.get("type"))
    if kind in _ROLE_OF_STEP or "role" in step:
        yield from _content(_ROLE_OF_STEP.get(kind) or parts.role_of(step), step.get("content"), f"{path}.content")
        if changed_tools := {key: step[key] for key in ("added_tools", "removed_tools") if step.get(key)}:
            yield parts.unknown("system", changed_tools, path)
    elif kind == "text":
        yield text_part(role, as_text(step.get("text")), f"{path}.text")
    elif kind == "thought":
        # Its summary is for people. The model reads the signature.
        yield parts.thinking("", step.get("signature"), path)
    elif kind in _MEDIA:
        yield parts.attachment(role, kind, step.get("data") or without(step, "type"), path)
    elif kind.endswith("_call"):
        yield parts.call(_tool_name(step), step.get("id"), step.get("arguments"), f"{path}.arguments")
    elif kind == "function_result" and isinstance(step.get("result"), list):
        yield from parts.as_results(_content("user", step["result"], f"{path}.result"), step.get("call_id"))
    elif kind.endswith("_result"):
        result = parts.result(step.get("call_id"), step.get("result"), f"{path}.result")
        yield replace(result, by_provider=kind != "function_result")
    else:
        yield parts.unknown(role, step, path)


def _tool_name(step: Object) -> str:
    return name(step.get("name") or as_text(step.get("type")).removesuffix("_call"))


def read_reply(events: Events) -> Reply:
    interaction: Object = {}
    usage: Object = {}
    streamed = _StreamedSteps()
    failed = False
    for event in events.mentioning(b"{"):
        failed |= bool(event.get("error"))
        latest = as_object(event.get("interaction")) or event
        usage = as_object(latest.get("usage") or dig(event, "metadata", "total_usage")) or usage
        if "index" in event:
            streamed.add(event)
        else:
            interaction |= {key: value for key, value in latest.items() if value}
    stated = as_list(interaction.get("steps") or interaction.get("outputs")) or streamed.steps()
    steps = [step for step in map(as_object, stated) if step.get("type") not in _SENT_BY_CLIENT]
    return Reply(
        _usage(usage) if count(usage, "total_input_tokens") else None,
        model=name(interaction.get("model")).removeprefix("models/"),
        id=as_text(interaction.get("id")),
        failed=failed or interaction.get("status") == "failed",
        called=tuple(_tool_name(step) for step in steps if as_text(step.get("type")).endswith("_call")),
        price_context={"service_tier": as_text(interaction.get("service_tier"))},
        output=json.dumps(steps).encode(),
        progress=progress_of(interaction.get("status")),
    )


class _StreamedSteps:
    """The last event of a stream need not repeat the steps, so they are put together from their pieces."""

    def __init__(self) -> None:
        self._steps: defaultdict[int, Object] = defaultdict(dict)
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, event: Object) -> None:
        index, delta = count(event, "index"), as_object(event.get("delta"))
        step = self._steps[index]
        step |= as_object(event.get("step") or event.get("content"))
        if delta.get("type") == "text":
            self._pieces[index, "text"].append(as_text(delta.get("text")))
        elif delta.get("type") == "arguments_delta":
            self._pieces[index, "arguments"].append(as_text(delta.get("arguments")))
        else:
            step |= without(delta, "type", "content")

    def steps(self) -> list[Object]:
        for (index, member), pieces in self._pieces.items():
            step, text = self._steps[index], "".join(pieces)
            if step.get("type") == "model_output":
                step["content"] = [*as_list(step.get("content")), {"type": "text", "text": text}]
            else:
                step[member] = text
        return [step for step in self._steps.values() if "type" in step]


def _usage(usage: Object) -> Usage:
    def modality(key: str, wanted: str) -> int:
        return sum(count(entry, "tokens") for entry in as_list(usage.get(key)) if dig(entry, "modality") == wanted)

    total, first_pass = count(usage, "total_input_tokens"), count(usage, "initial_input_tokens")
    groundings = as_list(usage.get("grounding_tool_count"))
    is_grounded = any(dig(entry, "type") in _GROUNDINGS and count(entry, "count") for entry in groundings)
    audio = modality("input_tokens_by_modality", "audio") - modality("cached_tokens_by_modality", "audio")
    counted = Usage(
        total,
        count(usage, "total_cached_tokens"),
        output=count(usage, "total_output_tokens") + count(usage, "total_thought_tokens"),
        reports_cache=True,
        summed=0 < first_pass < total,
        unlisted=gemini.tool_use_passes(count(usage, "total_tool_use_tokens"), is_grounded),
        units={
            "input_audio": max(0, audio),
            "output_audio": modality("output_tokens_by_modality", "audio"),
            "output_image": modality("output_tokens_by_modality", "image"),
        },
    )
    return with_stated_cost(counted, usage)
