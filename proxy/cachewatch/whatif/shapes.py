"""The shape of each prompt, rebuilt from the traces in a conversation's audits."""

from collections.abc import Iterable, Iterator
from itertools import count

from msgspec.structs import replace

from cachewatch.records import Audit, Piece, Trace

MAX_TWINS = 16
"""Rounds with one number. Each replica that lacked the latest sketch may have made one."""


def rebuild(audits: Iterable[Audit]) -> Iterator[tuple[Audit, list[Piece]]]:
    """Leaves out rounds whose trace refers to one that is missing."""
    by_round: dict[int, list[list[Piece]]] = {}
    serials = count(1)
    for audit in audits:
        if audit.trace is None or audit.round is None:
            continue
        previous = _base_of(audit.trace, by_round.get(audit.round - 1, []))
        if previous is None:
            continue
        pieces: list[Piece] = []
        for edit in audit.trace.edits:
            pieces += previous[edit.start : edit.start + edit.length]
            # Schema 1 stored no digests. There a piece is the same only as its own copies.
            pieces += [piece if piece.digest else replace(piece, digest=next(serials)) for piece in edit.pieces]
        twins = by_round.get(audit.round, [])
        by_round = {audit.round - 1: by_round.get(audit.round - 1, []), audit.round: [*twins[1 - MAX_TWINS :], pieces]}
        yield audit, pieces


def _base_of(trace: Trace, rounds_before: list[list[Piece]]) -> list[Piece] | None:
    if trace.whole:
        return []
    return next((pieces for pieces in reversed(rounds_before) if trace.base_pieces in (None, len(pieces))), None)
