"""`cachewatch count`: what files would weigh in a prompt."""

from pathlib import Path

import click

from cachewatch.cli.options import config_option


@click.command(short_help="Count the tokens of requests, tool lists or any text.")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@config_option
def count(files: tuple[str, ...], output_format: str, config_file: Path | None) -> None:
    """Count the tokens of request bodies, tool lists, HTML pages or any text. Use - for standard input."""
    from cachewatch.config import load_config
    from cachewatch.counting.report import count_files, print_counts
    from cachewatch.reports.terminal import printing
    from cachewatch.summary import as_json

    config = load_config(config_file)
    counts = count_files(files, config.limits.body_bytes, config.models)
    if output_format == "json":
        click.echo(as_json.encode(counts, indent=2), nl=False)
    else:
        with printing() as console:
            print_counts(counts, console)
