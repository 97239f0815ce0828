"""`cachewatch scan`: adds the transcripts of coding agents to the history, and reports on it."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cachewatch.cli.gate import Gate, exit_if_failed, gate_options
from cachewatch.cli.messages import say
from cachewatch.cli.options import (
    config_option,
    data_dir_option,
    no_excerpts_option,
    runs_per_month_option,
    since_option,
)
from cachewatch.errors import UserError
from cachewatch.text import plural

if TYPE_CHECKING:
    from cachewatch.config import Config
    from cachewatch.history.database import Place
    from cachewatch.transcripts.formats import Source
    from cachewatch.transcripts.scan import Scan


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@since_option
@data_dir_option
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json", "html"]), default="text", show_default=True
)
@config_option
@runs_per_month_option
@no_excerpts_option
@gate_options
def scan(
    paths: tuple[Path, ...],
    since: str | None,
    data_dir: Path | None,
    output_format: str,
    config_file: Path | None,
    runs_per_month: int | None,
    no_excerpts: bool,
    gate: Gate,
) -> None:
    """Audit the transcripts of coding agents, with no proxy.

    Without a PATH, the folders of Claude Code, Codex, Gemini CLI and OpenCode are searched.
    Transcripts are only read, and none of their text is stored.
    """
    from msgspec.structs import replace

    from cachewatch.config import load_config
    from cachewatch.history import database
    from cachewatch.history.reader import Reader, Selection
    from cachewatch.reports.formats import print_report
    from cachewatch.reports.remembered import replay_or_recall
    from cachewatch.reports.report import build_report
    from cachewatch.summary.excerpts import Excerpts
    from cachewatch.transcripts.discovery import files_in, usual_files
    from cachewatch.transcripts.scan import Scan

    config = load_config(
        config_file,
        data_dir=data_dir,
        excerpts=False if no_excerpts else None,
        what_if={"runs_per_month": runs_per_month} if runs_per_month else None,
    )
    now, problems, excerpts = time.time(), list[str](), Excerpts()
    selection = Selection.parse(now, since, None, None)
    files = files_in(paths, problems) if paths else usual_files(Path.home(), os.environ)
    if not files:
        raise UserError(_nothing_found(paths, problems))

    with (
        _history(config) as place,
        database.explained(place),
        closing(database.open_for_writing(place)) as db,
    ):
        scanning = Scan(config, db, place, now)
        scanning.gaps.problems += problems
        changed = scanning.changed(files, selection.since)
        if not scanning.files:
            raise UserError(_nothing_found(paths, scanning.gaps.problems))
        with _progress(changed) as on_read:
            scanning.add(changed, on_read, excerpts.observe)
        say(_done(scanning, len(changed), bool(paths)))
        reader, accepted = Reader(db), config.accepted_reasons
        tally = reader.tally(selection)
        subject, replay_each = selection.description, partial(replay_or_recall, db)
        report = build_report(
            reader, selection, tally, subject, config.what_if, excerpts, accepted=accepted, replay_each=replay_each
        )
    summary = replace(report.summary, notes=[*report.summary.notes, *scanning.gaps.notes()])
    print_report(replace(report, summary=summary), output_format)

    exit_if_failed(gate.failures(tally, accepted))


def _nothing_found(paths: Sequence[Path], problems: list[str]) -> str:
    clients = "Claude Code, Codex, Gemini CLI or OpenCode"
    if not paths:
        first = f"found no transcript of {clients} in the usual folders; name the files or folders to scan"
    else:
        where = ", ".join(map(str, paths[:3]))
        first = f"found no transcript of {clients} in {where}; for a recording, use `cachewatch audit`"
    return "\n".join([first, *problems[:3]])


def _done(scanning: "Scan", changed: int, tells_of_others: bool) -> str:
    done = f"found {plural(scanning.files, 'transcript')}, and read {changed:,} with something new"
    if scanning.other_files and tells_of_others:
        return f"{done}; passed over {plural(scanning.other_files, 'other file')}"
    return done


@contextmanager
def _history(config: "Config") -> Iterator["Place"]:
    """Where the history is switched off, nothing outlasts the scan."""
    from cachewatch.history.database import FILE_NAME, history_of

    if config.history.enabled:
        yield history_of(config)
        return
    with tempfile.TemporaryDirectory(prefix="cachewatch-") as folder:
        yield Path(folder, FILE_NAME)


@contextmanager
def _progress(sources: Sequence["Source"]) -> Iterator[Callable[["Source"], None]]:
    from rich.console import Console
    from rich.progress import Progress

    is_off = not sources or not sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False, disable=is_off) as progress:
        task = progress.add_task("Reading transcripts", total=len(sources))
        yield lambda _: progress.advance(task)
