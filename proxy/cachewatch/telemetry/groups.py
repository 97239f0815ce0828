"""Decides which accounts tell of the same call, in whatever order they come.

Accounts are surely of one call if they share a reply's id or their emitter's key, or are the same record sent again.
Without that, they are of one call if nothing speaks against it and

- one is the other's span or its parent, or
- they have the same token counts at the same time, or
- one has no usage, and the other is the only call of the app that lies within it in time, or
- one has no usage, and of the calls of its model under its parent span, the other encloses it most closely.

Two things speak against it: different ids, and one emitter having reported both apart. So a parent that sums three
calls joins one of them, where the child's figures win, and the other two stay calls of their own.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from cachewatch.apis.reply import Usage
from cachewatch.telemetry.account import SPAN_ERROR_S, Account, Labels

REMEMBERED_GROUPS = 10_000
"""Released groups, by which a late account is known for a repeat."""
MAX_ACCOUNTS = 16
"""Far more than the emitters that can see one call."""
MAX_GROUPS_PER_KEY = 64
"""Bounds the search among calls that look alike."""
ACCOUNT_BYTES = 4096
"""About what an account takes beside its prompt, with its keys."""


@dataclass(eq=False, slots=True)
class Group:
    arrived: float
    accounts: list[Account]
    keys: set[Hashable] = field(default_factory=set)
    is_released: bool = False
    has_usage: bool = field(init=False)
    end: float = field(init=False)
    """These two are asked of every held group whenever calls are given out, so they are kept up to date."""

    def __post_init__(self) -> None:
        self.extend(())

    def extend(self, accounts: Iterable[Account]) -> None:
        self.accounts += accounts
        self.has_usage = any(account.reply.usage for account in self.accounts)
        self.end = min((it.origin.end for it in self.accounts if it.origin.end), default=0)

    @property
    def size_bytes(self) -> int:
        return sum(map(_size_bytes, self.accounts))


class Groups:
    def __init__(self) -> None:
        self.held: dict[Group, None] = {}
        """In order of arrival."""
        self.held_bytes = 0
        self._released: deque[Group] = deque()
        self._index: dict[Hashable, list[Group]] = {}

    def add(self, account: Account, now: float) -> Group:
        """Returns the group that it is in. If that has been released, the account came too late."""
        if known := self._find([_record_key(account)]):
            return known[0]
        group = Group(now, [account])
        self.held[group] = None
        self.held_bytes += group.size_bytes
        for other in self._find(("id", name) for name in account.ids):
            group = self._join(other, group)
        alike = [other for other in self._find(_count_keys(account)) if _overlaps(account, other)]
        alike.sort(key=lambda other: abs(other.end - (account.origin.end or 0)))
        for other in (*self._find(_relative_keys(account)), *alike):
            if other.accounts and _may_be_one(other, group):
                group = self._join(other, group)
        if len(group.accounts) < MAX_ACCOUNTS:
            self._file(group, _filed_keys(account))
        return group

    def find_usage_for(self, group: Group) -> None:
        """For a group without usage. Call it late, when any surer link has had its chance."""
        account = group.accounts[0]
        origin = account.origin
        if origin.start is None or origin.end is None:
            return
        near = self._find(("ended", origin.app, second) for second in _seconds_around(origin.end))

        def having(fits: Callable[[Account], bool]) -> list[Group]:
            return [other for other in near if any(map(fits, other.accounts)) and _may_be_one(other, group)]

        within = having(lambda inner: _encloses(account, inner))
        if len(within) == 1:
            self._join(within[0], group)
        elif around := having(lambda outer: _wraps(outer, account)):
            self._join(min(around, key=lambda other: abs(other.end - group.end)), group)

    def holds(self, span: tuple[str, str]) -> bool:
        return any(not group.is_released for group in self._find([("span", *span)]))

    def release(self, group: Group) -> list[Account]:
        accounts = group.accounts
        self._stop_holding(group)
        group.accounts, group.is_released = list(map(_outline, accounts)), True
        self._released.append(group)
        if len(self._released) > REMEMBERED_GROUPS:
            self._unfile(self._released.popleft())
        return accounts

    def _join(self, kept: Group, other: Group) -> Group:
        if kept is other or (kept.is_released and other.is_released):
            return kept
        if other.is_released:
            kept, other = other, kept
        self._stop_holding(other)
        added, keys = other.accounts[: MAX_ACCOUNTS - len(kept.accounts)], other.keys
        self._unfile(other)
        other.accounts = []
        if kept.is_released:
            kept.extend(map(_outline, added))
        else:
            self.held_bytes -= kept.size_bytes
            kept.extend(added)
            self.held_bytes += kept.size_bytes
        if added:
            self._file(kept, keys)
        return kept

    def _stop_holding(self, group: Group) -> None:
        del self.held[group]
        self.held_bytes -= group.size_bytes

    def _find(self, keys: Iterable[Hashable]) -> list[Group]:
        return list(dict.fromkeys(group for key in keys for group in self._index.get(key, ())))

    def _file(self, group: Group, keys: Iterable[Hashable]) -> None:
        for key in set(keys) - group.keys:
            group.keys.add(key)
            filed = self._index.setdefault(key, [])
            filed.append(group)
            if len(filed) > MAX_GROUPS_PER_KEY:
                filed.pop(0).keys.discard(key)

    def _unfile(self, group: Group) -> None:
        for key in group.keys:
            self._index[key].remove(group)
            if not self._index[key]:
                del self._index[key]
        group.keys = set()


def _size_bytes(account: Account) -> int:
    return ACCOUNT_BYTES + len(account.content.request if account.content else b"") + len(account.reply.output or b"")


def _outline(account: Account) -> Account:
    """Enough to recognise the call by."""
    return replace(account, content=None, labels=Labels(), reply=replace(account.reply, called=(), output=None))


def _record_key(account: Account) -> Hashable:
    origin, usage = account.origin, account.reply.usage
    counts = usage and (usage.input_total, usage.output)
    return "record", origin, account.reply.id, account.gateway_id, account.identity.thread, counts


def _filed_keys(account: Account) -> Iterator[Hashable]:
    origin, usage = account.origin, account.reply.usage
    yield _record_key(account)
    yield from (("id", name) for name in account.ids)
    if origin.span_id:
        yield "span", origin.trace_id, origin.span_id
    if origin.parent_id:
        yield "child of", origin.trace_id, origin.parent_id
    if usage and origin.end:
        yield from ((*likeness, int(origin.end)) for likeness in _likenesses(origin.app, usage))
        yield "ended", origin.app, int(origin.end)


def _relative_keys(account: Account) -> list[Hashable]:
    origin = account.origin
    return [
        ("span", origin.trace_id, origin.span_id),
        ("child of", origin.trace_id, origin.span_id),
        ("span", origin.trace_id, origin.parent_id),
    ]


def _count_keys(account: Account) -> list[Hashable]:
    usage, end = account.reply.usage, account.origin.end
    if usage is None or end is None:
        return []
    return [
        (*likeness, second) for likeness in _likenesses(account.origin.app, usage) for second in _seconds_around(end)
    ]


def _likenesses(app: str, usage: Usage) -> tuple[tuple[Hashable, ...], ...]:
    """Within one app the input is enough, since emitters differ on the output of a stream."""
    return ("counts", usage.input_total, usage.output), ("input", app, usage.input_total)


def _seconds_around(moment: float) -> range:
    return range(int(moment) - 1, int(moment) + 2)


def _times(account: Account) -> tuple[float, float]:
    end = account.origin.end or 0
    return account.origin.start or end, end


def _overlaps(account: Account, group: Group) -> bool:
    start, end = _times(account)
    return any(start <= other_end and other_start <= end for other_start, other_end in map(_times, group.accounts))


def _encloses(outer: Account, inner: Account) -> bool:
    (start, end), (inner_start, inner_end) = _times(outer), _times(inner)
    return start - SPAN_ERROR_S <= inner_start and inner_end <= end + SPAN_ERROR_S


def _wraps(outer: Account, inner: Account) -> bool:
    """LangChain's callbacks do not make their span the current one, so that of the SDK becomes its sibling."""
    one, other = outer.origin, inner.origin
    are_siblings = one.parent_id == other.parent_id and (not one.parent_id or one.trace_id == other.trace_id)
    is_same_model = outer.model.startswith(inner.model) or inner.model.startswith(outer.model)
    return are_siblings and is_same_model and _encloses(outer, inner)


def _may_be_one(first: Group, second: Group) -> bool:
    if first is second:
        return False
    of_gateways = {account.gateway_id for account in (*first.accounts, *second.accounts)}
    return not any(_are_apart(one, other, of_gateways) for one, other in product(first.accounts, second.accounts))


def _are_apart(first: Account, second: Account, of_gateways: set[str]) -> bool:
    if first.ids & second.ids:
        return False
    # A gateway's client takes the gateway's id for the provider's.
    have_providers_ids = all(it.reply.id and it.reply.id not in of_gateways for it in (first, second))
    if have_providers_ids or (first.gateway_id and second.gateway_id) or (first.key and second.key):
        return True
    one, other = first.origin, second.origin
    is_nested = is_parent(first, second) or is_parent(second, first)
    return (one.emitter, one.is_event) == (other.emitter, other.is_event) and not is_nested


def is_parent(account: Account, of: Account) -> bool:
    return bool(account.origin.span_id) and account.origin.span_id == of.origin.parent_id
