"""`cachewatch report`: the report of the stored history."""

import time
from pathlib import Path

import click

from cachewatch.cli.messages import say
from cachewatch.cli.options import (
    app_option,
    config_option,
    data_dir_option,
    runs_per_month_option,
    since_option,
    tag_option,
    until_option,
)
from cachewatch.tags import checked_key


@click.command()
@data_dir_option
@since_option
@until_option
@app_option
@tag_option("Only the requests with this tag.")
@click.option("--group-by", metavar="KEY", help="Add a table with a row for each value of this tag.")
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json", "html"]), default="text", show_default=True
)
@config_option
@runs_per_month_option
def report(
    data_dir: Path | None,
    since: str | None,
    until: str | None,
    app: str | None,
    tags: tuple[tuple[str, str], ...],
    group_by: str | None,
    output_format: str,
    config_file: Path | None,
    runs_per_month: int | None,
) -> None:
    """Report on the traffic that `serve` and `run` have stored."""
    from cachewatch.config import load_config
    from cachewatch.history.database import history_of
    from cachewatch.history.reader import Selection, read_history
    from cachewatch.reports.emptiness import why_empty
    from cachewatch.reports.formats import print_report
    from cachewatch.reports.report import build_report

    config = load_config(
        config_file, data_dir=data_dir, what_if={"runs_per_month": runs_per_month} if runs_per_month else None
    )
    selection = Selection.parse(time.time(), since, until, app, tags)
    key = None if group_by is None else checked_key(group_by)
    place = history_of(config)
    with read_history(place) as reader:
        tally = reader.tally(selection)
        if not tally.results and (reason := why_empty(reader, selection, place)):
            say(reason)
        subject, accepted = selection.description, config.accepted_reasons
        built = build_report(reader, selection, tally, subject, config.what_if, accepted=accepted, grouped_by=key)
    print_report(built, output_format)
