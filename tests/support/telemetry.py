"""Spans and events of a small agent, and the calls and audits that they become."""

import base64
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from cachewatch.audit.auditor import Auditor
from cachewatch.telemetry.intake import Intake
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.settings import Settings

START = 1_798_000_000
HOLD_S = 10
MODEL = "claude-sonnet-4-5"
PRIVATE = "zebra crossing"
"""It is in every part of the prompt, and must be stored nowhere."""
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TASK = f"Find the nearest {PRIVATE}."


def system_text(number=0):
    """Its second line ticks with the number."""
    rules = "\n".join(f"Rule {rule}: wait at a {PRIVATE} until the road is clear." for rule in range(150))
    return f"You guide walkers.\nNow at the {PRIVATE}: 2026-12-23T04:26:{10 + number}Z\n{rules}"


def result_text(number):
    return f"Street {number} has a {PRIVATE}. " * 10


def tokens(number):
    return 2600 + 130 * number


def usage(number, cached=False, provider="anthropic"):
    """Of that round, which counts from 0."""
    read = tokens(number - 1) if cached and number else 0
    counts = {"input_tokens": tokens(number), "output_tokens": 20, "cache_read.input_tokens": read}
    if provider in ("anthropic", "aws.bedrock"):
        counts["cache_write.input_tokens"] = tokens(number) - read
    return {f"gen_ai.usage.{key}": value for key, value in counts.items()}


def content(number, ticks=False):
    messages = [{"role": "user", "parts": [{"type": "text", "content": TASK}]}]
    for turn in range(number):
        asked = {"type": "tool_call", "id": f"call_{turn}", "name": "locate", "arguments": {"city": "Oslo"}}
        answered = {"type": "tool_call_response", "id": f"call_{turn}", "response": result_text(turn)}
        messages += [{"role": "assistant", "parts": [asked]}, {"role": "tool", "parts": [answered]}]
    return {
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": system_text(number * ticks)}]),
        "gen_ai.input.messages": json.dumps(messages),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "locate", "parameters": SCHEMA}]),
    }


def chat(number, cached=False, provider="anthropic", model=MODEL, named=True):
    """The attributes of a call, without its content."""
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "gen_ai.response.finish_reasons": ["tool_call"],
        **({"gen_ai.response.id": f"msg_{number}"} if named else {}),
        **usage(number, cached, provider),
    }


def span(number, attributes, **fields):
    """Each round takes a second, in a trace of its own."""
    defaults = {
        "resource": {"service.name": "guide"},
        "scope": "instrumentation",
        "trace_id": f"{number + 1:032x}",
        "span_id": f"{number + 1:016x}",
        "start": START + 2.0 * number,
        "end": START + 2.0 * number + 1,
    }
    return TelemetryRecord(attributes=attributes, **defaults | fields)


def event(number, attributes, **fields):
    """A log record, at the end of that round."""
    defaults = {"trace_id": "", "span_id": "", "start": None, "is_event": True, "is_log": True}
    return span(number, attributes, **defaults | fields)


def without_usage(attributes):
    return {key: value for key, value in attributes.items() if "usage" not in key}


def ticking_rounds(rounds=3):
    return [span(number, chat(number) | content(number, ticks=True)) for number in range(rounds)]


def intake(memory_bytes=2**26):
    return Intake(Settings(HOLD_S, memory_bytes, 2**24, frozenset({"team"}), {}))


def calls_in(*entries):
    taken = intake()
    receipt = taken.add(entries, 0)
    assert not receipt.problem
    return list(taken.flush())


def audits_in(*entries, config=None):
    auditor = Auditor(config)
    return [auditor.audit_call(call) for call in calls_in(*entries)]


def counts_of(call):
    billed = call.reply.usage
    return billed.input_total, billed.cache_read, billed.cache_write, billed.output


def culprits_of(audits):
    return {(culprit.kind, culprit.path, culprit.line) for audit in audits for culprit in audit.cache.causes}


