"""Audits transcripts that are named one by one, with no history."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from cachewatch.audit.auditor import Auditor
from cachewatch.files import label_of
from cachewatch.records import Audit
from cachewatch.transcripts.format import Entry
from cachewatch.transcripts.formats import Source, recognise
from cachewatch.transcripts.order import Gaps, in_order, read_whole
from cachewatch.transcripts.succession import Succession


def split_off(files: Sequence[str]) -> tuple[list[Source], list[str]]:
    """The transcripts, and the other files. A pipe cannot be read twice, so it is among the others."""
    sources, others = [], []
    for file in files:
        source = None
        with suppress(OSError):  # The reader of recordings says what is wrong.
            source = recognise(Path(file)) if file != "-" and Path(file).is_file() else None
        if source:
            sources.append(source)
        else:
            others.append(file)
    return sources, others


def audit_transcripts(sources: Sequence[Source], auditor: Auditor, tell: Callable[[str], None]) -> Iterator[Audit]:
    """`tell` hears what the audits lack."""
    gaps = Gaps()

    def read(source: Source) -> list[Entry]:
        transcript = read_whole(source, gaps)
        return transcript.entries if transcript else []

    succession = Succession()
    for turn in in_order(sources, read):
        if not succession.skips(turn):
            audit = succession.audit(turn, auditor)
            yield replace(audit, source=label_of(str(turn.source.path)), seq=turn.entry.line)
    for note in gaps.notes():
        tell(note)
