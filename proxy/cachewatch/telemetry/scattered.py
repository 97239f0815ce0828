"""Holds the log records that have a call's prompt, until the call is given out.

They name only their span. They leave when the call begins and the span when it ends, so most wait for it, and if spans
are sampled, for ever. They may also come after it, out of order, twice or not at all.
"""

from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cachewatch.telemetry.account import Account, Content
from cachewatch.telemetry.continuity import Continuity
from cachewatch.telemetry.formats import genai, genai_messages
from cachewatch.telemetry.formats.genai_messages import Piece
from cachewatch.telemetry.record import TelemetryRecord

MAX_WAIT_S = 3600
"""For a span. Providers' SDKs give up on a call far sooner."""
ENTRY_BYTES = 512
"""About what a record, or the place for those of one span, takes beside the text."""
SPARE_SHARE = 1 / 8
"""Of the limit. Making room takes a look at every span, so it makes this much and lasts for many posts."""

Span = tuple[str, str]


class _Emitted(NamedTuple):
    """The same record sent again is equal."""

    time: float
    piece: Piece
    occurrence: int
    """Under a coarse clock, a user who says "go on" twice gives two records that only this tells apart."""


@dataclass(slots=True)
class _Tick:
    """The latest records of a span that came in one post and have the same time."""

    time: float
    pieces: Counter[Piece] = field(default_factory=Counter)
    latest: Piece | None = None


@dataclass(slots=True)
class _OfSpan:
    arrived: float
    emitted: dict[_Emitted, None] = field(default_factory=dict)
    """In order of arrival, which decides where a coarse clock gives records the same time."""
    whole: Content | None = None
    size_bytes: int = 0


class ScatteredPrompts:
    def __init__(self, limit_bytes: float, has_call: Callable[[Span], bool]) -> None:
        """The limit is for the records that wait for their span. The others leave with their calls."""
        self._limit_bytes = limit_bytes
        self._has_call = has_call
        self.held_bytes = 0
        self.dropped = 0
        """The spans whose records had to make room."""
        self._held: OrderedDict[Span, _OfSpan] = OrderedDict()
        """In order of arrival."""
        self._room_bytes = limit_bytes
        """This much more can come before those that wait may exceed the limit."""
        self._ticks: dict[Span, _Tick] = {}
        self._continuity = Continuity()

    def add(self, record: TelemetryRecord, now: float) -> None:
        """For a log record that tells of no call by itself."""
        piece, whole = genai_messages.piece_in(record), genai.prompt_alone(record)
        if piece is None and whole is None:
            return
        span = record.trace_id, record.span_id
        held = self._held.setdefault(span, _OfSpan(now))
        added_bytes = 0 if held.size_bytes else ENTRY_BYTES
        if whole and not held.whole:
            held.whole = whole
            added_bytes += len(whole.request)
        if piece and (emitted := self._numbered(span, record.end or 0, piece)) not in held.emitted:
            held.emitted[emitted] = None
            added_bytes += ENTRY_BYTES + len(piece.message or b"")
        held.size_bytes += added_bytes
        self.held_bytes += added_bytes
        self._room_bytes -= added_bytes

    def _numbered(self, span: Span, time: float, piece: Piece) -> _Emitted:
        tick = self._ticks.get(span)
        if tick is None or tick.time != time:
            tick = self._ticks[span] = _Tick(time)
        # Speakers take turns, so a record that follows its equal was sent twice.
        if piece != tick.latest:
            tick.pieces[piece] += 1
        tick.latest = piece
        return _Emitted(time, piece, tick.pieces[piece])

    def end_post(self, now: float) -> None:
        self._ticks.clear()
        self.expire(now)
        if self._room_bytes < 0:
            self._make_room()

    def _take(self, span: Span) -> _OfSpan | None:
        held = self._held.pop(span, None)
        self.held_bytes -= held.size_bytes if held else 0
        return held

    def expire(self, now: float) -> None:
        while self._held:
            span, held = next(iter(self._held.items()))
            if now - held.arrived <= MAX_WAIT_S:
                return
            self._take(span)

    def _make_room(self) -> None:
        """Drops the earliest of those that wait for their span."""
        waiting = {span: held for span, held in self._held.items() if not self._has_call(span)}
        self._room_bytes = self._limit_bytes - sum(held.size_bytes for held in waiting.values())
        for span, held in waiting.items():
            if self._room_bytes >= self._limit_bytes * SPARE_SHARE:
                return
            self._room_bytes += held.size_bytes
            self.dropped += 1
            self._take(span)

    def added_to(self, accounts: list[Account]) -> list[Account]:
        """For the accounts of one call, as it is given out."""
        held = [self._take((account.origin.trace_id, account.origin.span_id)) for account in accounts]
        if any(account.content for account in accounts):
            return accounts
        return [self._completed(account, it) if it else account for account, it in zip(accounts, held, strict=True)]

    def _completed(self, account: Account, held: _OfSpan) -> Account:
        if held.whole:
            return replace(account, content=held.whole)
        # Nothing is left to reject, and the call must still count. Usage judges it.
        with suppress(Exception):
            return self._with_pieces(account, list(held.emitted))
        return account

    def _with_pieces(self, account: Account, emitted: list[_Emitted]) -> Account:
        exchanged = genai_messages.put_together([it.piece for it in sorted(emitted, key=lambda it: it.time)])
        account = genai_messages.with_replies(account, exchanged)
        usage = account.reply.usage
        tokens = usage.input_total if usage else 0
        if self._continuity.trusts(account.origin.app, exchanged.messages, exchanged.replies, tokens):
            return genai_messages.with_prompt(account, exchanged)
        return account
