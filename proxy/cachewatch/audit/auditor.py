"""Runs the stages in order, and is the one place where a failed audit is contained."""

import secrets
from dataclasses import dataclass

from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from cachewatch.apis.reply import Usage
from cachewatch.apis.request import ParseMemory
from cachewatch.audit.reading import NotARound, Reading, read_exchange
from cachewatch.audit.rounds import build_round, held_history
from cachewatch.audit.sections import split_sections
from cachewatch.audit.trace import trace_of
from cachewatch.ballast.inventory import Inventory
from cachewatch.ballast.polling import Polling
from cachewatch.ballast.weigh import weigh
from cachewatch.cache.rules import overridden
from cachewatch.cache.servers import Server, Servers
from cachewatch.config import Config
from cachewatch.conversations.comparison import Comparison, calibrate
from cachewatch.conversations.round import Round
from cachewatch.conversations.tracker import Tracker
from cachewatch.diagnosis import verdict
from cachewatch.diagnosis.evidence import Evidence
from cachewatch.diagnosis.zero_reads import Streak, ZeroReadWatch
from cachewatch.errors import OverLimit, Unparsed, locate
from cachewatch.exchange import Exchange
from cachewatch.prices.pricer import Pricer, settings_for
from cachewatch.records import Audit, TokenUsage
from cachewatch.tokens.encoder import encoding
from cachewatch.vocabulary import Cause, Result, Section
from cachewatch.window import fill
from cachewatch.window.position import report_position


@dataclass(frozen=True, slots=True)
class _Notes:
    """What a conversation carries from one round to the next."""

    inventory: Inventory
    called: set[str]
    causes: frozenset[Cause]
    streak: Streak
    polling: Polling
    sizes: tuple[int, ...]


