"""What fills a prompt: its sections, its ballast, and the room that is left."""

from msgspec.structs import replace

from cachewatch.audit.sections import split_sections
from cachewatch.ballast.chains import sent_again
from cachewatch.ballast.inventory import Inventory
from cachewatch.ballast.polling import Polling
from cachewatch.ballast.weigh import Course, weigh
from cachewatch.ballast.weigh_inserts import weigh_inserts
from cachewatch.config import Config
from cachewatch.conversations.inheritance import Counted
from cachewatch.conversations.round import Round
from cachewatch.diagnosis.precedent import Relative
from cachewatch.diagnosis.verdict import Inquiry, Judgement
from cachewatch.prices.pricer import Charged
from cachewatch.records import Audit, Record
from cachewatch.vocabulary import Section
from cachewatch.window import fill
from cachewatch.window.position import report_position


class Contents(Record, frozen=True):
    """What this stage carries from one round of a conversation to the next."""

    inventory: Inventory
    called: set[str]
    polling: Polling
    sizes: tuple[int, ...]
    awaited_calls: tuple[str, ...] = ()
    """Of the replies before the latest. A request for a summary may come between a call and its result."""


def describe_contents(
    audit: Audit,
    judgement: Judgement,
    charged: Charged,
    earlier: Contents | None,
    counted: Counted,
    config: Config,
) -> tuple[Audit, Contents]:
    bill = charged.bill
    new, previous = judgement.inquiry.new, judgement.inquiry.previous
    repeats = sent_again(new)
    inventory = _inventory(new, previous, earlier, repeats, config)
    block_sections: list[Section] = ["unseen" if block.form == "reference" else block.section for block in new.blocks]
    for index in inventory.outputs_as_messages:
        block_sections[index] = "tool_results"
    sections = split_sections(_as_sent(block_sections, new.held), new.layout, bill)

    fresh_from = counted.blocks
    called = inventory.called | set(new.reply.called) | (earlier.called if earlier else set())
    course = Course(inventory, called, audit.round or 1, fresh_from, counted.calls, repeats)
    weights = weigh(new, bill, course, config.ballast)
    ends_in_output = block_sections[-1:] == ["tool_results"]
    polling = (
        earlier.polling.after(new, fresh_from, ends_in_output, config.ballast) if earlier else Polling(time=new.time)
    )
    goes_in_circles = polling.rounds >= config.ballast.polling_rounds

    event = fill.find_event(new, previous.comparison if previous else None, judgement.report, bill)
    sizes = fill.recent_sizes(earlier.sizes if earlier else (), fill.used_tokens(new), event)
    audit = replace(
        audit,
        sections=sections,
        ballast=weights.by_kind,
        ballast_by_tool=weights.by_tool,
        polling=goes_in_circles and not polling.is_woken,
        heartbeat=goes_in_circles and polling.is_woken,
        inserts=weigh_inserts(new, bill, inventory),
        tools=weights.tools,
        window=fill.report_window(sizes, charged.window_tokens, sections, bill, event, config.window),
        position=report_position(new, block_sections),
    )
    return audit, Contents(inventory, called, polling, sizes, weights.awaited_calls)


def _inventory(
    new: Round, previous: Relative | None, earlier: Contents | None, repeats: set[int], config: Config
) -> Inventory:
    inventory = Inventory()
    if previous and earlier and earlier.inventory.holds_for(previous.round.blocks, new.blocks, new.head_end):
        inventory = earlier.inventory
    inventory.extend(new.blocks, repeats, config.ballast)
    return inventory


def _as_sent(sections: list[Section], held: range) -> list[Section]:
    unseen: list[Section] = ["unseen"]
    return sections[: held.start] + unseen * len(held) + sections[held.stop :] if held else sections


def counted_by_round_before(inquiry: Inquiry, old: Round | None, earlier: Contents | None) -> Counted:
    """Calls and results count when they are first sent. `old` is known even where none of its prompt is left."""
    previous = inquiry.previous
    blocks = previous.comparison.known_end if previous else inquiry.new.head_end
    old = previous.round if previous else old
    awaited = earlier.awaited_calls if earlier else ()
    return Counted(blocks, awaited + old.reply.called if old else ())
