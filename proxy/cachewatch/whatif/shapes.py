"""The shape of each prompt, rebuilt from the traces in a conversation's audits."""

from collections.abc import Iterable, Iterator

from cachewatch.records import Audit, Piece


def rebuild(audits: Iterable[Audit]) -> Iterator[tuple[Audit, list[Piece]]]:
    """Leaves out rounds whose trace refers to one that is missing."""
    pieces: list[Piece] = []
    expected = None
    for audit in audits:
        if audit.trace is None or audit.round is None or not (audit.trace.whole or audit.round == expected):
            continue
        previous, pieces = pieces, []
        for edit in audit.trace.edits:
            pieces += previous[edit.start : edit.start + edit.length]
            pieces += edit.pieces
        expected = audit.round + 1
        yield audit, pieces
