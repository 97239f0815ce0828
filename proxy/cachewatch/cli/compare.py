"""`cachewatch compare`"""

import time
from pathlib import Path

import click

from cachewatch.cli.gate import Gate, exit_if_failed, gate_options
from cachewatch.cli.options import (
    app_option,
    config_option,
    data_dir_option,
    no_excerpts_option,
    since_option,
    tag_option,
    until_option,
)


@click.command()
@click.argument("before")
@click.argument("after")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@data_dir_option
@since_option
@until_option
@app_option
@tag_option("Only the requests with this tag too.")
@config_option
@no_excerpts_option
@gate_options
def compare(
    before: str,
    after: str,
    output_format: str,
    data_dir: Path | None,
    since: str | None,
    until: str | None,
    app: str | None,
    tags: tuple[tuple[str, str], ...],
    config_file: Path | None,
    no_excerpts: bool,
    gate: Gate,
) -> None:
    """Set two recordings or two tags side by side.

    A tag of the history is written KEY=VALUE.
    The thresholds judge AFTER, and --fail-on matches only findings that are new or worse.
    """
    from cachewatch.config import load_config
    from cachewatch.history.reader import Selection
    from cachewatch.reports.compare import is_tag, load, print_before_after
    from cachewatch.reports.terminal import printing
    from cachewatch.summary import as_json
    from cachewatch.summary.before_after import before_and_after

    config = load_config(config_file, data_dir=data_dir, excerpts=False if no_excerpts else None)
    selection = Selection.parse(time.time(), since, until, app, tags)
    if selection != Selection() and not (is_tag(before) or is_tag(after)):
        raise click.UsageError("--since, --until, --app and --tag select from the history, and both sides are files")
    was, now = (load(argument, selection, config) for argument in (before, after))
    compared = before_and_after(was.summary, now.summary, (was.subject, now.subject))
    if output_format == "json":
        click.echo(as_json.encode(compared, indent=2), nl=False)
    else:
        with printing() as console:
            print_before_after(compared, console)

    exit_if_failed(gate.failures(now.tally, config.accepted_reasons, excused=compared.no_worse))
