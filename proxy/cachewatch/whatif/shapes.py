"""The shape of each prompt, rebuilt from the traces in a conversation's audits."""

from collections.abc import Iterable, Iterator
from itertools import count

from msgspec.structs import replace

from cachewatch.records import Audit, Piece


def rebuild(audits: Iterable[Audit]) -> Iterator[tuple[Audit, list[Piece]]]:
    """Leaves out rounds whose trace refers to one that is missing."""
    pieces: list[Piece] = []
    expected = None
    serials = count(1)
    for audit in audits:
        if audit.trace is None or audit.round is None or not (audit.trace.whole or audit.round == expected):
            continue
        previous, pieces = pieces, []
        for edit in audit.trace.edits:
            pieces += previous[edit.start : edit.start + edit.length]
            # Schema 1 stored no digests. There a piece is the same only as its own copies.
            pieces += [piece if piece.digest else replace(piece, digest=next(serials)) for piece in edit.pieces]
        expected = audit.round + 1
        yield audit, pieces
