"""`cachewatch audit`: the report of recordings, with no proxy and no trace in the user's history."""

import os
import shlex
from pathlib import Path

import click

from cachewatch.cli.gate import Gate, exit_if_failed, gate_options
from cachewatch.cli.messages import say
from cachewatch.cli.options import config_option, no_excerpts_option, runs_per_month_option, source_option
from cachewatch.errors import UserError
from cachewatch.text import printable


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "json", "jsonl", "html"]),
    default="text",
    show_default=True,
    help="jsonl is one record for each row; the others are a summary.",
)
@config_option
@runs_per_month_option
@no_excerpts_option
@source_option
@gate_options
def audit(
    files: tuple[str, ...],
    output_format: str,
    config_file: Path | None,
    runs_per_month: int | None,
    no_excerpts: bool,
    source: Path | None,
    gate: Gate,
) -> None:
    """Audit recordings, HAR files or bare request bodies. Use - for standard input."""
    from cachewatch.config import load_config
    from cachewatch.reports.recordings import audit_files, print_records, print_summary
    from cachewatch.summary.notes import caveats

    _refuse_folders(files)
    config = load_config(
        config_file,
        excerpts=False if no_excerpts else None,
        what_if={"runs_per_month": runs_per_month} if runs_per_month else None,
    )
    if source and (output_format == "jsonl" or not config.excerpts):
        say("--source has no effect with --format jsonl, or with excerpts switched off")
    audits = audit_files(files, config, show_progress=output_format != "jsonl")
    if output_format == "jsonl":
        tally = print_records(audits)
    else:
        tally = print_summary(audits, files, config, output_format, source)

    if gate.is_set and output_format != "text":
        for note in caveats(tally):
            say(note)
    exit_if_failed(gate.failures(tally))


def _refuse_folders(files: tuple[str, ...]) -> None:
    for file in files:
        if file != "-" and os.path.isdir(file):
            folder = printable(file)
            raise UserError(
                f"{folder} is a folder; name the recordings in it, "
                f"or for an agent's transcripts run: cachewatch scan {shlex.quote(folder)}"
            )
