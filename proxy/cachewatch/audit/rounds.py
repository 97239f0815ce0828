"""From a parsed request and reply to a Round: the prompt as the model sees it, under the rules that apply."""

from cachewatch.apis.prompt import Prompt, Slot
from cachewatch.apis.registry import Api
from cachewatch.apis.request import ParseMemory
from cachewatch.audit.reading import Reading
from cachewatch.cache.rules import STRIPS_BILLING_LINE, Rules
from cachewatch.conversations.kinship import reads_as_summary_request
from cachewatch.conversations.round import Round
from cachewatch.tokens.families import family_of
from cachewatch.tokens.layout import lay_out

SAMPLE_CHARS = 48
_HELD_PATH = "(held by the server)"
_STATED_EACH_TIME = ("tools", "instructions", "system")
_SCOPE_HEADERS = ("anthropic-workspace-id", "anthropic-organization-id", "openai-organization")


def build_round(reading: Reading, rules: Rules, held: list[Slot]) -> Round:
    """`held` is the history that the server holds, where the request continues one that is known."""
    exchange, host, identity, prompt, reply = (
        reading.exchange,
        reading.host,
        reading.identity,
        reading.prompt,
        reading.reply,
    )
    slots = prompt.slots
    if host in STRIPS_BILLING_LINE:
        slots = _without(slots, {at for at in range(_head_end(slots)) if slots[at].block.form == "billing"})
    held_at = range(0)
    if held:
        # Tools and instructions that the request states itself come before what is held.
        start = sum(slot.path.startswith(_STATED_EACH_TIME) for slot in slots)
        slots, held_at = [*slots[:start], *held, *slots[start:]], range(start, start + len(held))
    keeps_thinking = rules.keeps_thinking if prompt.keeps_thinking is None else prompt.keeps_thinking
    unrendered = _unrendered(slots, keeps_thinking)
    held_at = range(held_at.start, held_at.stop - sum(at in held_at for at in unrendered))
    slots = _without(slots, unrendered)
    blocks = [slot.block for slot in slots]
    head_end = _head_end(slots)
    asks_for_summary = identity.asks_for_summary or reads_as_summary_request(blocks, head_end)
    scope = {
        "upstream": host,
        **{name: exchange.response_headers.get(name, "") for name in _SCOPE_HEADERS},
        "provider": reply.served_by,
        "prompt_cache_key": prompt.cache_key[:200],
        "credential": exchange.credential,
    }
    return Round(
        namespace=(exchange.source, exchange.app),
        api=reading.api.name,
        host=host,
        model=reading.model,
        requested_model=reading.requested_model,
        time=exchange.time,
        first_byte_s=exchange.first_byte_s,
        identity=identity,
        scope={name: value for name, value in scope.items() if value},
        prompt=prompt,
        reply=reply,
        rules=rules,
        slots=slots,
        blocks=blocks,
        tools_end=next((at for at, block in enumerate(blocks) if block.section != "tools"), len(blocks)),
        head_end=head_end,
        held=held_at,
        breakpoints=_breakpoints(slots, head_end, prompt, rules),
        layout=lay_out(
            prompt, blocks, family_of(reading.model), reply.usage, host, bool(prompt.continues) and not held
        ),
        asks_for_summary=asks_for_summary,
        summary_sample=_sample(reading.events.text()) if asks_for_summary else "",
    )


def held_history(earlier: Round, api: Api, memory: ParseMemory) -> list[Slot]:
    """What the server holds after a round: its input and its reply, but not its tools or instructions."""
    slots = [slot for slot in earlier.slots if not slot.path.startswith(_STATED_EACH_TIME)]
    if api.read_output and earlier.reply.output:
        slots += memory.items.parse(earlier.reply.output, "", api.read_output, opens_prompt=False).slots
    return [slot if slot.path == _HELD_PATH else Slot(slot.block, _HELD_PATH) for slot in slots]


def _head_end(slots: list[Slot]) -> int:
    return next((at for at, slot in enumerate(slots) if slot.block.section not in ("tools", "system")), len(slots))


def _unrendered(slots: list[Slot], keeps_thinking: bool) -> set[int]:
    """Blocks that are sent but that the provider leaves out."""
    forms = [slot.block.form for slot in slots]
    dropped: set[int] = set()
    if "summary" in forms:
        summary = len(forms) - 1 - forms[::-1].index("summary")
        # Anthropic ignores all that precedes its compaction block. OpenAI's item follows what is to be kept.
        if slots[summary].block.text:
            dropped.update(range(_head_end(slots), summary))
    if not keeps_thinking and "thinking" in forms:
        turns = (
            at for at in reversed(range(len(slots))) if slots[at].block.section == "user" and forms[at - 1] != "result"
        )
        dropped.update(at for at in range(next(turns, 0)) if forms[at] == "thinking")
    return dropped


def _without(slots: list[Slot], dropped: set[int]) -> list[Slot]:
    return [slot for at, slot in enumerate(slots) if at not in dropped] if dropped else slots


def _breakpoints(slots: list[Slot], head_end: int, prompt: Prompt, rules: Rules) -> list[tuple[int, float]]:
    if rules.caching not in ("explicit", "boundary") or not slots:
        return []
    marked = {end: slot.breakpoint_s for end, slot in enumerate(slots, 1) if slot.breakpoint_s is not None}
    if prompt.automatic_breakpoint_s is not None:
        marked.setdefault(len(slots), prompt.automatic_breakpoint_s)
    if rules.caching == "boundary" and not prompt.only_marked:
        marked.setdefault(len(slots), 0.0)
        if 0 < head_end < len(slots):
            marked.setdefault(head_end, 0.0)
    default_s = prompt.lifetime_s or rules.lifetime_s or 0.0
    return sorted((end, lifetime_s or default_s) for end, lifetime_s in marked.items())


def _sample(text: str) -> str:
    """From the longest line near the end: clients strip tags and a model's preamble from a summary."""
    line = max(text[len(text) // 2 :].split("\n") + text.split("\n")[-1:], key=len)
    start = max(0, (len(line) - SAMPLE_CHARS) // 2)
    return line[start : start + SAMPLE_CHARS] if len(line) >= SAMPLE_CHARS // 2 else ""