def _any_value(value):
    if isinstance(value, list):
        return {"arrayValue": {"values": [_any_value(element) for element in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    kind = {str: "stringValue", bool: "boolValue", int: "intValue", float: "doubleValue"}[type(value)]
    return {kind: str(value) if kind == "intValue" else value}


def _pairs(attributes):
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def as_otlp(records, spell_id=str):
    """A request in OTLP's JSON. All of the records are spans, or all are events."""
    request = {}
    for record in records:
        entry = {"traceId": spell_id(record.trace_id), "spanId": spell_id(record.span_id)}
        entry["attributes"] = _pairs(record.attributes)
        if record.is_event:
            names = "resourceLogs", "scopeLogs", "logRecords"
            entry["observedTimeUnixNano"] = str(int(record.end * 1000) * 10**6)
            entry |= {"eventName": record.name, "body": {} if record.body is None else _any_value(record.body)}
        else:
            names = "resourceSpans", "scopeSpans", "spans"
            entry["startTimeUnixNano"] = str(int(record.start * 1000) * 10**6)
            entry["endTimeUnixNano"] = int(record.end * 1000) * 10**6
            entry |= {"parentSpanId": spell_id(record.parent_id), "status": {"code": 2 if record.failed else 0}}
            entry["events"] = [{"name": it.name, "attributes": _pairs(it.attributes)} for it in record.events]
            entry["droppedEventsCount"] = int(record.lacks_events)
        scoped = {"scope": {"name": record.scope, "version": record.scope_version}, names[2]: [entry]}
        request.setdefault(names[0], []).append(
            {"resource": {"attributes": _pairs(record.resource)}, names[1]: [scoped]}
        )
    return request


def as_protobuf(records):
    request = as_otlp(records, lambda digits: base64.b64encode(bytes.fromhex(digits)).decode())
    kind = ExportLogsServiceRequest if records[0].is_event else ExportTraceServiceRequest
    return ParseDict(request, kind()).SerializeToString()


def chat_messages(number, ticks=False):
    messages = [{"role": "system", "content": system_text(number * ticks)}, {"role": "user", "content": TASK}]
    for turn in range(number):
        asked = {"id": f"call_{turn}", "type": "function", "function": {"name": "locate", "arguments": "{}"}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
        messages.append({"role": "tool", "tool_call_id": f"call_{turn}", "content": result_text(turn)})
    return messages


def agents_round(number, is_held=False):
    """The input and the reply of a round on the Responses API. With `is_held`, the server keeps the history."""

    def asked(turn):
        return {"type": "function_call", "call_id": f"call_{turn}", "name": "locate", "arguments": "{}"}

    items = [{"role": "user", "content": TASK}]
    for turn in range(number):
        items += [asked(turn), {"type": "function_call_output", "call_id": f"call_{turn}", "output": result_text(turn)}]
    response = {
        "object": "response",
        "id": f"resp_{number}",
        "model": "gpt-4.1",
        "instructions": system_text(number),
        "tools": [{"type": "function", "name": "locate", "parameters": SCHEMA}],
        "previous_response_id": f"resp_{number - 1}" if is_held and number else None,
        "output": [asked(number)],
        "usage": {"input_tokens": tokens(number), "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 20},
    }
    return items[-1:] if is_held else items, response


def litellm_payload(number, **members):
    messages = chat_messages(number, ticks=True)
    messages[-1]["cache_control"] = {"type": "ephemeral"}
    counts = {"prompt_tokens": tokens(number), "completion_tokens": 20}
    cache = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": tokens(number)}
    return {
        "id": f"chatcmpl-of-round-{number}",
        "call_type": "acompletion",
        "status": "success",
        "custom_llm_provider": "anthropic",
        "model": f"anthropic/{MODEL}",
        "model_group": "alias",
        "startTime": START + 2.0 * number,
        "endTime": START + 2.0 * number + 1,
        "metadata": {"usage_object": counts | cache},
        "messages": messages,
        "model_parameters": {"tools": [{"type": "function", "function": {"name": "locate", "parameters": SCHEMA}}]},
    } | members
