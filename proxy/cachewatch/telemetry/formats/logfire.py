"""Logfire's instrumentations. They follow the GenAI conventions, and keep more of the call under names of their own."""

from dataclasses import replace

from cachewatch.apis.jsonish import Object, as_list, as_object
from cachewatch.telemetry import dialogue
from cachewatch.telemetry.account import Account, Content
from cachewatch.telemetry.formats import genai
from cachewatch.telemetry.providers import is_claude
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.usage import provider_reply
from cachewatch.telemetry.values import from_json


def read(record: TelemetryRecord) -> Account | None:
    account = genai.read(record) if record.scope.startswith(genai.LOGFIRE) else None
    if account is None:
        return None
    response = as_object(from_json(record.first("response")))
    # Unlike the conventions' names, these state a zero.
    counts = {"usage": from_json(record.first("gen_ai.usage.raw", "usage"))}
    as_billed = provider_reply(response) or provider_reply(counts)
    reply = account.reply
    if as_billed:
        reply = replace(reply, usage=as_billed.usage, called=reply.called or as_billed.called, output=as_billed.output)
    return replace(account, reply=reply, content=account.content or _of_agents_sdk(record, account, response))


def _of_agents_sdk(record: TelemetryRecord, account: Account, response: Object) -> Content | None:
    if content := dialogue.echoed_by(response, from_json(record.first("raw_input"))):
        return content
    messages = list(map(as_object, as_list(from_json(record.first("input")))))
    for_claude = is_claude(account.model, account.provider)
    return dialogue.rebuilt("logfire", messages, from_json(record.first("tools")), for_claude=for_claude)
