"""From a parsed request and reply to a Round: the prompt as the model sees it, under the rules that apply."""

from dataclasses import replace
from typing import TypedDict

from cachewatch.apis.blocks import Block
from cachewatch.apis.identity import Identity
from cachewatch.apis.prompt import Prompt, Slot, digest_of_value
from cachewatch.apis.reply import Reply
from cachewatch.audit.reading import Reading
from cachewatch.audit.rendering import end_of_head, unrendered
from cachewatch.cache.rules import Rules
from cachewatch.cache.servers import Server
from cachewatch.conversations.kinship import reads_as_summary_request, sample_of_summary
from cachewatch.conversations.round import Round, next_turn
from cachewatch.text import printable
from cachewatch.tokens.families import family_of
from cachewatch.tokens.layout import Layout, lay_out

MAX_SCOPE_CHARS = 200
_HELD_PATH = "(held by the server)"
_STATED_EACH_TIME = ("tools", "instructions", "system")


class Particulars(TypedDict):
    """The fields that every Round takes straight from its reading, whether or not the prompt was recorded."""

    namespace: tuple[str, str]
    api: str
    host: str
    model: str
    requested_model: str
    time: float | None
    first_byte_s: float | None
    duration_s: float | None
    identity: Identity
    prompt: Prompt


def particulars_of(reading: Reading) -> Particulars:
    exchange = reading.exchange
    return Particulars(
        namespace=(exchange.source, exchange.app),
        api=reading.api.name,
        host=reading.host,
        model=reading.model,
        requested_model=reading.requested_model,
        time=exchange.time,
        first_byte_s=exchange.first_byte_s,
        duration_s=exchange.duration_s,
        identity=reading.identity,
        prompt=reading.prompt,
    )


def build_round(reading: Reading, rules: Rules, server: Server, held: list[Slot]) -> Round:
    """`held` is the history that the server holds, where the request continues one that is known."""
    slots, held_at = _rendered(reading, rules, held)
    blocks = [slot.block for slot in slots]
    head_end = end_of_head(slots)
    reply, layout = _measured(reading, rules, server, blocks, history_is_unseen=not held)
    asks_for_summary = (
        reading.identity.asks_for_summary or reply.holds_summary or reads_as_summary_request(blocks, head_end)
    )
    first_message = blocks[head_end : next_turn(blocks, head_end)]
    return Round(
        **particulars_of(reading),
        scope=_scope(reading, rules),
        routing=_routing(reading, rules),
        parameters=parameters_of(reading.prompt, rules, blocks),
        reply=replace(reply, output=None) if reply.output else reply,
        rules=rules,
        slots=slots,
        blocks=blocks,
        tools_end=next((at for at, block in enumerate(blocks) if block.section != "tools"), len(blocks)),
        head_end=head_end,
        held=held_at,
        breakpoints=_breakpoints(slots, head_end, reading.prompt, rules),
        layout=layout,
        asks_for_summary=asks_for_summary,
        summary_sample=sample_of_summary(reading.events.text(), first_message) if asks_for_summary else 0,
        reply_slots=reading.reply_slots,
        bookmark=reading.request.bookmark,
    )


def held_history(earlier: Round) -> list[Slot]:
    """What the server holds after a round: its input and its reply, but not its tools or instructions."""
    slots = [slot for slot in earlier.slots if not slot.path.startswith(_STATED_EACH_TIME)]
    slots += earlier.reply_slots
    return [slot if slot.path == _HELD_PATH else Slot(slot.block, _HELD_PATH) for slot in slots]


def _rendered(reading: Reading, rules: Rules, held: list[Slot]) -> tuple[list[Slot], range]:
    """The slots that the model sees, and where among them the held ones are."""
    slots, start = reading.prompt.slots, 0
    if held:
        # Tools and instructions that the request states itself come before what is held.
        start = sum(slot.path.startswith(_STATED_EACH_TIME) for slot in slots)
        slots = [*slots[:start], *held, *slots[start:]]
    stop = start + len(held)
    dropped = unrendered(slots, rules, _keeps_thinking(reading, rules))
    if dropped:
        slots = [slot for at, slot in enumerate(slots) if at not in dropped]
        start -= sum(at < start for at in dropped)
        stop -= sum(at < stop for at in dropped)
    return slots, range(start, stop)


def _keeps_thinking(reading: Reading, rules: Rules) -> bool:
    if reading.prompt.keeps_thinking is not None:
        return reading.prompt.keeps_thinking
    asked = (reading.request.member(path) == value for path, value in rules.keeps_thinking_if.items())
    return rules.drops_thinking == "never" or any(asked)


def _measured(
    reading: Reading, rules: Rules, server: Server, blocks: list[Block], history_is_unseen: bool
) -> tuple[Reply, Layout]:
    prompt, reply, family = reading.prompt, reading.reply, family_of(reading.model)
    has_unseen = (
        prompt.has_unseen or (history_is_unseen and bool(prompt.continues)) or bool(prompt.unrecorded - {"markers"})
    )
    layout = lay_out(prompt, blocks, family, reply.usage, reading.host, has_unseen)
    if reply.usage and rules.learns and not has_unseen:
        usage = server.counted_once(reply.usage, layout.estimate)
        if usage is not reply.usage:
            return replace(reply, usage=usage), lay_out(prompt, blocks, family, usage, reading.host, has_unseen)
    return reply, layout


def _scope(reading: Reading, rules: Rules) -> dict[str, str]:
    headers = reading.exchange.response_headers
    scope = {"upstream": reading.host, "provider": reading.reply.served_by}
    for name in (*rules.account_headers, *rules.scope_headers):
        scope[name] = headers.get(name, "")
    scope["credential"] = reading.exchange.credential
    return _stated(scope)


def _routing(reading: Reading, rules: Rules) -> dict[str, str]:
    routing = {"prompt_cache_key": reading.prompt.cache_key}
    for name in rules.routing_headers:
        routing[name] = reading.exchange.request_headers.get(name, "")
    return _stated(routing)


def _stated(values: dict[str, str]) -> dict[str, str]:
    return {name: printable(value[:MAX_SCOPE_CHARS]) for name, value in values.items() if value}


def parameters_of(prompt: Prompt, rules: Rules, blocks: list[Block]) -> dict[str, int]:
    parameters = dict(prompt.parameters)
    for name, default in rules.defaults.items():
        if parameters.get(name) == digest_of_value(default):
            del parameters[name]
    if "images" in rules.parameters and any(block.media and block.media.kind == "image" for block in blocks):
        parameters["images"] = 1
    return parameters


def _breakpoints(slots: list[Slot], head_end: int, prompt: Prompt, rules: Rules) -> list[tuple[int, float]]:
    if not rules.heeds_markers or not slots:
        return []
    marked = {end: slot.breakpoint_s for end, slot in enumerate(slots, 1) if slot.breakpoint_s is not None}
    if prompt.automatic_breakpoint_s is not None:
        marked.setdefault(len(slots), prompt.automatic_breakpoint_s)
    provider_marks = rules.caching == "boundary" and not prompt.only_marked
    # Markers that were not recorded are taken to be well placed, so that they are never blamed.
    if provider_marks or "markers" in prompt.unrecorded:
        marked.setdefault(len(slots), 0.0)
        if head_end:
            marked.setdefault(head_end, 0.0)
    default_s = prompt.lifetime_s or rules.lifetime_s or 0.0
    return sorted((end, lifetime_s or default_s) for end, lifetime_s in marked.items())
