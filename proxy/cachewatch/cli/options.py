"""Options that several commands share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="CACHEWATCH_CONFIG",
    help="YAML configuration file.",
)
data_dir_option = click.option(
    "--data-dir", type=click.Path(file_okay=False, path_type=Path), help="Folder of the history database."
)
runs_per_month_option = click.option(
    "--runs-per-month", type=click.IntRange(1, 10**12), metavar="N", help="Conversations in a month, for projections."
)