class Auditor:
    """Feed it exchanges in the order in which they ended."""

    def __init__(self, config: Config | None = None) -> None:
        self._config = config = config or Config()
        self._memory = ParseMemory(config.limits.memory_bytes * 3 // 4)
        self._tracker: Tracker[_Notes] = Tracker()
        self._servers = Servers()
        self._zero_reads = ZeroReadWatch(config.warnings.zero_reads)
        self._run = secrets.token_hex(8)  # Keeps ids apart when two processes share a history.
        self._count = 0
        encoding()

    @property
    def memory_bytes(self) -> int:
        return self._memory.pool.size_bytes + self._tracker.size_bytes

    @property
    def conversations(self) -> int:
        return len(self._tracker)

    def audit(self, exchange: Exchange) -> Audit:
        """Never raises: `result` and `reason` say what kept an exchange from being audited."""
        self._count += 1
        audit = replace(Audit.about(exchange), id=xxh3_64_hexdigest(f"{self._run}{self._count}".encode()))
        result: Result
        try:
            audit = self._audit(read_exchange(exchange, self._memory, self._config.limits.body_bytes), audit)
        except NotARound as error:
            result, reason = "ignored", str(error)
        except OverLimit as error:
            result, reason = "skipped", str(error)
        except Unparsed as error:
            result, reason = "unparsed", str(error)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A tokenizer panic is no Exception.
            result, reason = "failed", locate(error)
        else:
            self._tracker.evict_while(lambda: self.memory_bytes > self._config.limits.memory_bytes)
            return audit
        return replace(audit, result=result, reason=reason)

    def _round(self, reading: Reading, server: Server) -> Round:
        prompt, exchange = reading.prompt, reading.exchange
        marked = prompt.automatic_breakpoint_s is not None or any(
            slot.breakpoint_s is not None for slot in prompt.slots
        )
        if reading.reply.usage:
            server.observe(reading.reply.usage, marked)
        settings = settings_for(self._config.models, reading.model, reading.requested_model)
        earlier = prompt.continues and self._tracker.by_reply((exchange.source, exchange.app), prompt.continues)
        held = held_history(earlier.latest, reading.api, self._memory) if earlier else []
        return build_round(reading, overridden(server.rules(reading.model, marked), settings), held)

    def _audit(self, reading: Reading, audit: Audit) -> Audit:
        config, exchange, usage = self._config, reading.exchange, reading.reply.usage
        server = self._servers.get(exchange.source, reading.host, reading.model)
        new = self._round(reading, server)
        placement = self._tracker.place(new)
        relative = placement.relative
        previous = placement.comparison if placement.continues else None
        new = calibrate(previous) if previous else new
        notes = relative.notes if relative and previous else None
        number = relative.rounds + 1 if relative and previous else 1

        predicted = exchange.status is None
        judged = verdict.predicted_usage(new, placement.comparison) if predicted else usage
        pricer = Pricer(config.models, reading.origin, new)
        bill, cost_usd = pricer.charge(judged or Usage(new.layout.total))
        evidence = None
        if comparison := placement.comparison:
            reusable = verdict.reusable_tokens(comparison, placement.continues)
            earlier = notes.causes if notes else frozenset()
            evidence = Evidence(comparison, placement.continues, bill.read_end, reusable, server, earlier)
        cache = verdict.judge(new, judged, bill, server, evidence)
        cache = replace(cache, predicted=predicted, longer_lifetime_usd=verdict.longer_lifetime_usd(new, bill, cache))
        server.learn_from(placement.comparison, bill.read_end)
        streak, warning = self._zero_reads.observe(
            exchange.source, relative.notes.streak if relative else Streak(), cache
        )

        block_sections = [block.section for block in new.blocks]
        sections = split_sections(_as_sent(block_sections, new.held), new.layout, bill)
        fresh_from = previous.known_end if previous else _first_unseen(new, placement.comparison)
        inventory = self._inventory(new, notes)
        called = (notes.called if notes else set()) | inventory.called | set(reading.reply.called)
        weights = weigh(new, bill, inventory, called, number, fresh_from, config.ballast)
        polling = notes.polling.after(new, fresh_from, config.ballast) if notes else Polling()
        event = fill.find_event(previous, cache, bill) if previous else None
        sizes = fill.recent_sizes(notes.sizes if notes else (), fill.used_tokens(new), event)
        window = pricer.context_window(exchange.request_headers.get("anthropic-beta", ""))

        notes = _Notes(inventory, called, frozenset(culprit.cause for culprit in cache.causes), streak, polling, sizes)
        conversation = self._tracker.record(new, placement, audit.id[:12], notes, inventory.size_bytes)
        audit = replace(
            audit,
            api=new.api,
            model=new.model or None,
            upstream=new.host,
            outcome="stream_error" if reading.reply.failed else exchange.outcome,
            conversation=conversation.id,
            parent=conversation.parent,
            round=number,
            estimated_input_tokens=new.layout.estimate,
            usage=usage and TokenUsage(usage.input_total, usage.cache_read, usage.cache_write, usage.output),
            estimated=usage is None,
            sections=sections,
            cache=cache,
            resent_tokens=min(previous.kept_tokens, new.layout.prompt_tokens) if previous else 0,
            ballast=weights.by_kind,
            ballast_by_tool=weights.by_tool,
            polling=polling.rounds >= config.ballast.polling_rounds,
            tools=weights.tools,
            window=fill.report_window(sizes, window, sections, bill, event, config.window),
            position=report_position(new, block_sections),
            input_usd=bill.known(bill.usd(0, bill.total)),
            cost_usd=cost_usd,
            warning=warning,
            trace=trace_of(new, previous, number, inventory.tool_at, cache, bill.rates),
        )
        return audit if config.excerpts else audit.without_text()

    def _inventory(self, new: Round, notes: _Notes | None) -> Inventory:
        inventory = (
            notes.inventory
            if notes and notes.inventory.adopt(new.blocks, new.head_end)
            else Inventory(self._config.ballast)
        )
        inventory.extend(new.blocks[len(inventory.blocks) :])
        return inventory


def _as_sent(sections: list[Section], held: range) -> list[Section]:
    unseen: list[Section] = ["unseen"]
    return sections[: held.start] + unseen * len(held) + sections[held.stop :] if held else sections


def _first_unseen(new: Round, donor: Comparison | None) -> int:
    """A fork's inherited calls and results were counted with its parent."""
    return max(new.head_end, donor.shared if donor else 0)
