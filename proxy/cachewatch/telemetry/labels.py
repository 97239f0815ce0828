"""Whose call it is: the app, the session, the user and the tags, under each emitter's names for them."""

from collections.abc import Collection, Iterable
from typing import Any

from cachewatch import tags
from cachewatch.apis.jsonish import Object, as_list, as_object, as_text, dig
from cachewatch.exchange import DEFAULT_APP
from cachewatch.telemetry.account import Labels, Origin
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.values import from_json, from_repr
from cachewatch.text import name

_OWN_TAGS = "cachewatch.tag."
_METADATA_PREFIXES = ("traceloop.association.properties.", "ai.settings.context.", "ai.telemetry.metadata.")
_RESOURCE_METADATA = {
    "deployment.environment": "environment",
    "deployment.environment.name": "environment",
    "service.version": "version",
}
_SESSION_KEYS = ("session_id", "sessionId", "conversation_id", "conversationId", "thread_id")
_SESSION_HEADERS = ("x-litellm-session-id", "x-claude-code-session-id")
_USER_KEYS = ("user_id", "userId")


def origin_of(record: TelemetryRecord) -> Origin:
    resource = record.resource
    service = name(resource.get("service.name"))
    instance = (label(resource.get(key)) for key in ("service.instance.id", "host.name", "process.pid"))
    return Origin(
        emitter=name(record.scope),
        app=DEFAULT_APP if not service or service.startswith("unknown_service") else service,
        instance="/".join(instance),
        trace_id=name(record.trace_id),
        span_id=record.span_id,
        parent_id=record.parent_id,
        is_event=record.is_event,
        start=record.start,
        end=record.end,
    )


def labels_of(record: TelemetryRecord, tag_keys: Collection[str]) -> Labels:
    metadata = {_RESOURCE_METADATA.get(key, key): value for key, value in record.resource.items()}
    if record.resource.get("service.version") == f"v{record.resource.get('process.runtime.version')}":
        del metadata["version"]  # Gemini CLI gives that of Node.js as its own.
    metadata |= record.attributes
    metadata |= pairs_in(as_list(record.attributes.get("tag.tags")))
    metadata |= as_object(from_json(record.attributes.get("metadata")))
    for prefix in _METADATA_PREFIXES:
        metadata |= record.under(prefix)
    own = [(key.removeprefix(_OWN_TAGS), label(value)) for key, value in metadata.items() if key.startswith(_OWN_TAGS)]
    stated = Labels(
        session=label(record.first("gen_ai.conversation.id", "session.id")),
        user=label(record.first("user.id", "enduser.id", "llm.user")),
        agent=label(record.first("gen_ai.agent.name", "ai.telemetry.functionId")),
        tags=tags.usable(own),
    )
    requester = requester_labels(from_repr(record.first("metadata.requester_metadata")), tag_keys)
    return stated.over(requester).over(in_metadata(metadata, tag_keys))


def in_metadata(metadata: Object, tag_keys: Collection[str]) -> Labels:
    """Metadata can hold anything, prompts included, so only the listed keys become tags."""

    def first(keys: Iterable[str]) -> str:
        return next(filter(None, (label(metadata.get(key)) for key in keys)), "")

    chosen = [(key, label(value)) for key, value in metadata.items() if key.lower() in tag_keys]
    return Labels(session=first(_SESSION_KEYS), user=first(_USER_KEYS), tags=tags.usable(chosen))


def requester_labels(requester: Any, tag_keys: Collection[str]) -> Labels:
    """From the metadata and headers that a client of LiteLLM sent."""
    headers = {key: as_text(value) for key, value in as_object(dig(requester, "headers")).items()}
    session = next(filter(None, map(headers.get, _SESSION_HEADERS)), "")
    stated = Labels(session=name(session), tags=tags.of_request(headers, {}))
    metadata = pairs_in(headers.get("x-litellm-tags", "").split(",")) | as_object(requester)
    return stated.over(in_metadata(metadata, tag_keys))


def pairs_in(texts: Iterable[Any]) -> Object:
    """Of tags that are written `team:payments` or `team=payments`."""
    pairs = (as_text(text).replace("=", ":", 1).partition(":") for text in texts)
    return {key.strip(): value for key, _, value in pairs if value}


def label(value: Any) -> str:
    return name(str(value) if isinstance(value, int | float) else value)
