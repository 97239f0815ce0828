"""`cachewatch report`: the report of the stored history."""

import time
from pathlib import Path

import click

from cachewatch.cli.messages import say
from cachewatch.cli.options import config_option, data_dir_option, runs_per_month_option
from cachewatch.text import printable

NAMED_APPS = 20


@click.command()
@data_dir_option
@click.option("--since", metavar="PERIOD", help="Only requests since then: 30m, 24h, 7d or an ISO 8601 date.")
@click.option("--app", metavar="NAME", help="Only the requests of this app.")
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json", "html"]), default="text", show_default=True
)
@config_option
@runs_per_month_option
def report(
    data_dir: Path | None,
    since: str | None,
    app: str | None,
    output_format: str,
    config_file: Path | None,
    runs_per_month: int | None,
) -> None:
    """Report on the traffic that `serve` and `run` have stored."""
    from cachewatch.config import load_config
    from cachewatch.history.database import history_path
    from cachewatch.history.reader import Selection, read_history
    from cachewatch.reports.formats import print_report
    from cachewatch.reports.report import build_report
    from cachewatch.summary.period import parse_since

    config = load_config(
        config_file, data_dir=data_dir, what_if={"runs_per_month": runs_per_month} if runs_per_month else None
    )
    selection = Selection(None if since is None else parse_since(since, time.time()), app and printable(app))
    path = history_path(config)
    with read_history(path) as reader:
        tally = reader.tally(selection)
        if not path.exists():
            say(f"there is no history at {path} yet; `cachewatch serve` and `cachewatch run` write it")
        elif app is not None and not tally.results:
            say(f"no request of the app {app!r}; the history has: {', '.join(reader.apps(NAMED_APPS)) or 'none'}")
        built = build_report(reader, selection, tally, selection.description, config.what_if)
    print_report(built, output_format)
