"""Streams recordings through the auditor, into records or into a scratch history that a report is drawn from."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path

import click
from rich.console import Console
from rich.markup import escape
from rich.progress import Progress

from cachewatch.audit.auditor import Auditor
from cachewatch.config import Config
from cachewatch.errors import UserError
from cachewatch.history import database, store
from cachewatch.history.reader import Reader, Selection
from cachewatch.recordings.reader import BrokenRow, Claimed, read_mixed
from cachewatch.records import Audit
from cachewatch.reports.formats import print_report
from cachewatch.reports.report import build_report
from cachewatch.reports.telemetry_files import TelemetryFiles
from cachewatch.summary import as_json
from cachewatch.summary.excerpts import Excerpts
from cachewatch.summary.tally import Tally
from cachewatch.telemetry.stored import PROTOBUF_SUFFIXES, is_telemetry
from cachewatch.text import printable
from cachewatch.transcripts.auditing import audit_transcripts, split_off

BATCH = 500
NAMED_FILES = 3
LONG_INPUT_BYTES = 200_000
"""Compressed, a recording of this size already takes seconds."""


def audit_files(files: Sequence[str], config: Config, show_progress: bool) -> Iterator[Audit]:
    """One audit for each row, in order. Ends with a UserError if no row could be read."""
    auditor = Auditor(config)
    telemetry = TelemetryFiles(config, auditor)
    transcripts, others = split_off(files)
    readable = bool(transcripts)
    for file in others:
        if file.lower().endswith(PROTOBUF_SUFFIXES):
            yield from telemetry.add_protobuf(file)
            continue
        with _progress(file, show_progress) as on_progress:
            for row in read_mixed(file, config.limits.body_bytes, on_progress, is_telemetry):
                if isinstance(row, Claimed):
                    yield from telemetry.add(row)
                elif isinstance(row, BrokenRow):
                    print(printable(f"{row.file}:{row.line}: {row.problem}"), file=sys.stderr)
                    yield Audit(source=row.source, seq=row.seq, result="unparsed", reason=row.problem)
                else:
                    audit = auditor.audit(row)
                    readable |= audit.result != "unparsed"
                    yield audit if config.excerpts else audit.without_text()
    # What the relay saw always counts, so the other accounts of a call must come after it.
    yield from audit_transcripts(transcripts, auditor, lambda note: print(note, file=sys.stderr))
    yield from telemetry.finish()
    if not readable and not telemetry.has_calls:
        raise UserError(f"nothing in {_subject(files)} could be read as a request")


def _subject(files: Sequence[str]) -> str:
    names = ["standard input" if file == "-" else Path(file).name for file in files[:NAMED_FILES]]
    return printable(", ".join(names)) + (f" and {len(files) - len(names):,} more" if len(files) > len(names) else "")


@contextmanager
def _progress(file: str, wanted: bool) -> Iterator[Callable[[int], None] | None]:
    size = os.path.getsize(file) if file != "-" and os.path.isfile(file) else 0
    if not (wanted and size >= LONG_INPUT_BYTES and sys.stderr.isatty()):
        yield None
        return
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(printable(Path(file).name)), total=size)
        yield lambda consumed: progress.update(task, completed=consumed)


def print_records(audits: Iterable[Audit]) -> Tally:
    tally = Tally()
    for audit in audits:
        tally.add(audit)
        click.echo(as_json.encode(as_json.audit_fields(audit)), nl=False)
    return tally


def print_summary(
    audits: Iterator[Audit], files: Sequence[str], config: Config, output_format: str, source: Path | None = None
) -> Tally:
    excerpts = Excerpts()
    if source:
        # Its patterns are slow to compile.
        from cachewatch.source.finder import SourceFinder

        excerpts = Excerpts(SourceFinder(source, left_out=map(Path, files)))
    with scratch_history(audits, excerpts) as reader:
        tally, accepted = reader.tally(Selection()), config.accepted_reasons
        report = build_report(reader, Selection(), tally, _subject(files), config.what_if, excerpts, accepted=accepted)
    print_report(report, output_format)
    return tally


@contextmanager
def scratch_history(audits: Iterator[Audit], excerpts: Excerpts) -> Iterator[Reader]:
    with tempfile.TemporaryDirectory(prefix="cachewatch-") as folder:
        path = Path(folder, database.FILE_NAME)
        with database.explained(path), closing(database.open_for_writing(path)) as db:
            db.execute("PRAGMA synchronous = OFF")
            while batch := list(islice(audits, BATCH)):
                store.append(db, path, batch)
                for audit in batch:
                    excerpts.observe(audit)
            yield Reader(db)
