"""LiteLLM's standard logging payload, which its `generic_api` callback posts. Its spans repeat parts of it."""

import base64
import math
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from cachewatch.apis.clients import client_of
from cachewatch.apis.identity import Identity
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.apis.prompt import Unrecorded
from cachewatch.apis.reply import Reply, Usage
from cachewatch.errors import Unparsed
from cachewatch.telemetry import dialogue
from cachewatch.telemetry.account import Account, Authority, Content, Labels, Origin, reply_id, span_of_time
from cachewatch.telemetry.labels import in_metadata, label, pairs_in, requester_labels
from cachewatch.telemetry.providers import address_in, is_claude
from cachewatch.telemetry.record import LAST_SECOND
from cachewatch.telemetry.usage import provider_reply
from cachewatch.text import name

CLIENT = "litellm"
_CALL_TYPES = ("completion", "responses", "anthropic_messages", "generate_content", "pass_through", "passthrough")
_BAD_TIME = "a time must be in seconds since the epoch, or in ISO 8601"
_ROUTES = ("converse/", "invoke/", "responses/")


def is_payload(value: Any) -> bool:
    return isinstance(value, dict) and "call_type" in value and ("startTime" in value or "litellm_call_id" in value)


def is_call(call_type: Any) -> bool:
    """Most types come in several forms, such as `completion`, `acompletion` and `text_completion`."""
    return any(kind in as_text(call_type) for kind in _CALL_TYPES)


def read(payload: Any, tag_keys: Collection[str]) -> Account | None:
    if not is_payload(payload):
        raise Unparsed("not a logging payload of LiteLLM")
    # What LiteLLM answers from its own cache never reaches a provider.
    if payload.get("cache_hit") in (True, "True"):
        return None
    metadata, provider = as_object(payload.get("metadata")), name(payload.get("custom_llm_provider"))
    model, origin = real_model(payload.get("model"), provider), _origin(payload, metadata)
    answer = provider_reply(as_object(payload.get("response"))) or Reply()
    usage = usage_of(metadata.get("usage_object"), model) or answer.usage or usage_of(payload, model)
    # LiteLLM adds types often. One that is not known is a call if a model wrote something.
    if not is_call(payload["call_type"]) and not (usage and usage.output):
        return None
    if usage is None and (dig(metadata, "usage_object", "prompt_tokens") or payload.get("prompt_tokens")):
        raise Unparsed("`prompt_tokens` must be a positive number")
    failed = payload.get("status") == "failure"
    if failed and usage and not usage.output:
        usage = None  # Only a stream that broke off has been billed.
    gateway_id = reply_id(payload.get("id") or payload.get("litellm_call_id"))
    first_byte = _time(payload.get("completionStartTime")) if payload.get("stream") else None
    return Account(
        origin=origin,
        reply=replace(
            answer, usage=with_cost(usage, payload.get("response_cost")), model=model, id=provider_id(gateway_id)
        ),
        model=model,
        provider=provider,
        address=address_in(payload.get("api_base")),
        content=_content(payload, is_claude(model, provider)),
        authority=Authority.GATEWAY,
        gateway_id=gateway_id,
        first_byte_s=span_of_time(first_byte - origin.start) if first_byte and origin.start else None,
        awaits_tool=bool(answer.called),
        failed=failed,
        identity=Identity(client=client_of({"user-agent": as_text(payload.get("user_agent"))}) or CLIENT),
        labels=_labels(payload, metadata, tag_keys),
    )


def real_model(value: Any, provider: str) -> str:
    """Without the prefixes that tell LiteLLM where to send it."""
    model = name(value).removeprefix(f"{provider}/")
    for route in _ROUTES:
        model = model.removeprefix(route)
    return model


def usage_of(counts: Any, model: str) -> Usage | None:
    reply = provider_reply({"usage": counts})
    if reply is None or reply.usage is None:
        return None
    # Gemini leaves a zero out, and LiteLLM passes that on as null.
    return replace(reply.usage, reports_cache=True) if "gemini" in model else reply.usage


def provider_id(gateway_id: str) -> str:
    """For the Responses API, LiteLLM packs the provider's id into its own."""
    try:
        packed = base64.b64decode(gateway_id.removeprefix("resp_"), validate=True).decode()
    except ValueError:
        return ""
    return reply_id(packed.partition(";response_id:")[2])


def with_cost(usage: Usage | None, cost: Any) -> Usage | None:
    """LiteLLM states zero for a model whose price it does not know."""
    if usage is None or not isinstance(cost, float) or not 0 < cost < math.inf:
        return usage
    return replace(usage, charged_usd=cost)


def _origin(payload: Object, metadata: Object) -> Origin:
    headers = as_object(dig(metadata, "requester_metadata", "headers"))
    names = headers.get("x-cachewatch-app"), metadata.get("user_api_key_alias"), metadata.get("user_api_key_team_alias")
    return Origin(
        emitter="litellm-log",
        app=next(filter(None, map(name, names)), CLIENT),
        instance=name(payload.get("requester_ip_address")),
        start=_time(payload.get("startTime")),
        end=_time(payload.get("endTime")),
    )


def _time(value: Any) -> float | None:
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            raise Unparsed(_BAD_TIME) from None
        value = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if value is None:
        return None
    if not isinstance(value, int | float) or not 0 < value < LAST_SECOND:
        raise Unparsed(_BAD_TIME)
    return float(value)


def _labels(payload: Object, metadata: Object, tag_keys: Collection[str]) -> Labels:
    stated = Labels(session=label(payload.get("session_id")), user=label(payload.get("end_user")))
    tagged = in_metadata(pairs_in(as_list(payload.get("request_tags"))), tag_keys)
    return stated.over(requester_labels(metadata.get("requester_metadata"), tag_keys)).over(tagged)


def _content(payload: Object, for_claude: bool) -> Content | None:
    messages, settings = as_list(payload.get("messages")), as_object(payload.get("model_parameters"))
    if not all(isinstance(message, dict) for message in messages):
        return None
    tools = settings.get("tools", [] if "model_parameters" in payload else None)
    if messages and "responses" in as_text(payload["call_type"]):
        content = dialogue.verbatim("openai-responses", settings | {"input": messages})
        # Without instructions in the log, it is not known whether any were sent.
        unrecorded: frozenset[Unrecorded] = frozenset(() if "instructions" in settings else ("system",))
        return content and content._replace(layout="litellm", unrecorded=unrecorded, is_verbatim=False)
    if settings.get("system") and messages and messages[0].get("role") != "system":
        messages = [{"role": "system", "content": settings["system"]}, *messages]
    return dialogue.rebuilt("litellm", messages, tools, for_claude=for_claude, has_markers=True, settings=settings)
