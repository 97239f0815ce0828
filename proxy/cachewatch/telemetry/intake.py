"""Takes records as they arrive, holds their accounts, and gives each call out once, the earliest first."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, NamedTuple

from cachewatch import tags
from cachewatch.apis.call import Call
from cachewatch.errors import NotAuditable, locate
from cachewatch.lru import Lru
from cachewatch.telemetry import fullest
from cachewatch.telemetry.account import Account, Labels
from cachewatch.telemetry.chains import Chains
from cachewatch.telemetry.compactions import Compactions
from cachewatch.telemetry.emitters import with_omissions, with_tool_inside, with_zeros
from cachewatch.telemetry.formats import litellm_log
from cachewatch.telemetry.formats.registry import account_in
from cachewatch.telemetry.groups import Group, Groups
from cachewatch.telemetry.interims import Interims
from cachewatch.telemetry.labels import labels_of
from cachewatch.telemetry.predecessors import Predecessors
from cachewatch.telemetry.record import TelemetryRecord
from cachewatch.telemetry.scattered import ScatteredPrompts
from cachewatch.telemetry.settings import Fate, Settings
from cachewatch.telemetry.tool_runs import ToolRuns

REMEMBERED_SPANS = 20_000
"""For the labels that only an ancestor of a call has."""
MAX_ANCESTORS = 32
WAITING_SHARE = 1 / 4
"""Of `ingest.memory_bytes`, for messages whose span has not come. Calls leave early from half of it, so it is less."""


class Payload(NamedTuple):
    """What claims to be a logging payload of LiteLLM."""

    value: Any


@dataclass(slots=True)
class Receipt:
    fates: Counter[Fate] = field(default_factory=Counter)
    problem: str = ""
    """With the first record that was unreadable. It quotes nothing."""


class _Ancestor(NamedTuple):
    parent_id: str
    labels: Labels


class Intake:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._groups = Groups()
        self._tool_runs = ToolRuns()
        self._chains = Chains(self._tool_runs)
        self._compactions = Compactions()
        self._predecessors = Predecessors()
        self._interims = Interims()
        self._scattered = ScatteredPrompts(settings.memory_bytes * WAITING_SHARE, self._groups.holds)
        self._spans: Lru[tuple[str, str], _Ancestor] = Lru(REMEMBERED_SPANS)

    @property
    def held_calls(self) -> int:
        return len(self._groups.held)

    @property
    def held_bytes(self) -> int:
        return self._groups.held_bytes + self._scattered.held_bytes

    @property
    def dropped_prompts(self) -> int:
        return self._scattered.dropped

    @property
    def is_full(self) -> bool:
        return self.held_bytes >= self._settings.memory_bytes

    def add(self, entries: Iterable[TelemetryRecord | Payload], now: float) -> Receipt:
        """Takes one post. A record that cannot be read is contained here, and costs no other."""
        receipt = Receipt()
        for entry in entries:
            try:
                account = self._read(entry, now)
            except Exception as error:
                receipt.fates["unreadable"] += 1
                receipt.problem = receipt.problem or (str(error) if isinstance(error, NotAuditable) else locate(error))
            else:
                receipt.fates[self._hold(account, now)] += 1
        self._scattered.end_post(now)
        return receipt

    def _read(self, entry: TelemetryRecord | Payload, now: float) -> Account | None:
        if isinstance(entry, Payload):
            return litellm_log.read(entry.value, self._settings.tag_keys)
        labels = labels_of(entry, self._settings.tag_keys)
        if entry.span_id and not entry.is_event:
            self._spans.setdefault((entry.trace_id, entry.span_id), _Ancestor(entry.parent_id, labels))
            self._tool_runs.note(entry)
        account = account_in(entry)
        if account is None:
            if entry.is_log and entry.span_id:
                self._scattered.add(entry, now)
            return None
        account = replace(account, labels=account.labels.over(labels))
        return with_omissions(with_zeros(account, entry), entry)

    def _hold(self, account: Account | None, now: float) -> Fate:
        if account is None:
            return "other"
        if account.reply.usage is None and account.failed:
            return "failed"
        if account.reply.usage is None and account.content is None:
            return "empty"
        return "late" if self._groups.add(account, now).is_released else "taken"

    def expire(self, now: float) -> None:
        """Drops the prompts whose span is overdue."""
        self._scattered.expire(now)

    def due(self, now: float) -> Iterator[Call]:
        """The calls that have been held long enough, and as many more as make room. Stop at any point."""
        self.expire(now)
        hold_s = self._settings.hold_s
        is_ripe = partial(_arrived_by, now - hold_s)
        apps_behind = set()
        for group in self._in_order(is_ripe):
            app = group.accounts[0].origin.app
            # A call waits for earlier ones of its app that came later, but for one more hold at most.
            is_next = is_ripe(group) and app not in apps_behind
            if is_next or _arrived_by(now - 2 * hold_s, group) or self._lacks_room():
                yield self._release(group)
            else:
                apps_behind.add(app)

    def flush(self) -> Iterator[Call]:
        return map(self._release, self._in_order(lambda _: True))

    def _lacks_room(self) -> bool:
        """Half is kept free, so that a batch is refused only when the audit has fallen behind."""
        return 2 * self.held_bytes > self._settings.memory_bytes

    def _in_order(self, is_ripe: Callable[[Group], bool]) -> list[Group]:
        for group in list(self._groups.held):
            if not group.has_usage and (is_ripe(group) or self._lacks_room()):
                self._groups.find_usage_for(group)
        return sorted(self._groups.held, key=lambda group: group.end)

    def _release(self, group: Group) -> Call:
        accounts = self._scattered.added_to(fullest.best_first(self._groups.release(group)))
        accounts = [with_tool_inside(it) if self._tool_runs.ran_within(it.origin) else it for it in accounts]
        outer = fullest.outermost(accounts)
        own = [account.labels for account in (outer, *accounts)]
        labels = reduce(Labels.over, [*own, *self._inherited(outer), Labels(tags=self._settings.default_tags)])
        call = fullest.call_of(accounts, replace(labels, tags=tags.usable(labels.tags.items())))
        call = self._compactions.marked(call)
        awaits_tool = any(account.awaits_tool for account in accounts)
        by_usage = fullest.without_content(call, self._thread(call, outer, labels, awaits_tool))
        if not call.request:
            call = self._predecessors.added_to(by_usage)
        elif call.reply.usage and awaits_tool:
            # Calls that wait for nothing may each stand alone, and only their content could tell.
            self._predecessors.keep(by_usage)
        return self._interims.added_to(call, labels.agent)

    def _inherited(self, account: Account) -> Iterator[Labels]:
        span_id = account.origin.span_id
        for _ in range(MAX_ANCESTORS):
            ancestor = self._spans.get((account.origin.trace_id, span_id))
            if ancestor is None:
                return
            yield ancestor.labels
            span_id = ancestor.parent_id

    def _thread(self, call: Call, outer: Account, labels: Labels, awaits_tool: bool) -> str:
        """Without its prompt, nothing else can place a call in a conversation."""
        if call.identity.thread:
            return call.identity.thread
        if labels.session:
            return f"{labels.session}/{labels.agent}" if labels.agent else ""
        origin = outer.origin
        # A span around the call stands for a run, and another trace is then another run.
        run = origin.trace_id if origin.parent_id else ""
        caller = call.app, origin.instance, run, labels.agent, labels.user, call.model
        return self._chains.thread_of(call, caller, origin, awaits_tool)


def _arrived_by(moment: float, group: Group) -> bool:
    return group.arrived <= moment
