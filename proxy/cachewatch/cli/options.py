"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cachewatch.errors import UserError
from cachewatch.tags import parse_tag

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
    "--runs-per-month", type=click.IntRange(1, 10**12), metavar="N", help="Runs in a month, for projections."
)
source_option = click.option(
    "--source",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Look findings up in this project's files, for their file and line. `run` looks in the current folder.",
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
no_excerpts_option = click.option(
    "--no-excerpts", is_flag=True, help="Leave out the before and after of a change, which is prompt text."
)
since_option = click.option(
    "--since", metavar="PERIOD", help="Only requests since then: 30m, 24h, 7d or an ISO 8601 date."
)
until_option = click.option("--until", metavar="PERIOD", help="Only requests before then, written as for --since.")
app_option = click.option("--app", metavar="NAME", help="Only the requests of this app.")


def _tags(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    try:
        return tuple(map(parse_tag, values))
    except UserError as error:
        raise click.BadParameter(str(error)) from None


def tag_option(purpose: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(
        "--tag", "tags", metavar="KEY=VALUE", multiple=True, callback=_tags, help=f"{purpose} Repeatable."
    )
