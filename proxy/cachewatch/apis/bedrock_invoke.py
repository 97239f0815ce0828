"""Bedrock InvokeModel: an envelope around each vendor's own format."""

from typing import Any

from cachewatch.apis import anthropic, bedrock_converse, openai_chat
from cachewatch.apis.blocks import text_part
from cachewatch.apis.jsonish import as_list, as_object, as_text, count
from cachewatch.apis.parts import Parts
from cachewatch.apis.prompt import Prompt
from cachewatch.apis.reply import Events, Reply, Usage
from cachewatch.apis.request import RequestBody

_METRICS = "amazon-bedrock-invocationMetrics"


def read_prompt(request: RequestBody) -> Prompt:
    members = request.members
    if "messages" not in members:
        request.add("prompt", _plain)
        request.add("inputText", _plain)
        return Prompt(request.slots)
    if "anthropic_version" in members:
        return anthropic.read_prompt(request)
    is_nova = "nova" in request.path or not {"schemaVersion", "inferenceConfig"}.isdisjoint(members)
    return bedrock_converse.read_prompt(request) if is_nova else openai_chat.read_prompt(request)


def _plain(value: Any) -> Parts:
    yield text_part("user", as_text(value), "")


def read_reply(events: Events) -> Reply:
    for read in (anthropic.read_reply, bedrock_converse.read_reply, openai_chat.read_reply):
        reply = read(events)
        if reply.usage:
            return reply
    usage = None
    for event in events.mentioning(_METRICS.encode(), b'"prompt_token_count"', b'"inputTextTokenCount"'):
        if _METRICS in event:
            usage = bedrock_converse.read_usage(as_object(event[_METRICS]), "inputTokenCount", "outputTokenCount")
        elif llama := count(event, "prompt_token_count"):
            usage = Usage(llama, output=count(event, "generation_token_count"))
        elif titan := count(event, "inputTextTokenCount"):
            usage = Usage(titan, output=sum(count(result, "tokenCount") for result in as_list(event.get("results"))))
    return Reply(usage, failed=reply.failed)
