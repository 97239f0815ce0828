"""The first stage: an exchange's bytes as a prompt and a reply, or the reason why it is no round."""

from dataclasses import replace
from typing import NamedTuple
from urllib.parse import urlsplit

from cachewatch.apis.blocks import Block
from cachewatch.apis.bookmarks import FindBookmarks
from cachewatch.apis.charges import with_header_cost
from cachewatch.apis.identity import Identity, read_identity
from cachewatch.apis.prompt import Prompt, Slot
from cachewatch.apis.registry import Api, find_api, model_in
from cachewatch.apis.reply import Events, Reply
from cachewatch.apis.request import ParseMemory, RequestBody
from cachewatch.errors import OverLimit, Unparsed
from cachewatch.exchange import Exchange
from cachewatch.records import Record
from cachewatch.text import name
from cachewatch.wire.coding import decode

MAX_ORIGIN_CHARS = 200


class NotARound(Exception):
    """A probe, a token count or an error: relayed, but no part of any conversation."""


class FailedCall(NotARound):
    """A call to a model that was not billed. It still belongs to a conversation."""

    def __init__(self, reason: str, error: str) -> None:
        super().__init__(reason)
        self.error = error


class StillRunning(NotARound):
    """A call in the background, whose reply the client will fetch later."""

    def __init__(self, reply_id: str) -> None:
        super().__init__("it runs in the background, and counts when its reply is fetched")
        self.reply_id = reply_id


class Address(NamedTuple):
    api: Api
    host: str
    path: str
    origin: str


class Reading(Record, frozen=True):
    exchange: Exchange
    api: Api
    host: str
    origin: str
    """The start of the URL, which tells one provider's prices from another's."""
    requested_model: str
    request: RequestBody
    identity: Identity
    prompt: Prompt
    reply: Reply
    events: Events
    reply_slots: list[Slot]
    """The reply, where the server adds it to a history that it holds."""

    @property
    def unsealed(self) -> list[Block]:
        """The blocks that lack their facts, whether or not the model sees them."""
        blocks = [slot.block for slot in self.prompt.slots + self.reply_slots if not slot.block.facts]
        schema = self.prompt.schema
        return [*blocks, schema] if schema and not schema.facts else blocks

    @property
    def model(self) -> str:
        return self.reply.model or self.requested_model

    @property
    def error(self) -> str | None:
        """Many clients leave as soon as they have the last event, which is no error."""
        if self.reply.failed:
            return "stream_error"
        is_cut = self.events.is_stream and not self.events.holds(self.api.last_words)
        is_partial = is_cut if self.events.is_stream else self.reply.usage is None
        if self.exchange.outcome != "complete" and is_partial:
            return self.exchange.outcome
        if is_cut:
            return "no_last_event"
        return "unreadable_reply" if self.reply.usage is None and self.events.is_unreadable else None


def read_exchange(
    exchange: Exchange, memory: ParseMemory, limit_bytes: int, find_bookmarks: FindBookmarks | None = None
) -> Reading:
    api, host, path, origin = address_of(exchange)
    check_answered(exchange)
    body = _decoded(exchange.request_body, exchange.request_headers, limit_bytes)
    request = api.request(body, exchange.request_headers, path, memory, find_bookmarks)
    prompt = api.read_prompt(request)
    events = events_of(exchange, limit_bytes)
    reply = reply_of(api, events, exchange)
    if prompt.in_background and reply.progress == "running" and reply.id:
        raise StillRunning(reply.id)
    if reply.usage is None and reply.failed:
        raise FailedCall("the reply is an error", "stream_error")
    if reply.usage is None and not prompt.slots:
        raise Unparsed("the body holds no prompt")
    if prompt.is_probe:
        raise NotARound("a probe")
    return Reading(
        exchange,
        api,
        host,
        origin,
        prompt.model or model_in(path),
        request,
        read_identity(request),
        prompt,
        reply,
        events,
        reply_slots_of(api, prompt, reply, memory),
    )


def address_of(exchange: Exchange) -> Address:
    try:
        url = urlsplit(exchange.url)
    except ValueError:
        raise Unparsed("the URL is not valid") from None
    api = find_api(url.path, exchange.api) if exchange.method.upper() == "POST" else None
    if api is None:
        raise NotARound("not a call to a model")
    return Address(api, name(url.hostname), url.path, _origin(exchange.url))


def _origin(url: str) -> str:
    """Up to the first segment of the path, as in `https://openrouter.ai/api`."""
    without_query = url.partition("?")[0]
    return "/".join(without_query.split("/")[:4])[:MAX_ORIGIN_CHARS]


def check_answered(exchange: Exchange) -> None:
    status, outcome = exchange.status, exchange.outcome
    if status is None and outcome != "complete":
        raise FailedCall("no reply arrived", outcome)
    if status is not None and not 200 <= status < 300:
        # Where no reply began, the status is the relay's own.
        was_answered = outcome == "complete" or bool(exchange.response_headers)
        raise FailedCall(f"the upstream answered {status}", f"status_{status}" if was_answered else outcome)


def events_of(exchange: Exchange, limit_bytes: int) -> Events:
    return Events(_decoded(exchange.response_body, exchange.response_headers, limit_bytes))


def reply_of(api: Api, events: Events, exchange: Exchange) -> Reply:
    reply = api.read_reply(events)
    usage = reply.usage and with_header_cost(reply.usage, exchange.response_headers)
    return reply if usage is reply.usage else replace(reply, usage=usage)


def recover_text(reading: Reading, memory: ParseMemory) -> None:
    """Parses what a bookmark skipped, if its text is gone. The blocks are the same objects, and get it back."""
    if any(slot.block.recent is None for slot in reading.prompt.slots):
        request = reading.request
        reading.api.read_prompt(reading.api.request(request.body, request.headers, request.path, memory))


def reply_slots_of(api: Api, prompt: Prompt, reply: Reply, memory: ParseMemory) -> list[Slot]:
    if not (prompt.server_keeps_reply and api.read_output and reply.output):
        return []
    return list(memory.items.parse(reply.output, "", api.read_output, opens_prompt=False).slots)


def _decoded(body: bytes, headers: dict[str, str], limit_bytes: int) -> bytes:
    if len(body) > limit_bytes:
        raise OverLimit(f"a body is larger than limits.body_bytes ({limit_bytes:,})")
    return decode(body, headers.get("content-encoding", ""), limit_bytes)
