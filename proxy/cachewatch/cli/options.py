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
upstream_option = click.option(
    "--upstream", metavar="URL", help="Send every path to this server, in place of /anthropic, /openai and the rest."
)
log_format_option = click.option("--log-format", type=click.Choice(["console", "json"]), help="[default: console]")
record_option = click.option(
    "--record",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write each request and reply to this file, with prompts but without credentials.",
)
