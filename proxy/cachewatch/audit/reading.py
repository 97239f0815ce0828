"""The first stage: an exchange's bytes as a prompt and a reply, or the reason why it is no round."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from cachewatch.apis.blocks import Block
from cachewatch.apis.bookmarks import FindBookmarks
from cachewatch.apis.identity import Identity, read_identity
from cachewatch.apis.prompt import Prompt, Slot
from cachewatch.apis.registry import Api, find_api, model_in
from cachewatch.apis.reply import Events, Reply
from cachewatch.apis.request import ParseMemory, RequestBody
from cachewatch.errors import OverLimit, Unparsed
from cachewatch.exchange import Exchange
from cachewatch.text import name
from cachewatch.wire.coding import decode


class NotARound(Exception):
    """A probe, a token count or an error: relayed, but no part of any conversation."""


@dataclass(frozen=True, slots=True)
class Reading:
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
    def blocks(self) -> list[Block]:
        """All that were read, whether or not the model sees them."""
        blocks = [slot.block for slot in (*self.prompt.slots, *self.reply_slots)]
        return [*blocks, self.prompt.schema] if self.prompt.schema else blocks

    @property
    def model(self) -> str:
        return self.reply.model or self.requested_model


def read_exchange(
    exchange: Exchange, memory: ParseMemory, limit_bytes: int, find_bookmarks: FindBookmarks | None = None
) -> Reading:
    try:
        url = urlsplit(exchange.url)
    except ValueError:
        raise Unparsed("the URL is not valid") from None
    api = find_api(url.path, exchange.api) if exchange.method.upper() == "POST" else None
    if api is None:
        raise NotARound("not a call to a model")
    if exchange.status is None and exchange.outcome != "complete":
        raise NotARound("no reply arrived")
    if exchange.status is not None and not 200 <= exchange.status < 300:
        raise NotARound(f"the upstream answered {exchange.status}")
    body = _decoded(exchange.request_body, exchange.request_headers, limit_bytes)
    request = RequestBody(body, exchange.request_headers, url.path, memory, api.history_member, find_bookmarks)
    prompt = api.read_prompt(request)
    events = Events(_decoded(exchange.response_body, exchange.response_headers, limit_bytes))
    reply = api.read_reply(events)
    if reply.usage is None and reply.failed:
        raise NotARound("the reply is an error")
    if reply.usage is None and not prompt.slots:
        raise Unparsed("the body holds no prompt")
    if prompt.is_probe:
        raise NotARound("a probe")
    return Reading(
        exchange,
        api,
        name(url.hostname),
        "/".join(exchange.url.partition("?")[0].split("/")[:4])[:200],
        prompt.model or model_in(url.path),
        request,
        read_identity(request),
        prompt,
        reply,
        events,
        _reply_slots(api, prompt, reply, memory),
    )


def recover_text(reading: Reading, memory: ParseMemory) -> None:
    """Parses what a bookmark skipped, if its text is gone. The blocks are the same objects, and get it back."""
    if any(slot.block.recent is None for slot in reading.prompt.slots):
        request = reading.request
        reading.api.read_prompt(RequestBody(request.body, request.headers, request.path, memory))


def _reply_slots(api: Api, prompt: Prompt, reply: Reply, memory: ParseMemory) -> list[Slot]:
    if not (prompt.server_keeps_reply and api.read_output and reply.output):
        return []
    return list(memory.items.parse(reply.output, "", api.read_output, opens_prompt=False).slots)


def _decoded(body: bytes, headers: dict[str, str], limit_bytes: int) -> bytes:
    if len(body) > limit_bytes:
        raise OverLimit(f"a body is larger than limits.body_bytes ({limit_bytes:,})")
    return decode(body, headers.get("content-encoding", ""), limit_bytes)
